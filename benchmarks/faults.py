"""Kills a service, Redis and Postgres, and fails the last two over, in turn, during writes and reads.

It needs Postgres and Redis, and no data: the faults do not depend on the size of the shop, so it simulates a small one.
"""

import argparse
import statistics
import sys
import time
from itertools import cycle, islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import faults, shop
from tests.support.processes import buyagain

_MAX_RECOVERY_SECONDS = 10


def show_progress(report: faults.Report) -> None:
    if report.rounds % 10 == 0:
        slowest = max(map(max, report.recoveries.values()))
        print(f"{report.rounds} rounds, {report.stale} stale reads, slowest recovery {slowest:.1f} s", flush=True)


def measure(work: Path, rounds: int, minutes: float) -> None:
    stop_at = time.monotonic() + 60 * minutes
    folder = shop.write_folder(work / "orders", shop.simulate())
    buyagain("import", folder, cwd=work).check_returncode()
    buyagain("train", "--preset", "fast", cwd=work).check_returncode()
    schedule = takewhile(lambda _: time.monotonic() < stop_at, islice(cycle(faults.FAULTS), rounds))
    with faults.Fleet(folder, work) as fleet:
        report = faults.run(fleet, schedule, show_progress)

    print(f"\n{report}\n\n{'seconds to full service':<24}{'rounds':>8}{'median':>8}{'most':>8}{'too slow':>10}")
    too_slow = 0
    for fault, seconds in report.recoveries.items():
        slow = sum(one > _MAX_RECOVERY_SECONDS for one in seconds)
        print(f"{fault:<24}{len(seconds):>8}{statistics.median(seconds):>8.1f}{max(seconds):>8.1f}{slow:>10}")
        too_slow += slow
    if report.lost or report.stale or report.unexpected or too_slow:
        sys.exit(
            "a write was lost, a read was stale, a request failed in a way that it should not, or recovery was slow"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--rounds", type=int, default=1_000)
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no round after this long")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        measure(Path(scratch), arguments.rounds, arguments.minutes)
