"""JSON logs on standard error, one object per line. They never contain customer data, API keys or request bodies."""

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

# A write to a pipe is atomic up to this size, so the lines of different workers do not get mixed.
_MAX_WRITE_BYTES = 4096

# A background thread writes these out, so a request never waits for the log. If it is blocked, the oldest are dropped.
_lines: deque[bytes] = deque(maxlen=50_000)
_written = threading.Event()


def emit(level: str, message: str, **fields: Any) -> None:
    line = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    _lines.append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


class _JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, Any] = {"pid": record.process}
        if current_id := request_id.get():
            fields["request_id"] = current_id
        if record.exc_info and (error := record.exc_info[1]):
            # The exception's message is left out, because it may quote a customer's data.
            frames = traceback.extract_tb(error.__traceback__)
            fields["error"] = type(error).__name__
            fields["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        # orjson rejects lone surrogates, so replace them.
        message = record.getMessage().encode(errors="replace").decode()
        emit(record.levelname.lower(), message, **fields)


def _write_lines() -> None:
    while True:
        time.sleep(0.1)
        while _lines:
            chunk = _lines.popleft()
            while _lines and len(chunk) + len(_lines[0]) <= _MAX_WRITE_BYTES:
                chunk += _lines.popleft()
            with suppress(OSError):
                os.write(sys.stderr.fileno(), chunk)
        _written.set()


def flush() -> None:
    """Waits up to a second for the queued lines to be written."""
    _written.clear()
    _written.wait(1)


@cache
def start() -> None:
    """Replaces this process's logging configuration. Only the first call does anything."""
    logging.basicConfig(handlers=[_JsonHandler()], level=logging.WARNING, force=True)
    logging.getLogger("buyagain_service").setLevel(logging.INFO)
    logging.captureWarnings(True)
    threading.Thread(target=_write_lines, daemon=True).start()
