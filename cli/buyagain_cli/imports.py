"""`import`, and the demo's import."""

import json
from dataclasses import asdict
from pathlib import Path

from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_training.importers.complete_journey import data_folder, import_complete_journey
from buyagain_training.importers.instacart import InstacartFolder
from buyagain_training.importers.saving import Summary


def import_path(settings: Settings, path: Path, as_json: bool = False) -> None:
    source = InstacartFolder(path)
    with open_database(settings.database_url, create=True) as database:
        summary = source.import_into(database)
    print(json.dumps(asdict(summary), indent=2) if as_json else _in_words(summary), flush=True)


def import_demo(settings: Settings, folder: Path) -> None:
    source = data_folder()
    folder.mkdir(exist_ok=True)
    print(f"The Complete Journey, a year of grocery orders published by 84.51, goes into {folder}/.", flush=True)
    with open_database(settings.database_url, create=True) as database:
        print(_in_words(import_complete_journey(source, database)), flush=True)


def _in_words(summary: Summary) -> str:
    changed = f"{summary.new_or_changed_orders:,} orders are" if summary.new_or_changed_orders else "No order is"
    lines = [
        f"Read {summary.customers:,} customers, {summary.orders:,} orders and {summary.lines:,} lines. "
        f"{changed} new or changed."
    ]
    if summary.orders_to_predict:
        lines.append(f"Kept {summary.orders_to_predict:,} test orders to predict.")
    if summary.deleted_orders:
        lines.append(f"Left out {summary.deleted_orders:,} orders that were deleted or erased.")
    lines += [f"Left out {rows:,} rows: {reason}." for reason, rows in summary.skipped.items()]
    return "\n".join(lines)
