"""Runs the app under uvicorn."""

import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from buyagain.errors import BuyagainError, InputError, UnavailableError
from buyagain.settings import Settings
from buyagain_service import logs, metrics
from buyagain_service.app import create_app
from buyagain_service.http.auth import is_loopback
from buyagain_service.http.protocol import HttpProtocol

_DRAIN_SECONDS = 20
_UNREAD_RESPONSE_MILLISECONDS = 60_000


def bind_socket(settings: Settings, host: str, port: int) -> socket.socket:
    """Binds the port without listening yet, so that a bad address is reported before minutes of training."""
    has_keys = bool(settings.roles())
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # The kernel then drops a client that has stopped reading its response.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_RESPONSE_MILLISECONDS)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    if not has_keys and not is_loopback(listener.getsockname()[0]):
        listener.close()
        raise InputError(
            f"order histories are personal data, so listening on {host or 'all addresses'} needs API keys. "
            "Set BUYAGAIN_API_KEYS=read:KEY,write:KEY; `openssl rand -hex 24` makes a key."
        )
    return listener


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        # Close the sockets first, or the kernel would keep accepting connections while the workers drain.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def _create_app_with_retries(settings: Settings) -> FastAPI:
    """A worker that is restarted during an outage waits here until the outage ends."""
    while True:
        try:
            return create_app(settings)
        except BuyagainError as error:
            logging.getLogger(__name__).error("A worker cannot start yet: %s", error)
            time.sleep(2)


def serve(settings: Settings, listener: socket.socket, workers: int, announce: Callable[[], None]) -> None:
    """Serves until the process is told to stop. `announce` is called once the port is listening."""
    # With several workers this app serves nothing. Creating it still reports a bad setup once, and compiles the
    # kernels for all the workers.
    app = create_app(settings)
    config = uvicorn.Config(
        (lambda: app) if workers == 1 else partial(_create_app_with_retries, settings),
        factory=True,
        workers=workers,
        http=HttpProtocol,
        ws="none",
        log_config=None,
        access_log=False,  # Paths hold customer ids.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=60,
    )
    # On SIGTERM uvicorn drains its requests and then raises the signal again. This handler makes that a clean exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    listener.listen(config.backlog)
    announce()
    if workers == 1:
        server = uvicorn.Server(config)
        server.run(sockets=[listener])
        if not server.started:
            logs.flush()
            raise UnavailableError("the service did not start")
        return
    with TemporaryDirectory(prefix="buyagain-metrics-") as folder:
        os.environ[metrics.MULTIPROCESS_DIR_VARIABLE] = folder
        _Supervisor(config, sockets=[listener]).run()
