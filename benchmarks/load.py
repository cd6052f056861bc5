"""Puts load on a server with wrk."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

SECONDS, ROUNDS = 3, 3


class Load(NamedTuple):
    rate: float
    mean: float  # ms
    p50: float
    p99: float


def wrk(
    url: str, requests: Path, connections: int, seconds: int = SECONDS, pause: float = 0, once: bool = False
) -> Load:
    """With `once` it may run out of requests early, so the rate then comes from the time that each took."""
    options = (
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout",
        "10s",
        "-s",
        Path(__file__).with_name("requests.lua"),
    )
    command = ["wrk", *options, url, "--", requests, str(pause), *["once"] * once]
    *figures, errors = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-5:]
    if int(errors):
        sys.exit(f"{errors} requests of {requests} failed")
    load = Load(*map(float, figures))
    return load._replace(rate=1000 * connections / load.mean) if once else load
