"""Installs buyagain outside the checkout, and checks that `buyagain run` answers.

It takes the lowest version of each dependency that pyproject.toml allows. All other tests use the pinned ones.

usage: python -m tests.installed wheel|git      (needs uv and a package index, so it is not a pytest test)
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from buyagain.client import Client
from tests.support import shop
from tests.support.checks import bought, is_cached
from tests.support.processes import Postgres, Redis, Service, eventually

ROOT = Path(__file__).parents[1]


def uv(*arguments):
    subprocess.run(["uv", "-q", *arguments], check=True, stdout=subprocess.DEVNULL)


def write_lowest_versions(path):
    """The dependencies' own dependencies keep their pins where they can, so that no new release changes this check."""
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    direct = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    pins = (ROOT / "constraints.txt").read_text().splitlines(keepends=True)
    path.write_text("".join(pin for pin in pins if pin.partition("==")[0] not in direct))
    lowest = "--resolution", "lowest-direct", "--python", sys.executable
    uv("pip", "compile", ROOT / "pyproject.toml", *lowest, "--output-file", path)


def main(source, scratch):
    os.environ.pop("PYTHONPATH", None)  # It could lead the installed program back to the checkout.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each process would compile every library's source again.
    os.environ["NUMBA_OPT"] = "0"  # Optimising the kernels would take longer than this check runs them.
    if source == "wheel":
        uv("build", ROOT, "--out-dir", scratch)
    package = next(scratch.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    uv("venv", scratch / "venv", "--python", sys.executable)
    write_lowest_versions(scratch / "lowest.txt")
    uv("pip", "install", "--python", scratch / "venv", "-c", scratch / "lowest.txt", package)
    folder = shop.write_folder(scratch / "data", shop.simulate())
    program = scratch / "venv/bin/buyagain", "run", "--preset", "fast"
    with Postgres() as postgres, Redis() as redis:
        settings = {"database_url": postgres.url(), "redis_url": redis.url}
        with Service(folder, "--workers", 2, program=program, **settings) as service, Client(service.url) as client:
            eventually(lambda: service.log.count("Serving model") == 2)
            client.put_order("new", "1", "2020-01-01T10:00", ["1"])
            assert bought(client, "new") == {"1"}
            eventually(lambda: is_cached(client, "new"))
            assert client.next_basket("1").items
            for path in ("/", "/docs", "/docs/swagger-ui-bundle.js", "/openapi.json", "/shelf.js"):
                service.http.get(path).raise_for_status()
    print(f"Installed from {source} with the lowest versions, `buyagain run` answers.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        main(sys.argv[1], Path(scratch_folder))
