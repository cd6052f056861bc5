"""The models of when customers order, as a bundle's JSON files hold them."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.due.columns import OrderFeature, ProductFeature
from buyagain.engine.due.model import DueModel, HazardModel
from buyagain.engine.due.orders import Population
from buyagain.engine.kernel import frozen
from buyagain.engine.trees.forest import NO_TREES

DUE_FILE = "due.json"
HELD_OUT_DUE_FILE = "held-out-due.json"  # This fit has seen no test order, so `evaluate` scores it.


class StoredPopulation(BaseModel):
    """The fields of `Population`."""

    r: float
    alpha: float
    a: float
    b: float
    usual_gap: float
    first_day: int
    visits_before: list[float]

    @classmethod
    def of(cls, population: Population) -> Self:
        return cls.model_validate(population._asdict() | {"visits_before": population.visits_before.tolist()})

    def parse(self) -> Population:
        visits_before = frozen(np.array(self.visits_before, np.float64))
        return Population(**self.model_dump(exclude={"visits_before"}), visits_before=visits_before)


class StoredHazards(BaseModel):
    weights: dict[str, float]  # The simple model's, by feature.
    forest: str | None  # As LightGBM text. It is None where the simple model did as well alone.

    def parse(self, names: list[str]) -> HazardModel:
        columns = [names.index(name) for name in self.weights]
        weights = np.zeros(max(columns, default=0) + 1)
        weights[columns] = list(self.weights.values())
        return HazardModel(weights, parse_forest(self.forest, names) if self.forest else NO_TREES)


class StoredDueModel(BaseModel):
    population: StoredPopulation
    orders: StoredHazards
    products: StoredHazards

    def parse(self) -> DueModel:
        orders, products = self.orders.parse(OrderFeature.names()), self.products.parse(ProductFeature.names())
        return DueModel(self.population.parse(), orders, products)
