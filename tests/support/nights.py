"""A shop that imports its latest orders and retrains every night."""

from datetime import timedelta

import polars as pl

from buyagain.store.opening import open_database
from tests.support.exports import import_files

OVERLAP = timedelta(days=3)  # Each export also holds some orders that the earlier ones held.


def nightly_imports(lines, settings, folder, nights):
    """Imports all but the last days of `lines`, and then one further day at a time. Yields the lines so far."""
    first_night = lines["date"].max() - timedelta(days=nights - 1)
    for night in range(nights):
        until = first_night + timedelta(days=night)
        so_far = lines.filter(pl.col("date") <= until)
        export = so_far.filter(pl.col("date") > until - OVERLAP) if night else so_far
        export.write_parquet(folder / "export.parquet")
        with open_database(settings.database_url, create=True) as database:
            database.wait_for_workers = lambda **_: None
            import_files([folder / "export.parquet"], database)
        yield so_far
