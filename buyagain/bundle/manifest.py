"""The manifest, which records how a bundle was trained, how it scored and which files it holds."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from buyagain.engine.reorder.columns import Clock

FORMAT = 1
UNLIMITED = 2**53


class Split(BaseModel):
    """How the test orders were chosen: from a fixed seventh of the customers, or from a time on."""

    by: Literal["customer", "time"]
    time: datetime | None = None

    def in_words(self) -> str:
        return f"those placed from {self.time:%Y-%m-%d} on" if self.time else "the latest of one customer in seven"


class DataSummary(BaseModel):
    customers: int
    orders: int
    lines: int
    fingerprint: str


class DataTraits(BaseModel):
    """Which kinds of data the model was trained with. Serving hides any others that the shop adds later."""

    clock: Clock
    categories: bool
    departments: bool
    quantities: bool
    prices: bool
    gaps: tuple[float, float] | None = None  # The shortest and longest usual days between a customer's orders.


class Search(BaseModel):
    """How many nodes Annoy searches, and the share of the true 10 nearest neighbours that it then finds."""

    nodes_per_result: int
    recall: float


class TrainingOptions(BaseModel):
    """What `train` was asked for, beside the preset. `train --every` repeats the active model's."""

    tuning_minutes: float = 0
    memory_gib: float | None = None
    unattended: bool = False  # Whether `train --every` or `run` made the model.


class Manifest(BaseModel):
    format: int = FORMAT
    version: str
    trained_at: datetime
    preset: str
    options: TrainingOptions = TrainingOptions()
    tuned: dict[str, float] | None  # The tuned GBDT parameters, if tuning beat those of the preset.
    data: DataSummary
    split: Split
    traits: DataTraits
    timezone: str | None = None  # The shop's, if it had one. The weekdays and hours that the model learned are in it.
    rule: str | None  # If the model did not beat one of the `BASELINES`, that one chooses the default basket.
    always_none: bool  # If true, the Kaggle basket is only None, since the model did not beat that.
    features: dict[str, list[str]]  # The names of the features that each forest uses, by the forest's name.
    tables_as_of: int  # See `ProductTables.as_of`.
    most_history_bytes: int = UNLIMITED  # If the histories were larger than this, training sampled the customers.
    search: Search
    scores: dict[str, dict[str, float | None]]  # The scores on the test orders, by method and then by metric.
    left_out: list[str] = []  # The products that were not recommendable, and so were dropped from the histories.
    # Where the served forests were fitted again on all orders, the time of the last. `split` and `scores` are then
    # those of the first fit, whose forests the bundle keeps for `evaluate`.
    refitted_until: datetime | None = None
    columns: dict[str, list[str]] = {}  # The names of the product tables' columns, by table.
    checksums: dict[str, str] = {}  # The SHA-256 of each file, by its name.
