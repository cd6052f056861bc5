"""Runs a command's work in this process or in a child, and turns a failure into a message and an exit code."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import get_context, parent_process
from multiprocessing.process import BaseProcess

from buyagain.errors import BuyagainError

_STOP_SECONDS = 10
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def run_to_exit(work: Callable[[], object]) -> None:
    """The one place where a failure becomes a message and an exit code."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts are cleared away
    # The libraries make many objects as they load. By default Python searches them for cycles again and again,
    # and once more as it exits, which is a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        work()
    except BuyagainError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        sys.exit(f"error: {error.strerror or error}{where}")


@contextmanager
def child_process(work: Callable[[], object]) -> Iterator[BaseProcess]:
    """Runs `work` in a new interpreter, until it returns, the block ends, or this process is killed."""
    process = get_context("spawn").Process(target=_run_child, args=(work,))
    process.start()
    try:
        yield process
    finally:
        process.terminate()
        process.join(_STOP_SECONDS)
        process.kill()
        process.join()


def _run_child(work: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which then stops this process.
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    run_to_exit(work)


def _stop_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        # Python handles no signal during a long call into native code, and no parent is left to kill this process.
        time.sleep(_STOP_SECONDS)
        os._exit(1)
