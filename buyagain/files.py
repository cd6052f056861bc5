"""Writes a file so that it is never seen half written, and keeps writers from crossing."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from buyagain.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Opens a temporary file, which replaces `path` atomically if the block succeeds and is deleted if it fails."""
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"cannot write {path}: it must name a file in a folder that exists")
    if path.exists() and not path.is_file():
        # It is a pipe or a device. A rename would destroy that, so it is written directly.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for an exclusive lock on a file or folder, and holds it for the block or until the process dies.

    It does nothing where there is no such path, or no such lock, as on Windows and on some network file systems.
    """
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
