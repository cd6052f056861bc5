"""uvicorn's HTTP protocol, changed to answer in one write, to ignore `Upgrade`, and to close stalled connections."""

import asyncio
import sys
from collections import OrderedDict
from functools import cache
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# A new connection must send a request within this time, and a request that has begun must be complete within it.
REQUEST_SECONDS = 10.0
_MAX_OPEN_FILES = 65_536
_RESERVED_FILES = 256  # Connections may not take these, which the database, Redis, bundles and metrics need.


class _BufferedTransport:
    """Wraps a transport, and holds back what is written until the next iteration of the event loop.

    A response's headers and body then share one system call. The predictions of one iteration also run back to back,
    with no system calls between them, which keeps the CPU's caches warm.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._buffer: list[bytes] = []
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._buffer:
            self._loop.call_soon(self._flush)
        self._buffer.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._buffer and not self.is_closing():
            self._transport.write(b"".join(self._buffer))
        self._buffer.clear()


@cache
def max_connections() -> int:
    """Raises this process's limit on open files as far as it may, and returns how many of them can be connections."""
    if sys.platform == "win32":
        return _MAX_OPEN_FILES
    import resource

    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = _MAX_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(hard_limit, _MAX_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))
    return max(limit - _RESERVED_FILES, limit // 2)


# This worker's open connections. The one that has gone longest without a response is first.
_connections: OrderedDict["HttpProtocol", None] = OrderedDict()


class HttpProtocol(HttpToolsProtocol):
    _deadline_timer: asyncio.TimerHandle | None = None
    _is_incomplete = False  # Whether the bytes that have arrived end before the end of a request.
    _plain_head = b""  # The head of a request that asked for an upgrade, without that header.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _BufferedTransport(transport)))
        self._start_deadline()
        _connections[self] = None
        if len(_connections) > max_connections():
            # There is always one that is not busy, since this one is not.
            oldest = next(connection for connection in _connections if not connection._is_busy)
            del _connections[oldest]
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        _connections.pop(self, None)
        self._cancel_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._is_incomplete = True
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        # Most requests arrive in one piece, and never need a timer.
        if self._is_incomplete and not self._deadline_timer:
            self._start_deadline()

    def _parse(self, data: bytes) -> bytes:
        """Returns what is left to parse.

        The parser takes the body of a request with `Upgrade` to be in the new protocol, and skips it. Java's client and
        `curl --http2` offer HTTP/2 that way. A server may ignore the offer, so the request is parsed again without it.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if self.parser.get_method() == b"CONNECT":
                raise httptools.HttpParserError from None
            self.parser = httptools.HttpRequestParser(self)
            return self._plain_head + data[upgrade.args[0] :]
        return b""

    def on_message_begin(self) -> None:
        self._is_incomplete = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            return
        request_line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self._plain_head = b"\r\n".join([request_line, *headers, b"", b""])

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._is_incomplete = False
            self._cancel_deadline()
            super().on_message_complete()
            if self.cycle.response_complete:
                # It was refused before its body had arrived, and that body has cancelled uvicorn's keep-alive timer.
                self.on_response_complete()

    def on_response_complete(self) -> None:
        if self in _connections:
            _connections.move_to_end(self)
        super().on_response_complete()

    @property
    def _is_busy(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _start_deadline(self) -> None:
        self._deadline_timer = self.loop.call_later(REQUEST_SECONDS, self._on_deadline)

    def _cancel_deadline(self) -> None:
        if self._deadline_timer:
            self._deadline_timer.cancel()
            self._deadline_timer = None

    def _on_deadline(self) -> None:
        if self._is_busy:
            self._start_deadline()  # Let the response go out first. For a slow body that is a 408.
        else:
            self.transport.close()
