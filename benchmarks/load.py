"""Puts load on a server with wrk."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

SECONDS, ROUNDS = 3, 3


class Load(NamedTuple):
    """Requests per second, and latencies in milliseconds."""

    rate: float
    mean: float
    p50: float
    p99: float


def wrk(
    url: str, requests: Path, connections: int, seconds: int = SECONDS, pause_ms: float = 0, once: bool = False
) -> Load:
    """Sends the requests in the file, in a loop or, with `once`, each at most once.

    Each connection pauses for a random time between its requests, and `pause_ms` is the mean.
    """
    script = Path(__file__).with_name("requests.lua")
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", str(script), url]
    command += ["--", str(requests), str(pause_ms)]
    if once:
        command.append("once")
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    *figures, errors = output.split()[-5:]  # The script prints these last.
    if int(errors):
        sys.exit(f"{errors} requests of {requests} failed")
    load = Load(*map(float, figures))
    if once:
        # The requests may have run out before the time did, so work out the rate from the mean latency.
        return load._replace(rate=1000 * connections / load.mean)
    return load
