"""Kills a service, Redis and Postgres in turn with SIGKILL, 100 times in all, during writes and reads."""

import sys

from benchmarks.bench import Bench
from tests.support import faults
from tests.support.processes import Service


def measure(bench: Bench) -> None:
    with Service(cwd=bench.work, **bench.production) as first, Service(cwd=bench.work, **bench.production) as second:
        report = faults.run([first, second], bench.postgres, bench.redis, rounds=100)
    print(f"\n{report}")
    if report.lost or report.stale or report.unexpected:
        sys.exit("a write was lost, a read was stale, or a request failed in a way that it should not")
