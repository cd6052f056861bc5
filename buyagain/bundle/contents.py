"""The files of one bundle. None holds a customer id or a pickle."""

import hashlib
import json
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.bundle.manifest import FORMAT, Manifest
from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.columns import NONE_NAMES, REORDER_NAMES, TABLE_WIDTH
from buyagain.engine.kernel import Floats
from buyagain.engine.model import Model
from buyagain.errors import BundleError

FEATURES = {"reorder": REORDER_NAMES, "none": NONE_NAMES}
MANIFEST = "manifest.json"
_PRODUCTS, _STATISTICS, _VECTORS, _INDEX = "products.json", "statistics.npy", "vectors.npy", "neighbours.ann"
_FILES = [_PRODUCTS, _STATISTICS, _VECTORS, _INDEX, *(f"{name}.txt" for name in FEATURES)]


def parse_model(forests: dict[str, str]) -> Model:
    """From each named forest's LightGBM text."""
    return Model(**{name: parse_forest(forests[name], names) for name, names in FEATURES.items()})


class Bundle:
    """A bundle that has been checked and loaded. Its tables are by row; row 0 holds the defaults."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.manifest = read_manifest(folder)
            for name in _FILES:
                if _checksum(folder / name) != self.manifest.checksums.get(name):
                    raise BundleError(f"{name} is damaged (its checksum does not match)")
            self.model = parse_model({name: (folder / f"{name}.txt").read_text() for name in FEATURES})
            self.product_ids: list[str] = json.loads((folder / _PRODUCTS).read_bytes())
            self.rows = {product_id: row for row, product_id in enumerate(self.product_ids)}
            # Mapped, so that workers share one copy.
            self.statistics: Floats = np.asarray(np.load(folder / _STATISTICS, mmap_mode="r"))
            self.vectors: Floats = np.asarray(np.load(folder / _VECTORS, mmap_mode="r"))
            if self.statistics.shape != (len(self.rows), TABLE_WIDTH) or len(self.vectors) != len(self.rows):
                raise BundleError("its tables do not match its products")
            self.neighbours = Neighbours.load(folder / _INDEX, self.vectors, self.manifest.search)
        except (BundleError, OSError, ValueError, LookupError) as error:
            raise BundleError(
                f"cannot load the model in {folder}: {error}. Run `buyagain train` for a new one."
            ) from error


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] != FORMAT:
            raise BundleError(f"it has format {fields['format']}, and this release reads format {FORMAT}")
        return Manifest.model_validate(fields)
    except (OSError, ValueError, LookupError, TypeError, ValidationError) as error:
        raise BundleError(f"{MANIFEST} is missing or damaged") from error


def write_bundle(
    folder: Path,
    manifest: Manifest,
    forests: dict[str, str],
    product_ids: list[str],
    statistics: Floats,
    vectors: Floats,
    neighbours: Neighbours,
) -> Manifest:
    """Gives the manifest with its checksums."""
    for name, text in forests.items():
        (folder / f"{name}.txt").write_text(text)
    (folder / _PRODUCTS).write_text(json.dumps(product_ids))
    np.save(folder / _STATISTICS, statistics)
    np.save(folder / _VECTORS, vectors)
    neighbours.save(folder / _INDEX)
    sealed = manifest.model_copy(update={"checksums": {name: _checksum(folder / name) for name in _FILES}})
    (folder / MANIFEST).write_text(sealed.model_dump_json(indent=2))
    return sealed


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
