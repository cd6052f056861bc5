"""The models folder: bundles by version, and which of them is active."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from buyagain.bundle.contents import Bundle
from buyagain.errors import BundleError
from buyagain.files import replacing

_ACTIVE = "active"


def new_version(trained_at: datetime) -> str:
    return f"{trained_at:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def adding(self, version: str) -> Iterator[Path]:
        """A folder to fill. It is checked, and then appears under its version all at once."""
        draft = self.folder / f".{version}.draft"
        draft.mkdir(parents=True)
        try:
            yield draft
            Bundle(draft)
            for path in draft.iterdir():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            draft.rename(self.folder / version)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def activate(self, version: str) -> None:
        with replacing(self.folder / _ACTIVE) as file:
            file.write(f"{version}\n".encode())

    def active(self) -> str:
        try:
            return (self.folder / _ACTIVE).read_text(errors="replace").strip()
        except FileNotFoundError:
            raise BundleError(f"there is no model in {self.folder}. Run `buyagain train` first.") from None

    def load_active(self) -> Bundle:
        return Bundle(self.folder / self.active())
