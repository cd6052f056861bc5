"""Wall time and peak memory of the commands."""

import filecmp
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.processes import BUYAGAIN, Service, environment


def timed(title: str, work: Path, *arguments: object, **settings: str) -> None:
    started = time.perf_counter()
    with (work / "commands.log").open("a") as log:
        command = [*BUYAGAIN, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=work, env=environment(**settings), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed: see {work / 'commands.log'}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{title:44}{time.perf_counter() - started:7.1f} s{peak / 2**30:7.2f} GiB", flush=True)


def exports(work: Path, postgres_url: str, redis_url: str) -> None:
    export = ("export", "--format", "kaggle")
    timed("export, in process", work, *export, "submission.csv")
    with_postgres = {"database_url": postgres_url, "redis_url": redis_url}
    for title, settings in (("SQLite", {}), ("Postgres, cold Redis", with_postgres)):
        with Service(cwd=work, **settings) as service:
            timed(f"export over HTTP, {title}", work, *export, "--url", service.url, "http.csv", **settings)
        if not filecmp.cmp(work / "submission.csv", work / "http.csv", shallow=False):
            sys.exit("the exports differ")
