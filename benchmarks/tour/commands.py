"""Measures each command's time and memory, and compares its time with a floor: work that it cannot avoid."""

import filecmp
import re
import shutil
import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import Bench
from benchmarks.commands import cost_of
from buyagain.bundle.registry import ModelRegistry
from buyagain.store.opening import open_database
from tests.support.processes import BUYAGAIN, Service

_STARTUP = "importing Typer"
_PARSING = "polars parsing the files"
_READING = "reading the histories"
_BOOSTING = "its own reorder forest"  # This floor has no program. It is read from the output of `train`.
_FLOOR_PROGRAMS = {
    _STARTUP: "import typer",
    _PARSING: """
import pathlib, sys, polars as pl
for path in pathlib.Path(sys.argv[1]).glob("*.csv"):
    for _ in pl.scan_csv(path, infer_schema=False).collect_batches(): pass""",
    _READING: """
from buyagain.settings import Settings
from buyagain.store.opening import open_database
for _ in open_database(Settings().database_url).all_histories(): pass""",
}


def measure(bench: Bench, settings: dict[str, str], shop: str, skipped: Sequence[str]) -> None:
    work = bench.work
    is_sqlite = "redis_url" not in settings
    print(f"{'':44}{'seconds':>9}{'GiB':>7}{'times':>8}  the floor")

    @cache
    def floor_seconds(floor: str) -> float:
        return cost_of([sys.executable, "-c", _FLOOR_PROGRAMS[floor], bench.data], work, **settings).seconds

    def wanted(title: str) -> bool:
        return not any(text in title for text in skipped)

    def run(title: str, floor: str, *arguments: object, **extra_settings: object) -> bool:
        """Times the command that the title spells out up to any comma. Returns False if it is skipped."""
        if not wanted(title):
            return False
        command = title.partition(",")[0].split()
        seconds, gib, output = cost_of([*BUYAGAIN, *command, *arguments], work, **settings | extra_settings)
        min_seconds = _step_seconds(output, "Reorder model") if floor == _BOOSTING else floor_seconds(floor)
        print(f"{title:44}{seconds:9.2f}{gib:7.2f}{seconds / min_seconds:8.1f}  {floor}", flush=True)
        return True

    run("--help", _STARTUP)
    if wanted("import") and is_sqlite:
        for path in work.glob("buyagain.db*"):
            path.unlink()
    run("import", _PARSING, bench.data)
    if not is_sqlite:
        bench.postgres.vacuum_and_checkpoint(settings["database_url"])
    bytes_per_customer = _bytes_per_customer(settings["database_url"])
    for preset, folder in (("fast", work / "models-fast"), ("default", work / "models")):
        if wanted(f"train --preset {preset}"):
            shutil.rmtree(folder, ignore_errors=True)
            run(f"train --preset {preset}", _BOOSTING, models_dir=folder)
    run("evaluate", _READING)
    run("report", _READING, "report.html")
    for file_format in ("csv", "parquet", "rules"):
        run(f"export --format {file_format}", _READING, f"export.{file_format}")

    if shop in ("small", "journey"):  # The others have no real dates.
        for audience in ("due", "quiet"):
            run(f"export --audience {audience}", _READING, "audience.csv", "--dry-run")

    if run("experiment start", _READING):
        run("experiment report", _READING)
        if not run("experiment stop", _STARTUP):  # It must not hold anyone back in the later measurements.
            cost_of([*BUYAGAIN, "experiment", "stop"], work, **settings)

    # The same export must come out in process and over HTTP. Only Instacart's data has orders for a Kaggle file.
    if shop in ("instacart", "tenfold"):
        export, options = "export --format kaggle", []
    else:
        export, options = "export --format csv", ["--at", "2030-01-01"]
    ran_in_process = run(f"{export}, in process", _READING, "here.csv", *options)
    if wanted(f"{export}, over HTTP"):
        with Service(cwd=work, **settings) as service:
            run(f"{export}, over HTTP", _READING, "there.csv", "--url", service.url, *options)
        if ran_in_process and not filecmp.cmp(work / "here.csv", work / "there.csv", shallow=False):
            sys.exit("the exports differ")

    with TemporaryDirectory(dir=work) as scratch:
        models_dir = shutil.copytree(work / "models", Path(scratch, "models"))
        shutil.copytree(models_dir / ModelRegistry(models_dir).active(), models_dir / "copy")
        for subcommand in ("list", "activate copy", "rollback", "prune"):
            run(f"models {subcommand}", _STARTUP, models_dir=models_dir)

    # `run` and `demo` only chain the commands above, so each is timed on just one shop.
    chained = {"small": "run", "journey": "demo"}.get(shop)
    if is_sqlite and chained and wanted(chained):
        paths = [bench.data] if chained == "run" else []
        started = time.perf_counter()
        with Service(*paths, program=(*BUYAGAIN, chained)) as service:
            seconds = time.perf_counter() - started
            gib = service.process_tree()[0].memory_info().rss / 2**30
        title = f"{chained}, until it answers"
        print(f"{title:44}{seconds:9.2f}{gib:7.2f}{seconds / floor_seconds(_PARSING):8.1f}  {_PARSING}")
    print(f"the database holds {bytes_per_customer:,.0f} bytes a customer")


def _bytes_per_customer(database_url: str) -> float:
    size_queries = {
        "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        "postgresql": "SELECT pg_database_size(current_database())",
    }
    with open_database(database_url) as database, database.transaction() as connection:
        size: int = connection.exec_driver_sql(size_queries[database.engine.name]).scalar_one()
        return size / database.customer_count()


def _step_seconds(output: str, step: str) -> float:
    return float(re.findall(rf"{step}: ([\d.]+) s", output)[0])
