"""Measures a command's wall time and peak memory."""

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

_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    seconds: float
    gib: float
    output: str


def cost_of(command: Sequence[object], work: Path, **settings: object) -> Cost:
    """Runs the command. Its memory is the peak of the process and its children together."""
    log = work / "command.log"
    memory_samples = [0]
    ended = threading.Event()

    def sample_memory(parent: psutil.Process) -> None:
        interval = 0.025  # Sample often at first, to catch the peak of a short command.
        while not ended.wait(interval):
            with suppress(psutil.NoSuchProcess):
                processes = parent, *parent.children(recursive=True)
                memory_samples.append(sum(process.memory_info().rss for process in processes))
            interval = min(interval * 1.3, 0.5)

    with log.open("w") as file:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=work, env=environment(**settings), stdout=file, stderr=file
        )
        threading.Thread(target=sample_memory, args=[psutil.Process(process.pid)]).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        ended.set()
    output = log.read_text()
    with (work / "commands.log").open("a") as file:
        file.write(output)
    if status:
        sys.exit(f"a command failed: see {log}")
    # The kernel records an exact peak, but a child inherits its parent's. So use it only if it is above our own.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        memory_samples.append(usage.ru_maxrss * _MAXRSS_UNIT_BYTES)
    return Cost(seconds, max(memory_samples) / 2**30, output)


def timed(title: str, work: Path, *arguments: object, **settings: object) -> float:
    """Runs `buyagain` with these arguments, prints its time and memory, and returns the seconds."""
    seconds, gib, _ = cost_of([*BUYAGAIN, *arguments], work, **settings)
    print(f"{title:44}{seconds:7.1f} s{gib:7.2f} GiB", flush=True)
    return seconds
