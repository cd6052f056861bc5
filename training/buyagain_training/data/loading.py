"""Reads a dataset from the database."""

from collections.abc import Collection

import numpy as np

from buyagain.bundle.manifest import UNLIMITED
from buyagain.engine.history import without_products
from buyagain.inference.catalogue import Catalogue, left_out_mask
from buyagain.store.database import Database
from buyagain_training.data.dataset import Dataset, Sampling, in_sample
from buyagain_training.item_features.names import fit_name_features
from buyagain_training.runtime.progress import note, step


def read_dataset(database: Database, max_bytes: int = UNLIMITED, left_out: Collection[str] | None = None) -> Dataset:
    """Where the histories take more than `max_bytes`, it reads a sample of whole customers, and says so.

    What is not recommendable is dropped from the histories, so that a stop for fuel is no basket to predict. To read
    them as a model was trained on them, give its `left_out` products.
    """
    with step("Reading orders"):
        share = min(max_bytes / max(database.history_bytes(), 1), 1)
        histories = {
            customer_id: history for customer_id, history in database.all_histories() if in_sample(customer_id, share)
        }
        # The products are read last, so that they cover the histories even if orders arrive meanwhile.
        catalogue = Catalogue(database.products())
        dropped = left_out_mask(catalogue, left_out)
        whole = None
        if dropped is not None:
            whole = histories
            goods = ((customer_id, without_products(history, dropped)) for customer_id, history in histories.items())
            histories = {customer_id: history for customer_id, history in goods if history}
        if not histories:
            raise database.empty()
        shop, texts = database.shop(), fit_name_features(catalogue)
        calendar = shop.calendar or "dates"
        dropped_ids = [] if dropped is None else [catalogue.products[key].id for key in np.flatnonzero(dropped)]
        # Only the models of when customers order read the whole histories, and they need real dates.
        whole = whole if calendar == "dates" else None
        sampling = Sampling(max_bytes, share)
        dataset = Dataset(histories, catalogue, texts, calendar, sampling, dropped_ids, shop.timezone, whole)
    if share < 1:
        sample = f"{len(histories):,} customers, {share:.1%} of all"
        note(f"To stay within the memory budget, this reads a sample of {sample}.")
    return dataset
