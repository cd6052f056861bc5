"""Reads and writes a bundle's folder. Nothing in it is pickled."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from datetime import UTC
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from buyagain.bundle.contents import Bundle, Items
from buyagain.bundle.manifest import FORMAT, Manifest
from buyagain.bundle.neighbours import Neighbours
from buyagain.clock import to_engine_time
from buyagain.engine.history import END_OF_TIME
from buyagain.engine.kernel import Floats, frozen
from buyagain.engine.reorder.columns import SUBSTITUTES, Statistic, table_columns
from buyagain.engine.suggestions.item_graph import LINKS, Demand, ItemGraph
from buyagain.engine.suggestions.similarity import NameIndex
from buyagain.errors import BundleError
from buyagain.inference.catalogue import ItemFeatures
from buyagain.inference.words import Names

MANIFEST = "manifest.json"

_PRODUCTS = "products.json"
_CATEGORIES = "categories.json"
_WORDS = "words.json"
_INDEX = "neighbours.ann"
_FEATURE_ARRAYS = ["statistics", "vectors", "substitutes"]
_NAME_ARRAYS = [f"name_{field}" for field in NameIndex._fields]


class _Files(Mapping[str, bytes]):
    """The files that the manifest lists. Each is read when it is asked for, so that a worker does not hold them."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._checksums = folder, manifest.checksums

    def __getitem__(self, name: str) -> bytes:
        return self.path(name).read_bytes()

    def __contains__(self, name: object) -> bool:
        return name in self._checksums

    def __iter__(self) -> Iterator[str]:
        return iter(self._checksums)

    def __len__(self) -> int:
        return len(self._checksums)

    def path(self, name: str) -> Path:
        if name not in self:
            raise BundleError(f"{MANIFEST} does not list {name}")
        return self._folder / name

    def array(self, name: str) -> NDArray[Any]:
        """Maps an array into memory, so that all workers share one copy."""
        return np.asarray(np.load(self.path(f"{name}.npy"), mmap_mode="r"))


def read_bundle(folder: Path) -> Bundle:
    """Loads a bundle, after checking every file against its checksum."""
    try:
        manifest = read_manifest(folder)
        for name, checksum in manifest.checksums.items():
            if _checksum(folder / name) != checksum:
                raise BundleError(f"{name} is damaged (its checksum does not match)")
        files = _Files(folder, manifest)
        return Bundle(manifest, _read_items(files, manifest), files, folder)
    except (BundleError, OSError, ValueError, LookupError, TypeError) as error:
        raise BundleError(f"cannot load the model in {folder}: {error}. Run `buyagain train` for a new one.") from error


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] != FORMAT:
            raise BundleError(f"it has format {fields['format']}, and this release reads format {FORMAT}")
        return Manifest.model_validate(fields)
    except (OSError, ValueError, LookupError, TypeError, ValidationError) as error:
        raise BundleError(f"{MANIFEST} is missing or damaged") from error


def write_bundle(folder: Path, bundle: Bundle) -> None:
    """Writes a bundle into an empty folder."""
    items = bundle.items
    if bundle.folder:
        # A stored bundle is copied byte for byte. If it is from an earlier release, its tables were rearranged on
        # loading and no longer match its manifest.
        for name in (*bundle.files, MANIFEST):
            (folder / name).write_bytes((bundle.folder / name).read_bytes())
        return
    for name, content in bundle.files.items():
        (folder / name).write_bytes(content)
    arrays = {name: getattr(items.features, name) for name in _FEATURE_ARRAYS}
    arrays |= items.graph._asdict()
    arrays |= dict(zip(_NAME_ARRAYS, items.names.index, strict=True))
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array))
    (folder / _WORDS).write_text(json.dumps(items.names.idf))
    (folder / _PRODUCTS).write_text(json.dumps(items.product_ids))
    (folder / _CATEGORIES).write_text(json.dumps(items.inferred))
    items.neighbours.save(folder / _INDEX)
    checksums = {path.name: _checksum(path) for path in sorted(folder.iterdir())}
    manifest = bundle.manifest.model_copy(update={"checksums": checksums, "columns": _table_columns()})
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2))


def _read_items(files: _Files, manifest: Manifest) -> Items:
    product_ids = json.loads(files[_PRODUCTS])
    statistics, vectors, substitutes = map(files.array, _FEATURE_ARRAYS)
    graph = ItemGraph(*map(files.array, ItemGraph._fields))

    # Version 0.1.0 did not list its columns in the manifest.
    stored = manifest.columns or _table_columns(released_only=True)
    expected_widths = [
        (statistics, len(stored["statistics"])),
        (substitutes, SUBSTITUTES),
        (graph.demand, len(stored["demand"])),
        (graph.links, LINKS),
    ]
    if any(table.shape != (len(product_ids), width) for table, width in expected_widths):
        raise BundleError("its tables do not match its products")

    wanted = _table_columns()
    statistics = _select_columns(statistics, stored["statistics"], wanted["statistics"])
    demand = _select_columns(graph.demand, stored["demand"], wanted["demand"])
    return Items(
        product_ids=product_ids,
        inferred=json.loads(files[_CATEGORIES]),
        features=ItemFeatures(statistics, vectors, substitutes, _tables_as_of(manifest)),
        graph=graph._replace(demand=demand),
        names=Names(json.loads(files[_WORDS]), NameIndex(*map(files.array, _NAME_ARRAYS))),
        neighbours=Neighbours.load(files.path(_INDEX), vectors, manifest.search),
    )


def _table_columns(released_only: bool = False) -> dict[str, list[str]]:
    """Returns the column names of the two tables that grow when a feature is added."""
    statistics = [member.name for member in Statistic if member.released or not released_only]
    demand = [member.name for member in Demand if member.released or not released_only]
    return {"statistics": table_columns(statistics), "demand": demand}


def _select_columns(table: Floats, stored: list[str], wanted: list[str]) -> Floats:
    """Rearranges a stored table into the columns that this release expects.

    A column that is newer than the bundle is filled with -1, which means unknown. None of the bundle's forests uses it.
    """
    if stored == wanted:
        return table
    rearranged = np.full((len(table), len(wanted)), -1, np.float32)
    for position, name in enumerate(wanted):
        if name in stored:
            rearranged[:, position] = table[:, stored.index(name)]
    return frozen(rearranged)


def _tables_as_of(manifest: Manifest) -> int:
    """Returns the time of the tables, capped at the time of training.

    Version 0.1.0 let an order that was dated in the future set this time, and the tables then never seemed to age.
    """
    if manifest.tables_as_of == END_OF_TIME:
        return END_OF_TIME
    trained_at, _ = to_engine_time(manifest.trained_at, UTC)
    return min(manifest.tables_as_of, trained_at)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
