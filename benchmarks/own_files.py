"""Benchmarks on a shop's own CSV: import time by size, time to the first response, and a customer of many products."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.commands import timed
from buyagain.client import Client
from tests.support.processes import BUYAGAIN, Service

CANDIDATES = 2_000


def write_export(path: Path, lines: int) -> None:
    """Writes a synthetic shop: six lines an order, fifteen orders a customer, e-mail ids and day-first local times."""
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    products = min(lines // 40, 100_000)
    orders = np.sort(random.integers(lines // 6, size=lines))
    customers = random.integers(lines // 90, size=lines // 6)[orders]
    skus = (customers * 7919 + random.zipf(1.5, lines) * 104_729) % products
    times = pl.from_epoch(pl.Series(1_700_000_000 + orders * (30_000_000 / orders.max())).cast(pl.Int64))
    pl.DataFrame({"order": orders, "customer": customers, "sku": skus, "time": times}).select(
        pl.format("INV-{}", "order").alias("Order No"),
        pl.col("time").dt.to_string("%d/%m/%Y %H:%M:%S").alias("Order Date"),
        pl.format("customer{}@example.com", "customer").alias("Email"),
        pl.format("SKU{}", "sku").alias("SKU"),
        pl.format("Product no. {}, 500 g", "sku").alias("Description"),
        pl.format("Aisle {}", pl.col("sku") % 90).alias("Category"),
        pl.Series("Qty", random.geometric(0.6, lines)),
        (pl.col("sku") % 900 / 100 + 0.5).round(2).alias("Unit Price"),
        Status=pl.lit("completed"),
    ).write_csv(path)


def fresh_shop(work: Path, lines: int) -> Path:
    """Writes the file in another process. Otherwise its memory would count towards that of the timed commands."""
    folder = work / "own-files"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    subprocess.run([sys.executable, "-m", __name__, folder / "orders.csv", str(lines)], check=True)
    return folder


def measure(bench: Bench) -> None:
    zone = "--timezone", "Europe/Berlin"
    seconds = {}
    for lines in (20_000, 1_000_000, 10_000_000):
        folder = fresh_shop(bench.work, lines)
        seconds[lines] = timed(f"import of {lines:,} lines", folder, "import", "orders.csv", *zone)
    print(f"ten times the lines take {seconds[10_000_000] / seconds[1_000_000]:.1f} times as long")
    for _ in range(2):  # Only the second run is reported, because the first may have to compile the kernels.
        folder = fresh_shop(bench.work, 20_000)
        started = time.perf_counter()
        with (
            Service("orders.csv", *zone, program=(*BUYAGAIN, "run"), cwd=folder) as service,
            Client(service.url) as client,
        ):
            assert client.next_basket("customer1@example.com").items
            first_answer = time.perf_counter() - started
            # Give one customer so many different products that they have `CANDIDATES` candidates.
            for number in range(CANDIDATES // 10):
                products = [f"SKU{(10 * number - line) % CANDIDATES}" for line in range(25)]
                placed_at = f"2024-{1 + number // 28:02}-{1 + number % 28:02}"
                client.put_order("wide", str(number), placed_at, products)
    print(f"20,000 lines, from file to first answer: {first_answer:.1f} s")
    # Use the model trained on Instacart, because a small shop's forest would be smaller and quicker.
    with Service(cwd=folder, models_dir=bench.work / "models") as service:
        responses = [service.http.get("/users/wide/next-basket").raise_for_status() for _ in range(300)]
    times = [response.elapsed.total_seconds() for response in responses]
    print(f"a customer with {CANDIDATES:,} candidates, over HTTP: {1000 * statistics.median(times):.1f} ms")


if __name__ == "__main__":
    write_export(Path(sys.argv[1]), int(sys.argv[2]))
