"""The `best` preset's teacher: large forests and the network, stacked. It is too slow to serve, but it can export."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import lightgbm as lgb
import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.engine.kernel import Longs
from buyagain.engine.reorder.model import Ranking
from buyagain.engine.trees.forest import Forest
from buyagain.errors import InputError
from buyagain.inference.predictor import PredictionRequest, Predictor
from buyagain_training.data.candidates import CandidateBatch, Query
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.ensemble.stacking import Bag, Blend, BoostedMeta, Stack, boosted_meta, next_level
from buyagain_training.models.gbdt import GbdtScorer, fit_boosted
from buyagain_training.models.none_model import bagged_none, fit_none, none_rows
from buyagain_training.presets import EnsembleParams
from buyagain_training.runtime.extras import require
from buyagain_training.runtime.parallel import in_batches, on_all_cores
from buyagain_training.runtime.progress import step

if TYPE_CHECKING:
    from buyagain_training.models.ensemble.network.scoring import NetworkScorer

NONE_SEEDS = 5
_BATCH_BYTES = 250_000  # of histories
_FORESTS, _NETWORK = "ensemble.json", "ensemble-network.npz"


class _Forests(NamedTuple):
    """LightGBM's texts, and the blend that the meta-model corrects."""

    large: list[str]
    weights: list[float]
    intercept: float
    meta: str
    none: list[str]


class Ensemble:
    def __init__(self, forests: _Forests, network: "NetworkScorer") -> None:
        self._forests, self._network = forests, network
        meta = BoostedMeta(Blend(forests.weights, forests.intercept), lgb.Booster(model_str=forests.meta))
        self.scorer = Stack([Bag(list(map(GbdtScorer, forests.large))), network], meta)
        self._none = bagged_none(forests.none)

    @classmethod
    def fit(cls, training_set: TrainingSet, ensemble: EnsembleParams) -> "Ensemble":
        forests, network = fit_large_forests(training_set, ensemble), fit_network(training_set, ensemble)
        with step("Stacking"):
            bases = Bag(forests), network
            meta = boosted_meta(next_level(training_set, bases))
            # The meta-model has seen these orders, but it is far too small to remember them.
            none = fit_none(training_set.map_validation_batches(partial(none_rows, Stack(bases, meta))), NONE_SEEDS)
        texts, correction = [one.text for one in forests], meta.booster.model_to_string()
        return cls(_Forests(texts, meta.blend.weights, meta.blend.intercept, correction, none), network)

    @classmethod
    def load(cls, bundle: Bundle) -> "Ensemble":
        if not has_ensemble(bundle):
            raise InputError("the active model has no ensemble. Run `buyagain train --preset best`.")
        require("torch", "the ensemble")
        from buyagain_training.models.ensemble.network.scoring import NetworkScorer

        forests = _Forests(**json.loads(bundle.files[_FORESTS]))
        return cls(forests, NetworkScorer.load(bundle.files[_NETWORK]))

    def files(self) -> dict[str, bytes]:
        return {_FORESTS: json.dumps(self._forests._asdict()).encode(), _NETWORK: self._network.save()}

    def rank(self, batch: CandidateBatch, basket: Forest) -> Iterator[Ranking]:
        """`basket` is the served model's."""
        return batch.rankings(batch.log_odds(self.scorer), self._none, basket)

    def answer(
        self, predictor: Predictor, requests: Sequence[PredictionRequest], histories: Sequence[bytes]
    ) -> list[Ranking]:
        queries = [
            Query(history, *predictor.time_of(request, history), predictor.tables)
            for request, history in zip(requests, histories, strict=True)
        ]

        def rank(some: Longs) -> list[Ranking]:
            return list(
                self.rank(CandidateBatch.of([queries[one] for one in some], some), predictor.bundle.model.basket)
            )

        batches = in_batches(np.arange(len(queries)), np.array(list(map(len, histories))), _BATCH_BYTES)
        return list(chain.from_iterable(on_all_cores(rank, batches)))


def has_ensemble(bundle: Bundle) -> bool:
    return _FORESTS in bundle.files


def fit_large_forests(training_set: TrainingSet, ensemble: EnsembleParams) -> list[GbdtScorer]:
    """Each from another seed, so on other subsamples of the rows and columns."""
    with step("Large forests", ensemble.forests * ensemble.trees.num_iterations) as advance:
        seeded = [ensemble.trees._replace(seed=seed) for seed in range(ensemble.forests)]
        return [fit_boosted(training_set, trees, partial(advance, 1)) for trees in seeded]


def fit_network(training_set: TrainingSet, ensemble: EnsembleParams) -> "NetworkScorer":
    from buyagain_training.models.ensemble.network import training

    return training.fit_network(training_set, ensemble.network_rows)
