"""Detailed benchmarks on Instacart, beyond `benchmarks.tour`. They need wrk, and the binaries of Postgres and Redis."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks import commands
from benchmarks.bench import Bench

QUICK = ["own_files", "forest", "rates", "stalls"]
LONG = ["presets", "cluster", "shapes", "soak"]

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="the Instacart folder")
parser.add_argument("work", type=Path, help="a scratch folder; a model that is already there is reused")
parser.add_argument("--only", nargs="+", choices=QUICK + LONG, default=QUICK, help=f"default: {' '.join(QUICK)}")
arguments = parser.parse_args()

with Bench(arguments.data.resolve(), arguments.work.resolve()) as bench:
    if not (bench.work / "buyagain.db").exists():
        commands.timed("import, SQLite", bench.work, "import", bench.data)
    if not (bench.work / "models").exists():
        commands.timed("train", bench.work, "train")
    for part in QUICK + LONG:
        if part in arguments.only:
            # Import each part only when it runs. A child process's peak memory starts at its parent's, so this
            # process must stay small while it times commands.
            import_module(f"benchmarks.{part}").measure(bench)
