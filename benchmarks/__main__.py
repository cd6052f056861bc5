"""The figures in docs/benchmarks.md. Needs wrk, and the binaries of Postgres and Redis."""

import argparse
from pathlib import Path

from benchmarks import commands, forest, rates
from tests.processes import Postgres, Redis

PARTS = ["export", "forest", "rates"]

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="the Instacart folder")
parser.add_argument("work", type=Path, help="a scratch folder; a model that is there already is used again")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
arguments = parser.parse_args()
data, work = arguments.data.resolve(), arguments.work.resolve()

work.mkdir(parents=True, exist_ok=True)
if not (work / "models").exists():
    commands.timed("import, SQLite", work, "import", data)
    commands.timed("train", work, "train")
if "forest" in arguments.only:
    forest.compare(work)
if arguments.only != ["forest"]:
    with Postgres() as postgres, Redis() as redis:
        url = postgres.new_database()
        commands.timed("import, Postgres", work, "import", data, database_url=url)
        if "export" in arguments.only:
            commands.exports(work, url, redis.url)
        if "rates" in arguments.only:
            rates.compare(work, url, redis)
