"""`report`."""

from pathlib import Path

from buyagain.bundle.shelf import Shelf
from buyagain.files import replacing
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_cli.reading import read_sales
from buyagain_training.budget import Budget
from buyagain_training.report.page import report


def write_report(settings: Settings, out: Path) -> None:
    shelf = Shelf(settings.models_dir)
    with open_database(settings.database_url) as database, replacing(out) as file:
        bundle = shelf.load_active() if shelf.activated() else None
        sales = read_sales(database, bundle.manifest.most_history_bytes if bundle else Budget.usual().history_bytes())
        file.write(report(sales, bundle).encode())
    print(f"Wrote {out}." + ("" if bundle else " No model is active, so it covers only the shop."))
