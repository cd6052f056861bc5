import argparse
from pathlib import Path

from benchmarks import tour
from benchmarks.bench import Bench
from benchmarks.tour import commands, routes
from benchmarks.tour.shops import SHOPS, files_of

STORES = ["sqlite", "postgres"]

parser = argparse.ArgumentParser("python -m benchmarks.tour", description=tour.__doc__)
parser.add_argument("data", type=Path, help="the Instacart folder")
parser.add_argument("work", type=Path, help="a scratch folder, which gets a folder for each shop")
parser.add_argument("--shops", nargs="+", choices=SHOPS, default=list(SHOPS))
parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES, help="postgres has Redis in front")
parser.add_argument(
    "--skip",
    nargs="+",
    default=[],
    metavar="TEXT",
    help="skip the commands that contain this; 'routes' skips the routes",
)
arguments = parser.parse_args()

for shop in arguments.shops:
    work = arguments.work.resolve() / shop
    data = files_of(shop, arguments.data.resolve(), work)
    for store in arguments.stores:
        with Bench(data, work) as bench:
            settings = {"database_url": bench.sqlite_url}
            if store == "postgres":
                settings = {"database_url": bench.postgres.new_database(), "redis_url": bench.redis.url}
            bench.sampled_url = settings["database_url"]
            print(f"\n## {shop}, {store}", flush=True)
            commands.measure(bench, settings, shop, arguments.skip)
            if "routes" not in arguments.skip:
                routes.measure(bench, settings)
