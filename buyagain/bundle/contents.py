"""The files of one bundle. None holds a customer id or a pickle."""

import hashlib
import json
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.bundle.manifest import FORMAT, Manifest
from buyagain.bundle.neighbours import Neighbours
from buyagain.clock import to_engine_time
from buyagain.engine.history import END_OF_TIME
from buyagain.engine.reorder.columns import NONE_NAMES, REORDER_NAMES, SUBSTITUTES, TABLE_WIDTH
from buyagain.engine.reorder.model import Model
from buyagain.engine.suggestions.columns import SUGGESTION_NAMES
from buyagain.engine.suggestions.item_graph import LINKS, Demand, ItemGraph
from buyagain.engine.suggestions.similarity import NameIndex
from buyagain.engine.trees.forest import NO_TREES, Forest
from buyagain.errors import BundleError
from buyagain.inference.catalogue import ItemFeatures
from buyagain.inference.words import Names

_MODEL = {"reorder": REORDER_NAMES, "none": NONE_NAMES, "basket": REORDER_NAMES}
SUGGESTION_FORESTS = ["discovery", "cart"]
MANIFEST = "manifest.json"
_PRODUCTS, _CATEGORIES, _WORDS, _INDEX = "products.json", "categories.json", "words.json", "neighbours.ann"
_FACTS, _NAME_INDEX = ["statistics", "vectors", "substitutes"], [f"name_{field}" for field in NameIndex._fields]


class Contents(NamedTuple):
    forests: dict[str, str]  # LightGBM's text
    product_ids: list[str]
    guessed: list[list[str | None]]  # a category, then a department, by row
    facts: ItemFeatures
    graph: ItemGraph
    names: Names
    neighbours: Neighbours
    others: dict[str, bytes]  # files that serving does not read


def parse_model(forests: dict[str, str]) -> Model:
    """From each named forest's LightGBM text."""
    return Model(**{name: parse_forest(forests[name], names) for name, names in _MODEL.items() if name in forests})


def parse_suggestion_forests(forests: dict[str, str]) -> tuple[Forest, Forest]:
    discovery, cart = (
        parse_forest(forests[name], SUGGESTION_NAMES) if name in forests else NO_TREES for name in SUGGESTION_FORESTS
    )
    return discovery, cart


class Bundle:
    """A bundle that has been checked and loaded. Its tables are by row; row 0 holds the defaults."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.manifest = manifest = read_manifest(folder)
            for name, checksum in manifest.checksums.items():
                if _checksum(folder / name) != checksum:
                    raise BundleError(f"{name} is damaged (its checksum does not match)")
            forests = {name: self.file(f"{name}.txt").read_text() for name in manifest.features}
            self.model, self.suggestion_forests = parse_model(forests), parse_suggestion_forests(forests)
            self.product_ids: list[str] = json.loads(self.file(_PRODUCTS).read_bytes())
            self.rows = {product_id: row for row, product_id in enumerate(self.product_ids) if product_id}
            self.guessed: list[list[str | None]] = json.loads(self.file(_CATEGORIES).read_bytes())
            statistics, vectors, substitutes = map(self._array, _FACTS)
            self.graph = graph = ItemGraph(*map(self._array, ItemGraph._fields))
            self.names = Names(json.loads(self.file(_WORDS).read_bytes()), NameIndex(*map(self._array, _NAME_INDEX)))
            shapes = [table.shape for table in (statistics, substitutes, graph.demand, graph.links)]
            if shapes != [(len(self.product_ids), width) for width in (TABLE_WIDTH, SUBSTITUTES, len(Demand), LINKS)]:
                raise BundleError("its tables do not match its products")
            self.facts = ItemFeatures(statistics, vectors, substitutes, _tables_as_of(manifest))
            self.neighbours = Neighbours.load(self.file(_INDEX), vectors, manifest.search)
        except (BundleError, OSError, ValueError, LookupError, TypeError) as error:
            raise BundleError(
                f"cannot load the model in {folder}: {error}. Run `buyagain train` for a new one."
            ) from error

    def file(self, name: str) -> Path:
        if name not in self.manifest.checksums:
            raise BundleError(f"{MANIFEST} does not list {name}")
        return self.folder / name

    def _array(self, name: str) -> NDArray[Any]:
        """Mapped, so that workers share one copy."""
        return np.asarray(np.load(self.file(f"{name}.npy"), mmap_mode="r"))


def _tables_as_of(manifest: Manifest) -> int:
    """Version 0.1.0 let an order from the future set this, and the tables then never seemed to age."""
    trained_at = to_engine_time(manifest.trained_at, UTC)[0]
    return manifest.tables_as_of if manifest.tables_as_of == END_OF_TIME else min(manifest.tables_as_of, trained_at)


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] != FORMAT:
            raise BundleError(f"it has format {fields['format']}, and this release reads format {FORMAT}")
        return Manifest.model_validate(fields)
    except (OSError, ValueError, LookupError, TypeError, ValidationError) as error:
        raise BundleError(f"{MANIFEST} is missing or damaged") from error


def write_bundle(folder: Path, manifest: Manifest, contents: Contents) -> Manifest:
    """Into an empty folder. Gives the manifest with its checksums."""
    for name, text in contents.forests.items():
        (folder / f"{name}.txt").write_text(text)
    for name, content in contents.others.items():
        (folder / name).write_bytes(content)
    arrays = {name: getattr(contents.facts, name) for name in _FACTS} | contents.graph._asdict()
    for name, array in (arrays | dict(zip(_NAME_INDEX, contents.names.index, strict=True))).items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array))
    (folder / _WORDS).write_text(json.dumps(contents.names.rarities))
    (folder / _PRODUCTS).write_text(json.dumps(contents.product_ids))
    (folder / _CATEGORIES).write_text(json.dumps(contents.guessed))
    contents.neighbours.save(folder / _INDEX)
    sealed = manifest.model_copy(update={"checksums": {one.name: _checksum(one) for one in sorted(folder.iterdir())}})
    (folder / MANIFEST).write_text(sealed.model_dump_json(indent=2))
    return sealed


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
