"""Runs the app under uvicorn."""

import socket
from collections.abc import Callable
from functools import partial

import uvicorn
from uvicorn.supervisors import Multiprocess

from buyagain.errors import InputError, UnavailableError
from buyagain.settings import Settings
from buyagain_service.app import create_app


def reserve(host: str, port: int) -> socket.socket:
    """Binds without listening, so that a port in use is found before minutes of training."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    return listener


def serve(settings: Settings, listener: socket.socket, workers: int, announce: Callable[[], None]) -> None:
    # Also with several workers: it finds what is wrong once, and compiles the kernels for all of them.
    app = create_app(settings)
    config = uvicorn.Config(
        (lambda: app) if workers == 1 else partial(create_app, settings),
        factory=True,
        workers=workers,
        access_log=False,  # paths hold customer ids
        proxy_headers=False,
        server_header=False,
        log_level="warning",
        timeout_worker_healthcheck=60,
    )
    listener.listen(config.backlog)
    announce()
    if workers > 1:
        Multiprocess(config, sockets=[listener]).run()
        return
    server = uvicorn.Server(config)
    server.run(sockets=[listener])
    if not server.started:
        raise UnavailableError("the service did not start")
