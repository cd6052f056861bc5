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
from buyagain_service.http.protocol import GatheringProtocol

_DRAIN_SECONDS = 20


def reserve(settings: Settings, host: str, port: int) -> socket.socket:
    """Binds without listening, so that what is wrong with the address is found before minutes of training."""
    has_keys = bool(settings.roles())
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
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
        for listener in self.sockets:  # or the kernel would go on accepting connections while the workers drain
            listener.close()
        super().terminate_all()


def _app_when_possible(settings: Settings) -> FastAPI:
    """A worker that replaces a dead one during an outage waits for its end."""
    while True:
        try:
            return create_app(settings)
        except BuyagainError as error:
            logging.getLogger(__name__).error("A worker cannot start yet: %s", error)
            time.sleep(2)


def serve(settings: Settings, listener: socket.socket, workers: int, announce: Callable[[], None]) -> None:
    # Also with several workers: it finds what is wrong once, and compiles the kernels for all of them.
    app = create_app(settings)
    config = uvicorn.Config(
        (lambda: app) if workers == 1 else partial(_app_when_possible, settings),
        factory=True,
        workers=workers,
        http=GatheringProtocol,
        ws="none",
        log_config=None,
        access_log=False,  # paths hold customer ids
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a proxy's or a client's, so that they close first
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=60,
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn drains first, then passes the signal on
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
        os.environ[metrics.SHARED_FOLDER] = folder
        _Supervisor(config, sockets=[listener]).run()
