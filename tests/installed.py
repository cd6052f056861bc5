"""Installs buyagain outside the checkout, and checks that `buyagain run` answers.

usage: python -m tests.installed wheel|git      (needs uv and a package index, so it is not a pytest test)
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import shop
from tests.support.processes import Service

ROOT = Path(__file__).parents[1]


def uv(*arguments):
    subprocess.run(["uv", "-q", *arguments], check=True)


def main(source, scratch):
    if source == "wheel":
        uv("build", ROOT, "--out-dir", scratch)
    package = next(scratch.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    uv("venv", scratch / "venv", "--python", sys.executable)
    uv("pip", "install", "--python", scratch / "venv", "-c", ROOT / "constraints.txt", package)
    folder = shop.write_folder(scratch / "data", shop.simulate())
    with Service(folder, program=(scratch / "venv/bin/buyagain", "run")) as service:
        assert service.http.get("/users/1/next-basket").json()["items"]
    print(f"Installed from {source}, `buyagain run` answers.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        main(sys.argv[1], Path(path))
