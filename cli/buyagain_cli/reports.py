"""`report`."""

from pathlib import Path

from buyagain.bundle.shelf import Shelf
from buyagain.files import replacing
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_training.progress import step
from buyagain_training.report.page import report
from buyagain_training.sales import Sales


def write_report(settings: Settings, out: Path) -> None:
    shelf = Shelf(settings.models_dir)
    with open_database(settings.database_url) as database, replacing(out) as file:
        bundle = shelf.load_active() if shelf.activated() else None
        with step("Reading orders"):
            sales = Sales.read(database)
        file.write(report(sales, bundle).encode())
    print(f"Wrote {out}." + ("" if bundle else " No model is active, so it covers only the shop."))
