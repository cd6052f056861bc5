"""The model registry, a folder that holds bundles by version and records which of them is active."""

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
from buyagain.files import locked, replacing

_ACTIVE = "active"  # This file lists the versions that have been activated, one a line. The last is active now.
_ROLLED_BACK = "rolled-back"  # This file exists from a rollback until a person activates a model.
_UNATTENDED = "unattended"  # This file lists the versions that `train --every` and `run` made here, oldest first.
_VERSION = re.compile(r"\d{8}-\d{6}-\w+")  # Only folders with such a name are ever pruned.


def new_version(trained_at: datetime) -> str:
    return f"{trained_at:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class ModelRegistry:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def check_writable(self) -> None:
        """Raises if a model could not be added, so that training can fail at its start and not at its end."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=self.folder):
            pass

    def add(self, bundle: Bundle, unattended: bool = False) -> None:
        """The bundle is written and checked as a draft, and then appears under its name all at once."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            draft = self._draft_of(bundle.name)
            draft.mkdir()
            try:
                write_bundle(draft, bundle)
                read_bundle(draft)
                for path in draft.iterdir():
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
                if unattended:
                    self._write_versions(_UNATTENDED, [*self.unattended_versions(), bundle.name])
                draft.rename(self.folder / bundle.name)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def remove_drafts(self) -> None:
        """Deletes what a killed run left half written. A run that is still writing holds the lock."""
        with locked(self.folder):
            for draft in self.folder.glob(".*.draft"):
                if draft.is_dir():
                    shutil.rmtree(draft)
                else:
                    draft.unlink()

    def _draft_of(self, version: str) -> Path:
        return self.folder / f".{version}.draft"

    def versions(self) -> list[str]:
        """Returns the bundles' names in sorted order, which is oldest first unless a bundle was renamed."""
        # A hidden folder is a draft, and a name with whitespace could not be read back from the `active` file.
        folders = (path for path in self.folder.glob("[!.]*") if path.is_dir() and path.name.split() == [path.name])
        return sorted(path.name for path in folders if _VERSION.fullmatch(path.name) or (path / MANIFEST).exists())

    def activated(self) -> list[str]:
        """Returns the versions that have been activated, with the current one last."""
        return self._read_versions(_ACTIVE)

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
        """Checks that a model loads and makes it active. Running services switch to it within a second or two."""
        self._check_loads(version)
        with locked(self.folder):
            self._put_last(version)
            (self.folder / _ROLLED_BACK).unlink(missing_ok=True)

    def activate_unless_rolled_back(self, version: str) -> bool:
        """For a training that no person started. Returns whether the model was activated."""
        self._check_loads(version)
        with locked(self.folder):
            if self.is_rolled_back():
                return False
            self._put_last(version)
            return True

    def is_rolled_back(self) -> bool:
        return (self.folder / _ROLLED_BACK).exists()

    def _check_loads(self, version: str) -> None:
        if version not in self.versions():
            raise BundleError(f"there is no model {version!r} in {self.folder}. `buyagain models` lists them.")
        self.load(version)

    def _put_last(self, version: str) -> None:
        others = [other for other in self.activated() if other != version]
        self._write_activated([*others, version])

    def latest_loadable(self, versions: list[str]) -> Bundle | None:
        """Returns the last of these versions that loads, or None if none does."""
        for version in reversed(versions):
            with suppress(BundleError):
                return self.load(version)
        return None

    def roll_back(self) -> str:
        """Activates the latest previously active model that still loads, and returns its version."""
        with locked(self.folder):
            earlier = self.activated()[:-1]
            if not (bundle := self.latest_loadable(earlier)):
                raise BundleError("there is no earlier model to roll back to")
            (self.folder / _ROLLED_BACK).touch()
            self._write_activated(earlier[: earlier.index(bundle.name) + 1])
            return bundle.name

    def unattended_versions(self) -> list[str]:
        """Returns those that `train --every` and `run` made in this folder, oldest first.

        A manifest cannot tell, since a person may have copied the bundle in from another machine's trainer.
        """
        return self._existing(self._read_versions(_UNATTENDED))

    def prune(self, keep: int, only_unattended: bool = False) -> list[str]:
        """Deletes all but the newest `keep`, the active model and the one that a rollback would go to."""
        with locked(self.folder):
            candidates = self.unattended_versions() if only_unattended else self.versions()
            versions = [version for version in candidates if _VERSION.fullmatch(version)]
            activated = self.activated()
            newest = versions[::-1][:keep]
            kept = {*newest, *activated[-1:]}
            if fallback := self.latest_loadable(activated[:-1]):
                kept.add(fallback.name)
            pruned = [version for version in versions if version not in kept]
            for version in pruned:
                # If this is killed half way, what is left is a draft and not a damaged model.
                shutil.rmtree((self.folder / version).rename(self._draft_of(version)))
            return pruned

    def _write_activated(self, activated: list[str]) -> None:
        self._write_versions(_ACTIVE, self._existing(activated))

    def _existing(self, versions: list[str]) -> list[str]:
        return [version for version in versions if (self.folder / version).is_dir()]

    def _read_versions(self, name: str) -> list[str]:
        try:
            return (self.folder / name).read_text(errors="replace").split()
        except FileNotFoundError:
            return []

    def _write_versions(self, name: str, versions: list[str]) -> None:
        with replacing(self.folder / name) as file:
            file.write("".join(f"{version}\n" for version in versions).encode())
