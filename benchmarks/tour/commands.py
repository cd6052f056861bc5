"""Each command's time and memory, and its time over that of a floor."""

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

# Programs that do the least that a command could.
_FLOORS = {
    "importing Typer": "import typer",
    "polars parsing the files": """
import pathlib, sys, polars as pl
for path in pathlib.Path(sys.argv[1]).glob("*.csv"):
    for _ in pl.scan_csv(path, infer_schema=False).collect_batches(): pass""",
    "reading the histories": """
from buyagain.settings import Settings
from buyagain.store.opening import open_database
for _ in open_database(Settings().database_url).all_histories(): pass""",
}
_START, _PARSE, _READ = _FLOORS
_BOOSTING = "its own reorder forest"


def measure(bench: Bench, settings: dict[str, str], shop: str, skipped: Sequence[str]) -> None:
    work, embedded = bench.work, "redis_url" not in settings
    print(f"{'':44}{'seconds':>9}{'GiB':>7}{'times':>8}  the floor")

    @cache
    def floor_seconds(floor: str) -> float:
        return cost_of([sys.executable, "-c", _FLOORS[floor], bench.data], work, **settings).seconds

    def wanted(title: str) -> bool:
        return not any(text in title for text in skipped)

    def run(title: str, floor: str, *more: object, **own: object) -> bool:
        """The title's words up to any comma are the command's."""
        if wanted(title):
            seconds, gib, output = cost_of([*BUYAGAIN, *title.partition(",")[0].split(), *more], work, **settings | own)
            least = _step_seconds(output, "Reorder model") if floor == _BOOSTING else floor_seconds(floor)
            print(f"{title:44}{seconds:9.2f}{gib:7.2f}{seconds / least:8.1f}  {floor}", flush=True)
        return wanted(title)

    run("--help", _START)
    if wanted("import") and embedded:
        for path in work.glob("buyagain.db*"):
            path.unlink()
    run("import", _PARSE, bench.data)
    if not embedded:
        bench.postgres.settle(settings["database_url"])
    stored = _bytes_a_customer(settings["database_url"])
    for preset, folder in (("fast", work / "models-fast"), ("default", work / "models")):
        if wanted(f"train --preset {preset}"):
            shutil.rmtree(folder, ignore_errors=True)
            run(f"train --preset {preset}", _BOOSTING, models_dir=folder)
    run("evaluate", _READ)
    run("report", _READ, "report.html")
    for kind in ("csv", "parquet", "rules"):
        run(f"export --format {kind}", _READ, f"export.{kind}")
    kind, at = ("kaggle", []) if shop in ("instacart", "tenfold") else ("csv", ["--at", "2030-01-01"])
    here = run(f"export --format {kind}, in process", _READ, "here.csv", *at)
    if wanted(title := f"export --format {kind}, over HTTP"):
        with Service(cwd=work, **settings) as service:
            run(title, _READ, "there.csv", "--url", service.url, *at)
        if here and not filecmp.cmp(work / "here.csv", work / "there.csv", shallow=False):
            sys.exit("the exports differ")
    with TemporaryDirectory(dir=work) as scratch:
        registry = shutil.copytree(work / "models", Path(scratch, "models"))
        shutil.copytree(registry / ModelRegistry(registry).active(), registry / "copy")
        for command in ("list", "activate copy", "rollback", "prune"):
            run(f"models {command}", _START, models_dir=registry)
    # These two repeat the commands above, so each has one shop.
    if embedded and shop in ("small", "journey") and wanted(name := "run" if shop == "small" else "demo"):
        started = time.perf_counter()
        with Service(*[bench.data] * (name == "run"), program=(*BUYAGAIN, name)) as service:
            seconds, gib = time.perf_counter() - started, service.family()[0].memory_info().rss / 2**30
        print(
            f"{f'{name}, until it answers':44}{seconds:9.2f}{gib:7.2f}{seconds / floor_seconds(_PARSE):8.1f}  {_PARSE}"
        )
    print(f"the database holds {stored:,.0f} bytes a customer")


def _bytes_a_customer(database_url: str) -> float:
    sizes = {
        "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        "postgresql": "SELECT pg_database_size(current_database())",
    }
    with open_database(database_url) as database, database.transaction() as connection:
        size: int = connection.exec_driver_sql(sizes[database.engine.name]).scalar_one()
        return size / database.customer_count()


def _step_seconds(output: str, step: str) -> float:
    return float(re.findall(rf"{step}: ([\d.]+) s", output)[0])
