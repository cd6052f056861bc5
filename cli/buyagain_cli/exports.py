"""`export`: asks for baskets a chunk at a time, and hands them to a format."""

import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from buyagain import kaggle_csv
from buyagain.clock import to_datetime
from buyagain.errors import InputError, TooLittleDataError
from buyagain.files import replacing
from buyagain.limits import MAX_BATCH
from buyagain.predictor import Json
from buyagain.schemas import BasketQuery, BasketRequest, first_mistake
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_cli.sources import Origin, open_source
from buyagain_training.progress import step


def export_kaggle(settings: Settings, out: Path, origin: Origin) -> None:
    with open_database(settings.database_url) as database, open_source(settings, database, origin) as source:
        requests = [
            BasketRequest(user_id=order.customer_id, order_id=order.order_id, at=to_datetime(order.placed_at))
            for order in database.orders_to_predict()
        ]
        if not requests:
            raise TooLittleDataError("there is nothing to predict: the import had no orders marked test")
        with replacing(out) as file, step("Predicting", len(requests)) as advance:
            file.write(kaggle_csv.HEADER.encode())
            for first in range(0, len(requests), MAX_BATCH):
                some = requests[first : first + MAX_BATCH]
                file.write(source.kaggle_rows(some).encode())
                advance(len(some))
    print(f"Wrote {len(requests):,} orders to {out}.", file=sys.stderr)


def export_baskets(settings: Settings, out: Path, origin: Origin, file_format: str, **given: object) -> None:
    """`given` holds fields of `BasketQuery`."""
    from buyagain_cli import basket_tables  # polars is slow to import

    try:
        query = BasketQuery.model_validate(given)
    except ValidationError as error:
        raise InputError(f"--{first_mistake(error.errors())}") from None
    write = {"csv": basket_tables.write_csv, "parquet": basket_tables.write_parquet}[file_format]
    with open_database(settings.database_url) as database, open_source(settings, database, origin) as source:
        at, customers = query.at or datetime.now(UTC), 0

        def chunks(advance: Callable[[int], None]) -> Iterator[list[Json]]:
            nonlocal customers
            last = ""
            while ids := database.customers(last, MAX_BATCH):
                baskets = source.baskets([BasketRequest(user_id=one, at=at) for one in ids], query)
                last, customers = ids[-1], customers + sum(bool(basket["items"]) for basket in baskets)
                advance(len(ids))
                yield baskets

        with replacing(out) as file, step("Predicting", database.customer_count()) as advance:
            write(chunks(advance), file, query)
    print(f"Wrote the baskets of {customers:,} customers to {out}.", file=sys.stderr)
