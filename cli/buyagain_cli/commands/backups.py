"""The `backup`, `restore` and `import --undo` commands."""

import json
from pathlib import Path

from buyagain.clock import to_datetime
from buyagain.settings import Settings
from buyagain.store.backup import Contents, open_backup, write_backup
from buyagain.store.opening import open_database
from buyagain.store.restore import restore_backup
from buyagain.store.undo import undo_import
from buyagain_cli.output.words import counted

_RETRAIN_ADVICE = "A model that was trained since has learned from it. Run `buyagain train` for a new one."


def backup(settings: Settings, path: Path) -> None:
    with open_database(settings.database_url, may_be_empty=True) as database:
        contents = write_backup(database, path)
    print(f"Wrote {_describe(contents)} to {path}. The models in {settings.models_dir} are not part of it.")


def restore(settings: Settings, path: Path, replace: bool) -> None:
    with open_backup(path) as source, open_database(settings.database_url, create=True) as database:
        contents, left_out = restore_backup(source, database, replace)
    print(f"Restored {_describe(contents)} into the database {database.name}.")
    if left_out:
        print(f"Left out {counted(left_out, 'order')} that this database knew to be deleted or erased.")


def undo(settings: Settings, as_json: bool) -> None:
    with open_database(settings.database_url, may_be_empty=True) as database:
        undone = undo_import(database)
    imported_at = to_datetime(undone.imported_at)
    if as_json:
        print(json.dumps(undone._asdict() | {"imported_at": imported_at.isoformat()}, indent=2))
        return
    print(f"Undid the import of {undone.description}, made on {imported_at:%Y-%m-%d at %H:%M} UTC.")
    removed = f"{counted(undone.removed_orders, 'order')} and {counted(undone.removed_products, 'product')}"
    print(f"Removed {removed}, and put back {counted(undone.restored_orders, 'order')}.")
    if undone.removed_orders or undone.restored_orders:
        print(_RETRAIN_ADVICE)
    if undone.next_description:
        print(f"Another --undo would take back the import of {undone.next_description}.")


def _describe(contents: Contents) -> str:
    customers, orders, products = map(counted, contents, ("customer", "order", "product"))
    return f"{customers}, {orders} and {products}"
