"""From the orders in the database to a bundle in the models folder."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple

from buyagain.bundle.contents import FEATURES, parse_model, write_bundle
from buyagain.bundle.manifest import Manifest
from buyagain.bundle.neighbours import Neighbours
from buyagain.bundle.shelf import Shelf, new_version
from buyagain.engine.kernel import Floats, Mask
from buyagain_training.cuts import choose_split, held_out, training_layers
from buyagain_training.embeddings import item2vec
from buyagain_training.evaluation import MODEL, Contender, Evaluation, evaluate, with_unbeaten_rules
from buyagain_training.fitting import check_enough, fit_forests
from buyagain_training.progress import step
from buyagain_training.sales import Sales
from buyagain_training.statistics import product_statistics

MOST_ROWS = 3_500_000


ACTIVE = "active model"
_NOISE = 0.001  # of f1


class Trained(NamedTuple):
    manifest: Manifest
    evaluation: Evaluation
    activated: bool


def train(sales: Sales, shelf: Shelf, activate: bool | None = None, most_rows: int = MOST_ROWS) -> Trained:
    """The forests never see the held-out orders. The tables that ship with them see every order.

    Unless `activate` says otherwise, the new model is activated if it is not clearly worse than the active one.
    """
    active = shelf.last_sound(shelf.activated())
    rivals = {ACTIVE: Contender.of(active)} if active else {}
    split = choose_split(sales, active.manifest.split if active else None)
    layers, unseen = training_layers(sales, split, most_rows), held_out(sales, split)
    check_enough(sales, layers)
    trained_at = datetime.now(UTC)
    version = new_version(trained_at)
    with shelf.adding(version) as folder:
        everything = unseen.known | True
        earliest, before_held_out, vectors = _embed(sales, [layers[-1].known, unseen.known, everything])
        with step("Annoy index"):
            neighbours, search = Neighbours.build(vectors)
        forests = fit_forests(sales, layers, earliest)
        new = Contender(parse_model(forests), sales.traits)
        evaluation = evaluate(sales, split, unseen, before_held_out, {MODEL: new, **rivals})
        served = with_unbeaten_rules(new, evaluation.scores)
        if served.rule or served.always_none:
            evaluation = evaluate(sales, split, unseen, before_held_out, {MODEL: served, **rivals})
        manifest = Manifest(
            version=version,
            trained_at=trained_at,
            data=sales.summary(),
            split=split,
            traits=sales.traits,
            rule=served.rule,
            always_none=served.always_none,
            features=FEATURES,
            search=search,
            scores=evaluation.scores,
        )
        product_ids = [product.id for product in sales.catalogue.products]
        statistics = product_statistics(sales, everything)
        manifest = write_bundle(folder, manifest, forests, product_ids, statistics, vectors, neighbours)
    if activate is None:
        activate = not clearly_worse(evaluation)
    if activate:
        shelf.activate(version)
    return Trained(manifest, evaluation, activate)


def clearly_worse(evaluation: Evaluation) -> bool:
    """Behind the active model by more than two standard errors, and by enough to matter."""
    scores = evaluation.scores.get(ACTIVE, {})
    lead, error = scores.get("f1_lead"), scores.get("f1_lead_error")
    return lead is not None and error is not None and lead < -max(2 * error, _NOISE)


def _embed(sales: Sales, masks: list[Mask]) -> list[Floats]:
    """A set of vectors for each set of known orders. Each fit uses one core, so they run side by side."""
    distinct = {mask.tobytes(): mask for mask in masks}
    with step("item2vec", len(distinct)) as advance, ThreadPoolExecutor() as pool:
        fits = {key: pool.submit(item2vec, sales, mask) for key, mask in distinct.items()}
        for fit in fits.values():
            fit.add_done_callback(lambda _: advance(1))
        return [fits[mask.tobytes()].result() for mask in masks]
