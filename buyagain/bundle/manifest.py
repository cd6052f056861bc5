"""What a bundle says about itself."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from buyagain.engine.reorder.columns import Clock

FORMAT = 1
UNLIMITED = 2**53


class Split(BaseModel):
    """Which orders the forests never saw: a fixed seventh of customers, or all orders from a time on."""

    by: Literal["customer", "time"]
    time: datetime | None = None

    def in_words(self) -> str:
        return f"those placed from {self.time:%Y-%m-%d} on" if self.time else "the latest of one customer in seven"


class DataSummary(BaseModel):
    customers: int
    orders: int
    lines: int
    fingerprint: str


class Traits(BaseModel):
    """What the orders told the model. It is shown no more than that, whatever arrives later."""

    clock: Clock
    categories: bool
    departments: bool
    quantities: bool
    prices: bool


class Search(BaseModel):
    """How hard Annoy has to look, and the share of the true 10 nearest that it then finds."""

    nodes_per_result: int
    recall: float


class Manifest(BaseModel):
    format: int = FORMAT
    version: str
    trained_at: datetime
    preset: str
    tuned: dict[str, float] | None  # the tree settings, where a search beat the preset's
    data: DataSummary
    split: Split
    traits: Traits
    rule: str | None  # of `engine.rules`; it chooses the default basket, as the model did not beat it
    always_none: bool  # with None as an item, the model did not beat None alone
    features: dict[str, list[str]]  # by forest
    tables_as_of: int
    most_history_bytes: int = UNLIMITED  # that training would read; past that it took a sample of the customers
    search: Search
    scores: dict[str, dict[str, float | None]]  # by method, then by measure, on the held-out orders
    columns: dict[str, list[str]] = {}  # The names of the product tables' columns, by table.
    checksums: dict[str, str] = {}  # SHA-256, by file name
