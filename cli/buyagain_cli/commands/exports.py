"""The `export` command for baskets. It predicts a chunk of customers at a time, and streams the results to a file."""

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
from buyagain.schemas import BasketQuery, describe_validation_error
from buyagain.settings import Settings
from buyagain.store.experiments import running_experiment
from buyagain.store.opening import open_database
from buyagain.store.records import OrderToPredict
from buyagain_cli.commands.basket_sources import BasketSource, Origin, open_chunk_mapper
from buyagain_cli.output import notices
from buyagain_training.runtime.progress import Advance, note, step

if TYPE_CHECKING:
    import polars as pl


def export_kaggle(settings: Settings, out: Path, origin: Origin) -> None:
    with open_database(settings.database_url) as database:
        orders = database.orders_to_predict()
        if not orders:
            raise TooLittleDataError("there is nothing to predict: the import had no orders marked test")
        with (
            open_chunk_mapper(settings, database, origin, len(orders)) as map_chunks,
            replacing(out) as file,
            step("Predicting", len(orders)) as advance,
        ):
            file.write(kaggle_csv.HEADER.encode())
            for rows in map_chunks(_kaggle_rows, in_chunks(orders, MAX_BATCH)):
                file.write(rows.encode())
                advance(rows.count("\n"))
    print(f"Wrote {len(orders):,} orders to {out}.", file=sys.stderr)


def _kaggle_rows(source: BasketSource, orders: list[OrderToPredict]) -> str:
    requests = [
        PredictionRequest(order.customer_id, at=to_datetime(order.placed_at), order_id=order.order_id)
        for order in orders
    ]
    return source.kaggle_rows(requests)


def export_baskets(settings: Settings, out: Path, origin: Origin, file_format: str, **options: object) -> None:
    """Writes every customer's basket. `options` are fields of `BasketQuery`."""
    # Polars is slow to import, and the Kaggle export does not need it.
    from buyagain_cli.output import csv_files
    from buyagain_training import basket_tables

    try:
        query = BasketQuery.model_validate(options)
    except ValidationError as error:
        raise InputError(f"--{describe_validation_error(error.errors())}") from None
    query.at = query.at or datetime.now(UTC)  # Every chunk is predicted for the same time.
    write = csv_files.write_frames if file_format == "csv" else basket_tables.write_parquet
    customers_written = 0

    def tables(results: Iterable[tuple[int, "pl.DataFrame"]], advance: Advance) -> Iterator["pl.DataFrame"]:
        nonlocal customers_written
        yield basket_tables.basket_table([], query, with_group)  # Even a file with no rows must have its columns.
        for chunk_size, table in results:
            customers_written += table["user_id"].n_unique()
            advance(chunk_size)
            yield table

    with open_database(settings.database_url) as database:
        customer_count, experiment = database.customer_count(), running_experiment(database)
        with_group = experiment is not None
        with (
            open_chunk_mapper(settings, database, origin, customer_count) as map_chunks,
            replacing(out) as file,
            step("Predicting", customer_count) as advance,
        ):
            results = map_chunks(partial(_basket_table, query, with_group), database.customers_in_chunks(MAX_BATCH))
            write(tables(results, advance), file)
    print(f"Wrote the baskets of {customers_written:,} customers to {out}.", file=sys.stderr)
    if experiment:
        note(notices.experiment_notice(experiment))


def _basket_table(
    query: BasketQuery, with_group: bool, source: BasketSource, customer_ids: list[str]
) -> tuple[int, "pl.DataFrame"]:
    """Returns the number of customers in the chunk, for the progress bar, and their baskets as a table."""
    from buyagain_training.basket_tables import basket_table

    requests = [PredictionRequest(customer_id, query.at) for customer_id in customer_ids]
    baskets = source.baskets(requests, query)
    return len(customer_ids), basket_table(baskets, query, with_group)
