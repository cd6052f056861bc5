"""A bundle in memory: a trained model with all that serving needs. It holds no customer id."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from buyagain.bundle.due import DUE_FILE, StoredDueModel
from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.bundle.manifest import Manifest
from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.due.model import DueModel
from buyagain.engine.reorder.columns import NONE_NAMES, REORDER_NAMES
from buyagain.engine.reorder.model import Model
from buyagain.engine.suggestions.columns import SUGGESTION_NAMES
from buyagain.engine.suggestions.item_graph import ItemGraph
from buyagain.engine.trees.forest import NO_TREES, Forest
from buyagain.inference.catalogue import ItemFeatures
from buyagain.inference.words import Names

SUGGESTION_FORESTS = ["discovery", "cart"]

_MODEL_COLUMNS = {"reorder": REORDER_NAMES, "none": NONE_NAMES, "basket": REORDER_NAMES}


class Items(NamedTuple):
    """What training learned about the products. It is all indexed by row, and row 0 holds the defaults."""

    product_ids: list[str]
    # Two lists: the categories and the departments that were inferred from names, for products that had none.
    inferred: list[list[str | None]]
    features: ItemFeatures
    graph: ItemGraph
    names: Names
    neighbours: Neighbours


class Bundle:
    def __init__(
        self, manifest: Manifest, items: Items, files: Mapping[str, bytes], folder: Path | None = None
    ) -> None:
        """`files` holds each forest as `NAME.txt`, and any other files that go with the model, such as its evaluation.

        `folder` is where the bundle was read from. It is None for one that has just been trained.
        """
        self.manifest, self.items, self.files, self.folder = manifest, items, files, folder
        forests = {name: self.forest_text(name) for name in manifest.features}
        self.model = parse_model(forests)
        self.suggestion_forests = parse_suggestion_forests(forests)
        self.due = self.due_model(DUE_FILE)
        self.rows = {product_id: row for row, product_id in enumerate(items.product_ids) if product_id}

    @property
    def name(self) -> str:
        """The bundle's name in the registry. A bundle that was copied in may have a folder of any name."""
        return self.folder.name if self.folder else self.manifest.version

    def due_model(self, file: str) -> DueModel | None:
        """A bundle has none if its orders had no real dates, or if it is from release 0.1.0."""
        return StoredDueModel.model_validate_json(self.files[file]).parse() if file in self.files else None

    def held_out_model(self) -> Model:
        """Returns the model that has seen none of the test orders, which is the served one unless that was refitted."""
        names = [name for name in _MODEL_COLUMNS if held_out_file(name) in self.files]
        return parse_model({name: self.files[held_out_file(name)].decode() for name in names}) if names else self.model

    def forest_text(self, name: str) -> str:
        """Returns a forest in LightGBM's text format."""
        return self.files[forest_file(name)].decode()


def forest_file(name: str) -> str:
    return f"{name}.txt"


def held_out_file(name: str) -> str:
    return f"held-out-{name}.txt"


def parse_model(forests: Mapping[str, str]) -> Model:
    """Makes the reorder model from the LightGBM text of each named forest."""
    parsed = {name: parse_forest(forests[name], columns) for name, columns in _MODEL_COLUMNS.items() if name in forests}
    return Model(**parsed)


def parse_suggestion_forests(forests: Mapping[str, str]) -> tuple[Forest, Forest]:
    """Returns the discovery and cart forests. One that was not trained has no trees."""
    discovery, cart = (
        parse_forest(forests[name], SUGGESTION_NAMES) if name in forests else NO_TREES for name in SUGGESTION_FORESTS
    )
    return discovery, cart
