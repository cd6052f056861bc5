"""The exports, in process and over HTTP."""

import filecmp
import sys

from benchmarks.bench import Bench
from benchmarks.commands import timed
from tests.processes import Service


def measure(bench: Bench) -> None:
    work, kaggle = bench.work, ("export", "--format", "kaggle")
    timed("Kaggle export, in process", work, *kaggle, "submission.csv")
    for title, settings in (("SQLite", {}), ("Postgres, cold Redis", bench.production)):
        with Service(cwd=work, **settings) as service:
            timed(f"Kaggle export over HTTP, {title}", work, *kaggle, "--url", service.url, "http.csv", **settings)
        if not filecmp.cmp(work / "submission.csv", work / "http.csv", shallow=False):
            sys.exit("the exports differ")
    for kind in ("csv", "parquet"):
        timed(f"every customer's basket, {kind}", work, "export", "--format", kind, f"baskets.{kind}")
