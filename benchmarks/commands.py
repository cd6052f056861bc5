"""Wall time and peak memory of a command."""

import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.processes import BUYAGAIN, environment

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    seconds: float
    gib: float
    output: str


def cost_of(command: Sequence[object], work: Path, **settings: object) -> Cost:
    """The memory is that of the process and its children together."""
    log, peaks, ended = work / "command.log", [0], threading.Event()

    def watch(parent: psutil.Process) -> None:
        pause = 0.02
        while not ended.wait(pause := min(pause * 1.3, 0.5)):
            with suppress(psutil.NoSuchProcess):
                peaks.append(sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True))))

    with log.open("w") as file:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=work, env=environment(**settings), stdout=file, stderr=file
        )
        threading.Thread(target=watch, args=[psutil.Process(process.pid)]).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        ended.set()
    with (work / "commands.log").open("a") as file:
        file.write(output := log.read_text())
    if status:
        sys.exit(f"a command failed: see {log}")
    # The kernel's exact peak starts at that of this process, so it counts only where it is higher.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        peaks.append(usage.ru_maxrss * _RSS_UNIT)
    return Cost(seconds, max(peaks) / 2**30, output)


def timed(title: str, work: Path, *arguments: object, **settings: object) -> float:
    seconds, gib, _ = cost_of([*BUYAGAIN, *arguments], work, **settings)
    print(f"{title:44}{seconds:7.1f} s{gib:7.2f} GiB", flush=True)
    return seconds
