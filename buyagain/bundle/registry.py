"""The models folder: bundles by version, and which of them is active."""

import os
import re
import secrets
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile

from buyagain.bundle.contents import Bundle
from buyagain.bundle.storage import MANIFEST, read_bundle, write_bundle
from buyagain.errors import BundleError
from buyagain.files import replacing

_ACTIVE = "active"  # the versions that have been activated, one a line; the last is active now
_VERSION = re.compile(r"\d{8}-\d{6}-\w+")  # nothing else in the folder is ours to prune


def new_version(trained_at: datetime) -> str:
    return f"{trained_at:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class ModelRegistry:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def check_writable(self) -> None:
        """Finds out before minutes of training that a model could not be added."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=self.folder):
            pass

    def add(self, bundle: Bundle) -> None:
        """The bundle is written and checked as a draft, and then appears under its name all at once."""
        draft = self.folder / f".{bundle.name}.draft"
        draft.mkdir(parents=True)
        try:
            write_bundle(draft, bundle)
            read_bundle(draft)
            for path in draft.iterdir():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            draft.rename(self.folder / bundle.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def versions(self) -> list[str]:
        """By name, so ours come oldest first. One that was copied in may have any name."""
        folders = (path for path in self.folder.glob("[!.]*") if path.is_dir() and path.name.split() == [path.name])
        return sorted(path.name for path in folders if _VERSION.fullmatch(path.name) or (path / MANIFEST).exists())

    def activated(self) -> list[str]:
        try:
            return (self.folder / _ACTIVE).read_text(errors="replace").split()
        except FileNotFoundError:
            return []

    def active(self) -> str:
        if activated := self.activated():
            return activated[-1]
        if versions := self.versions():
            raise BundleError(f"no model in {self.folder} is active. Run `buyagain models activate {versions[-1]}`.")
        raise BundleError(f"there is no model in {self.folder}. Run `buyagain train` first.")

    def load(self, version: str) -> Bundle:
        return read_bundle(self.folder / version)

    def load_active(self) -> Bundle:
        return self.load(self.active())

    def activate(self, version: str) -> None:
        """Running services change over within a second or two."""
        if version not in self.versions():
            raise BundleError(f"there is no model {version!r} in {self.folder}. `buyagain models` lists them.")
        self.load(version)
        self._record([*(one for one in self.activated() if one != version), version])

    def latest_loadable(self, versions: list[str]) -> Bundle | None:
        """The last of these that loads."""
        for version in reversed(versions):
            with suppress(BundleError):
                return self.load(version)
        return None

    def roll_back(self) -> str:
        """To the last model that was active before this one and still loads."""
        earlier = self.activated()[:-1]
        if not (bundle := self.latest_loadable(earlier)):
            raise BundleError("there is no earlier model to roll back to")
        self._record(earlier[: earlier.index(bundle.name) + 1])
        return bundle.name

    def prune(self, keep: int) -> list[str]:
        """Deletes all but the newest `keep`, the active model and the one that a rollback would go to."""
        versions, activated = list(filter(_VERSION.fullmatch, self.versions())), self.activated()
        positives = {*versions[::-1][:keep], *activated[-1:]}
        if fallback := self.latest_loadable(activated[:-1]):
            positives.add(fallback.name)
        doomed = [version for version in versions if version not in positives]
        for version in doomed:
            shutil.rmtree(self.folder / version)
        return doomed

    def _record(self, activated: list[str]) -> None:
        with replacing(self.folder / _ACTIVE) as file:
            file.write("".join(f"{version}\n" for version in activated if (self.folder / version).is_dir()).encode())
