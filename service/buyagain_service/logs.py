"""JSON logs on standard error, one object a line. They hold no ids, keys or bodies."""

import logging
import os
import sys
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_ATOMIC = 4096  # bytes that a pipe takes in one piece, so that workers' lines do not mix

# If nothing reads the log, the oldest lines go: a request never waits for it.
_lines: deque[bytes] = deque(maxlen=50_000)
_written = threading.Event()


def emit(level: str, message: str, **fields: Any) -> None:
    line = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    _lines.append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, Any] = {"pid": record.process}
        if current := request_id.get():
            fields["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            # Not the exception's text, which may quote a customer's data.
            frames = traceback.extract_tb(error.__traceback__)
            fields |= {
                "error": type(error).__name__,
                "stack": [f"{f.filename}:{f.lineno} {f.name}" for f in frames],
            }
        emit(record.levelname.lower(), record.getMessage().encode(errors="replace").decode(), **fields)


def _write_lines() -> None:
    while True:
        time.sleep(0.1)
        while _lines:
            piece = _lines.popleft()
            while _lines and len(piece) + len(_lines[0]) <= _ATOMIC:
                piece += _lines.popleft()
            with suppress(OSError):
                os.write(sys.stderr.fileno(), piece)
        _written.set()


def flush() -> None:
    """Waits for the lines so far, but not for long."""
    _written.clear()
    _written.wait(1)


@cache
def start() -> None:
    """Takes over this process's logging."""
    logging.basicConfig(handlers=[_Handler()], level=logging.WARNING, force=True)
    logging.getLogger("buyagain_service").setLevel(logging.INFO)
    logging.captureWarnings(True)
    threading.Thread(target=_write_lines, daemon=True).start()
