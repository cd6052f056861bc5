"""The `best` preset's teacher: large forests and the network, stacked. It is too slow to serve, but it can export."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import lightgbm as lgb
import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.engine.forest import Forest
from buyagain.engine.kernel import Longs
from buyagain.engine.model import Ranking
from buyagain.errors import InputError
from buyagain.predictor import Predictor, Question
from buyagain_training.batches import in_batches, on_all_cores
from buyagain_training.course import Course
from buyagain_training.extras import require
from buyagain_training.learners.boosting import BoostedScorer, fit_boosted
from buyagain_training.learners.none_model import bagged_none, fit_none, none_rows
from buyagain_training.learners.stacking import Bag, Blend, BoostedMeta, Stack, boosted_meta, next_level
from buyagain_training.presets import Teachers
from buyagain_training.progress import step
from buyagain_training.sheets import Moment, Sheet

if TYPE_CHECKING:
    from buyagain_training.network.scoring import NetworkScorer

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
        self.scorer = Stack([Bag(list(map(BoostedScorer, forests.large))), network], meta)
        self._none = bagged_none(forests.none)

    @classmethod
    def fit(cls, course: Course, teachers: Teachers) -> "Ensemble":
        forests, network = fit_large_forests(course, teachers), fit_network(course, teachers)
        with step("Stacking"):
            bases = Bag(forests), network
            meta = boosted_meta(next_level(course, bases))
            # The meta-model has seen these orders, but it is far too small to remember them.
            none = fit_none(course.each_set_aside(partial(none_rows, Stack(bases, meta))), NONE_SEEDS)
        texts, correction = [one.text for one in forests], meta.booster.model_to_string()
        return cls(_Forests(texts, meta.blend.weights, meta.blend.intercept, correction, none), network)

    @classmethod
    def load(cls, bundle: Bundle) -> "Ensemble":
        if not has_ensemble(bundle):
            raise InputError("the active model has no ensemble. Run `buyagain train --preset best`.")
        require("torch", "the ensemble")
        from buyagain_training.network.scoring import NetworkScorer

        forests = _Forests(**json.loads(bundle.file(_FORESTS).read_bytes()))
        return cls(forests, NetworkScorer.load(bundle.file(_NETWORK).read_bytes()))

    def files(self) -> dict[str, bytes]:
        return {_FORESTS: json.dumps(self._forests._asdict()).encode(), _NETWORK: self._network.save()}

    def rank(self, sheet: Sheet, basket: Forest) -> Iterator[Ranking]:
        """`basket` is the served model's."""
        return sheet.rankings(sheet.log_odds(self.scorer), self._none, basket)

    def answer(self, predictor: Predictor, questions: Sequence[Question], histories: Sequence[bytes]) -> list[Ranking]:
        moments = [
            Moment(history, *predictor.time_of(question, history), predictor.tables)
            for question, history in zip(questions, histories, strict=True)
        ]

        def rank(some: Longs) -> list[Ranking]:
            return list(self.rank(Sheet.of([moments[one] for one in some], some), predictor.bundle.model.basket))

        batches = in_batches(np.arange(len(moments)), np.array(list(map(len, histories))), _BATCH_BYTES)
        return list(chain.from_iterable(on_all_cores(rank, batches)))


def has_ensemble(bundle: Bundle) -> bool:
    return _FORESTS in bundle.manifest.checksums


def fit_large_forests(course: Course, teachers: Teachers) -> list[BoostedScorer]:
    """Each from another seed, so on other subsamples of the rows and columns."""
    with step("Large forests", teachers.forests * teachers.trees.num_iterations) as advance:
        seeded = [teachers.trees._replace(seed=seed) for seed in range(teachers.forests)]
        return [fit_boosted(course, trees, partial(advance, 1)) for trees in seeded]


def fit_network(course: Course, teachers: Teachers) -> "NetworkScorer":
    from buyagain_training.network import training

    return training.fit_network(course, teachers.network_rows)
