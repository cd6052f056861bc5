"""Wall time and peak memory of a command."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.processes import BUYAGAIN, environment


def timed(title: str, work: Path, *arguments: object, **settings: str) -> float:
    started = time.perf_counter()
    with (work / "commands.log").open("a") as log:
        command = [*BUYAGAIN, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=work, env=environment(**settings), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed: see {work / 'commands.log'}")
    seconds = time.perf_counter() - started
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{title:44}{seconds:7.1f} s{peak / 2**30:7.2f} GiB", flush=True)
    return seconds
