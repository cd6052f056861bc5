"""Replays the last month of Complete Journey: each night's import is followed by a real `train --every`.

A service runs throughout. For each night it prints the size of the models folder, and the processes' memory in MiB.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil

from benchmarks.shapes import all_lines
from buyagain.bundle.last_training import read_last_training
from buyagain.bundle.registry import ModelRegistry
from buyagain.bundle.storage import read_manifest
from buyagain.client import Client
from buyagain.settings import Settings
from tests.support.nights import nightly_imports
from tests.support.processes import BUYAGAIN, Service, buyagain, environment, eventually

MIB = 2**20


def measure(work: Path, one_in: int, preset: str, night_count: int) -> None:
    lines = all_lines().filter(pl.col("customer") % one_in == 0)
    settings = Settings(database_url=f"sqlite:///{work / 'buyagain.db'}", models_dir=work / "models")
    registry = ModelRegistry(settings.models_dir)
    nights = nightly_imports(lines, settings, work, night_count + 1)
    before = next(nights)
    buyagain("train", "--preset", preset, cwd=work).check_returncode()

    def has_trained_on(order_count: int) -> bool:
        if trainer.poll() is not None:
            sys.exit("the trainer has stopped")
        versions = registry.unattended_versions()
        newest = read_manifest(registry.folder / versions[-1]) if versions else None
        last = read_last_training(registry.folder)
        return bool(newest and last and newest.data.orders > order_count and last.ended_at > newest.trained_at)

    def folder_mib() -> float:
        return sum(path.stat().st_size for path in registry.folder.rglob("*")) / MIB

    print(f"{'night':>5}{'orders':>9}{'seconds':>9}{'models':>8}{'MiB':>6}{'trainer':>9}{'service':>9}  outcome")
    command = [*BUYAGAIN, "train", "--every", "1s"]
    with (
        Service(cwd=work) as service,
        Client(service.url, timeout=60, retries=0) as client,
        (work / "trainer.log").open("w") as log,
        subprocess.Popen(command, cwd=work, env=environment(), stdout=log, stderr=log) as trainer,
    ):
        try:
            order_count = registry.load_active().manifest.data.orders
            for night, so_far in enumerate(nights, 1):
                started = time.monotonic()
                if len(so_far) == len(before):  # The shops were closed.
                    continue
                eventually(lambda known=order_count: has_trained_on(known), seconds=3_600, pause=0.5)
                eventually(lambda: client.health().model_version == registry.active())
                order_count = read_manifest(registry.folder / registry.unattended_versions()[-1]).data.orders
                assert client.next_basket(so_far["customer"][-1], top=1).items
                disk = eventually(folder_mib, ignoring=[FileNotFoundError])  # The trainer may be pruning.
                memory = "".join(
                    f"{psutil.Process(one.pid).memory_info().rss / MIB:>9.0f}" for one in (trainer, service.process)
                )
                row = f"{night:>5}{order_count:>9,}{time.monotonic() - started:>9.0f}"
                outcome = read_last_training(registry.folder).outcome
                print(f"{row}{len(registry.versions()):>8}{disk:>6.0f}{memory}  {outcome}", flush=True)
                before = so_far
        finally:
            trainer.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.month", description=__doc__)
    parser.add_argument("--one-in", type=int, default=1, help="keep one household in this many")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--nights", type=int, default=30)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        measure(Path(scratch), arguments.one_in, arguments.preset, arguments.nights)
