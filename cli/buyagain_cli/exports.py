"""`export`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from zoneinfo import ZoneInfo

from buyagain import kaggle_csv
from buyagain.clock import to_datetime
from buyagain.errors import TooLittleDataError
from buyagain.files import replacing
from buyagain.schemas import BasketOptions, BasketRequest
from buyagain.settings import Settings
from buyagain.store.database import Database
from buyagain.store.opening import open_database
from buyagain_training.progress import step

_CHUNK = 1_000


def export_kaggle(settings: Settings, out: Path, url: str | None) -> None:
    with open_database(settings.database_url) as database:
        requests = [
            BasketRequest(user_id=order.customer_id, order_id=order.order_id, at=to_datetime(order.placed_at))
            for order in database.orders_to_predict()
        ]
        if not requests:
            raise TooLittleDataError("there is nothing to predict: the import had no orders marked test")
        pieces = _from_service(url, requests) if url else _in_process(settings, database, requests)
        with replacing(out) as file, step("Predicting", len(requests) + 1) as advance:
            for piece in pieces:
                file.write(piece.encode())
                advance(piece.count("\n"))
    print(f"Wrote {len(requests):,} orders to {out}.", file=sys.stderr)


def _from_service(url: str, requests: list[BasketRequest]) -> Iterator[str]:
    from buyagain.client import Client

    with Client(url, timeout=60) as client:
        yield from client.kaggle_file(requests)


def _in_process(settings: Settings, database: Database, requests: list[BasketRequest]) -> Iterator[str]:
    from buyagain.bundle.shelf import Shelf
    from buyagain.catalogue import Catalogue
    from buyagain.predictor import Predictor

    bundle, options = Shelf(settings.models_dir).load_active(), BasketOptions(none=True)
    predictor = Predictor(bundle, Catalogue(database.products()), ZoneInfo(database.shop().timezone))
    yield kaggle_csv.HEADER
    for first in range(0, len(requests), _CHUNK):
        some = requests[first : first + _CHUNK]
        histories = database.histories([request.user_id for request in some])
        yield kaggle_csv.rows(
            predictor.next_basket(request.user_id, history, request.at, options, request.order_id)
            for request, history in zip(some, histories, strict=True)
        )
