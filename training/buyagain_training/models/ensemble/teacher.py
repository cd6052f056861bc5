"""The `best` preset's teacher: a stack of large forests and the network. It is too slow to serve, but it can export."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import lightgbm as lgb
import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.bundle.lightgbm_text import parse_bag
from buyagain.engine.kernel import Longs
from buyagain.engine.reorder.columns import NONE_NAMES
from buyagain.engine.reorder.model import Ranking
from buyagain.engine.trees.forest import Forest
from buyagain.errors import InputError
from buyagain.inference.predictor import PredictionRequest, Predictor
from buyagain_training.data.candidates import CandidateBatch, Query
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.ensemble.stacking import Bag, Blend, BoostedBlend, Stack, fit_boosted_blend, meta_rows
from buyagain_training.models.gbdt import GbdtScorer, fit_gbdt
from buyagain_training.models.none_model import fit_none, none_rows
from buyagain_training.presets import EnsembleParams
from buyagain_training.runtime.extras import require
from buyagain_training.runtime.parallel import in_batches, on_all_cores
from buyagain_training.runtime.progress import step

if TYPE_CHECKING:
    from buyagain_training.models.ensemble.network.scoring import NetworkScorer

NONE_SEEDS = 5
_BATCH_HISTORY_BYTES = 250_000
_FORESTS_FILE, _NETWORK_FILE = "ensemble.json", "ensemble-network.npz"


class _StoredForests(NamedTuple):
    """All of the ensemble but the network. The fields are its JSON file's keys, and forests are LightGBM's text."""

    large: list[str]
    weights: list[float]  # The blend's weights for the large forests and the network.
    intercept: float
    meta: str  # The forest that corrects the blend.
    none: list[str]


class Ensemble:
    def __init__(self, forests: _StoredForests, network: "NetworkScorer") -> None:
        self._forests, self._network = forests, network
        large_forests = Bag([GbdtScorer(text) for text in forests.large])
        meta_model = BoostedBlend(Blend(forests.weights, forests.intercept), lgb.Booster(model_str=forests.meta))
        self.scorer = Stack([large_forests, network], meta_model)
        self._none = parse_bag(forests.none, NONE_NAMES)

    @classmethod
    def fit(cls, training_set: TrainingSet, params: EnsembleParams) -> "Ensemble":
        large_forests = fit_large_forests(training_set, params)
        network = fit_network(training_set, params)
        with step("Stacking"):
            bases = Bag(large_forests), network
            meta_model = fit_boosted_blend(meta_rows(training_set, bases))
            # The meta-model has seen the validation orders, but it is far too small to remember them.
            none_blocks = training_set.map_validation_batches(partial(none_rows, Stack(bases, meta_model)))
            none_texts = fit_none(none_blocks, NONE_SEEDS)
        forests = _StoredForests(
            large=[forest.text for forest in large_forests],
            weights=meta_model.blend.weights,
            intercept=meta_model.blend.intercept,
            meta=meta_model.booster.model_to_string(),
            none=none_texts,
        )
        return cls(forests, network)

    @classmethod
    def load(cls, bundle: Bundle) -> "Ensemble":
        if not has_ensemble(bundle):
            raise InputError("the active model has no ensemble. Run `buyagain train --preset best`.")
        require("torch", "the ensemble")
        from buyagain_training.models.ensemble.network.scoring import NetworkScorer  # PyTorch is an extra.

        forests = _StoredForests(**json.loads(bundle.files[_FORESTS_FILE]))
        return cls(forests, NetworkScorer.load(bundle.files[_NETWORK_FILE]))

    def files(self) -> dict[str, bytes]:
        """Returns the files that a bundle keeps for `load`, by name."""
        return {_FORESTS_FILE: json.dumps(self._forests._asdict()).encode(), _NETWORK_FILE: self._network.save()}

    def rank(self, batch: CandidateBatch, basket: Forest) -> Iterator[Ranking]:
        """The ensemble has no basket forest of its own, so `basket` is the served model's."""
        return batch.rankings(batch.log_odds(self.scorer), self._none, basket)

    def answer(
        self, predictor: Predictor, requests: Sequence[PredictionRequest], histories: Sequence[bytes]
    ) -> list[Ranking]:
        """Returns a ranking for each request, for an export to use in place of the served model's."""
        queries = [
            Query(predictor.goods_in(history), *predictor.time_of(request, history), predictor.tables)
            for request, history in zip(requests, histories, strict=True)
        ]

        def rank_batch(indices: Longs) -> list[Ranking]:
            # Each request counts as a customer of its own.
            batch = CandidateBatch.of([queries[index] for index in indices], customers=indices)
            return list(self.rank(batch, predictor.bundle.model.basket))

        history_bytes = np.array([len(history) for history in histories])
        batches = in_batches(np.arange(len(queries)), history_bytes, _BATCH_HISTORY_BYTES)
        return list(chain.from_iterable(on_all_cores(rank_batch, batches)))


def has_ensemble(bundle: Bundle) -> bool:
    return _FORESTS_FILE in bundle.files


def fit_large_forests(training_set: TrainingSet, params: EnsembleParams) -> list[GbdtScorer]:
    """Each forest has its own seed, so it sees other subsamples of the rows and columns."""
    with step("Large forests", params.forest_count * params.forest_params.num_iterations) as advance:
        return [
            fit_gbdt(training_set, params.forest_params._replace(seed=seed), partial(advance, 1))
            for seed in range(params.forest_count)
        ]


def fit_network(training_set: TrainingSet, params: EnsembleParams) -> "NetworkScorer":
    from buyagain_training.models.ensemble.network import training  # PyTorch is an extra.

    return training.fit_network(training_set, params.network_rows)
