"""`export`: asks for baskets a chunk at a time, and hands them to a format."""

import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from buyagain import kaggle_csv
from buyagain.chunks import in_chunks
from buyagain.clock import to_datetime
from buyagain.errors import InputError, TooLittleDataError
from buyagain.files import replacing
from buyagain.inference.predictor import PredictionRequest
from buyagain.limits import MAX_BATCH
from buyagain.schemas import BasketQuery, first_mistake
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain.store.records import OrderToPredict
from buyagain_cli.commands.basket_sources import Origin, Source, open_pieces
from buyagain_training.runtime.progress import Advance, step

if TYPE_CHECKING:
    import polars as pl


def export_kaggle(settings: Settings, out: Path, origin: Origin) -> None:
    with open_database(settings.database_url) as database:
        if not (orders := database.orders_to_predict()):
            raise TooLittleDataError("there is nothing to predict: the import had no orders marked test")
        with (
            open_pieces(settings, database, origin, len(orders)) as pieces,
            replacing(out) as file,
            step("Predicting", len(orders)) as advance,
        ):
            file.write(kaggle_csv.HEADER.encode())
            for rows in pieces(_kaggle_rows, in_chunks(orders, MAX_BATCH)):
                file.write(rows.encode())
                advance(rows.count("\n"))
    print(f"Wrote {len(orders):,} orders to {out}.", file=sys.stderr)


def _kaggle_rows(source: Source, orders: list[OrderToPredict]) -> str:
    return source.kaggle_rows(
        [PredictionRequest(one.customer_id, to_datetime(one.placed_at), (), one.order_id) for one in orders]
    )


def export_baskets(settings: Settings, out: Path, origin: Origin, file_format: str, **given: object) -> None:
    """`given` holds fields of `BasketQuery`."""
    # Polars is slow to import, and the Kaggle file does without it.
    from buyagain_cli.output import csv_files
    from buyagain_training import basket_tables

    try:
        query = BasketQuery.model_validate(given)
    except ValidationError as error:
        raise InputError(f"--{first_mistake(error.errors())}") from None
    query.at, customers = query.at or datetime.now(UTC), 0
    write = {"csv": csv_files.write_frames, "parquet": basket_tables.write_parquet}[file_format]

    def tables(pieces: Iterable[tuple[int, "pl.DataFrame"]], advance: Advance) -> Iterator["pl.DataFrame"]:
        nonlocal customers
        yield basket_tables.table_of([], query)  # so that an empty file has its columns
        for asked, table in pieces:
            customers += table["user_id"].n_unique()
            advance(asked)
            yield table

    with open_database(settings.database_url) as database:
        count = database.customer_count()
        with (
            open_pieces(settings, database, origin, count) as pieces,
            replacing(out) as file,
            step("Predicting", count) as advance,
        ):
            write(tables(pieces(partial(_basket_table, query), database.customers_in_chunks(MAX_BATCH)), advance), file)
    print(f"Wrote the baskets of {customers:,} customers to {out}.", file=sys.stderr)


def _basket_table(query: BasketQuery, source: Source, customer_ids: list[str]) -> tuple[int, "pl.DataFrame"]:
    from buyagain_training.basket_tables import table_of

    return len(customer_ids), table_of(
        source.baskets([PredictionRequest(one, query.at) for one in customer_ids], query), query
    )
