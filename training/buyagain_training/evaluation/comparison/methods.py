"""The methods that are compared."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from buyagain.engine.basket.baselines import BASELINES
from buyagain.engine.declarations import Group
from buyagain.engine.reorder.columns import REORDER_FEATURES, names_without
from buyagain_training.data.candidates import Scorer
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.evaluation.comparison.baselines import (
    WEEK,
    YEAR,
    Heuristic,
    RuleScorer,
    served_rule,
    weighted_top_n,
)
from buyagain_training.evaluation.comparison.classifiers import CLASSIFIERS, ClassifierScorer
from buyagain_training.evaluation.comparison.similarity import SimilarityScorer
from buyagain_training.evaluation.comparison.tifu import TifuScorer
from buyagain_training.models.ensemble import stacking, teacher
from buyagain_training.models.ensemble.factors import purchase_factors
from buyagain_training.models.ensemble.stacking import Bag, stack
from buyagain_training.models.gbdt import GbdtParams, fit_boosted
from buyagain_training.presets import BEST, EnsembleParams

REFERENCE = "LightGBM"
MAX_ROWS = 5_000_000
_SAMPLE = 1_000_000  # the rows of the reference and of all that it is directly compared with
_TREES, _MORE_TREES = GbdtParams(150, 0.12), GbdtParams(300, 0.1)
_TEACHERS = EnsembleParams(BEST.ensemble.trees._replace(num_iterations=200, learning_rate=0.08), 2, 80_000_000)  # type: ignore[union-attr]


class Sizing(Enum):
    """How a basket is cut from the ranking."""

    best_f1 = auto()  # with a None model
    bagged_none = auto()  # the same, with several
    independent = auto()  # the same, with none
    basket_model = auto()  # the same, with the basket forest too
    threshold = auto()
    last_size = auto()
    mean_size = auto()


class Method(NamedTuple):
    family: str
    learn: Callable[..., Scorer]  # takes the course, then the scorers of `bases`
    bases: tuple[str, ...] = ()
    sizing: Sizing = Sizing.best_f1
    library: str | None = None


def _reference(training_set: TrainingSet) -> Scorer:
    return fit_boosted(training_set.sample(_SAMPLE), _TREES)


def _rule(scores: Heuristic, sizing: Sizing = Sizing.mean_size) -> Method:
    return Method("rules", lambda training_set: stack(training_set, RuleScorer(scores)), sizing=sizing)


def _classifier(training_set: TrainingSet, name: str) -> Scorer:
    scorer = ClassifierScorer(training_set.sample(_SAMPLE), CLASSIFIERS[name])
    return stack(training_set, scorer) if name == "linear SVM" else scorer  # margins are no probabilities


def _without(training_set: TrainingSet, group: Group) -> Scorer:
    return _reference(training_set.sample(_SAMPLE).with_columns(names_without(group)))


def _same(_: TrainingSet, scorer: Scorer) -> Scorer:
    return scorer


def _last_orders(training_set: TrainingSet) -> Scorer:
    return fit_boosted(training_set.changed(lambda rows: rows.only(rows.latest)), _MORE_TREES)


def _out_of_fold(training_set: TrainingSet) -> Scorer:
    return stacking.stack_out_of_fold(training_set.sample(_SAMPLE), [partial(_classifier, name="MLP"), _reference], 3)


def _student(training_set: TrainingSet, teacher: Scorer) -> Scorer:
    return fit_boosted(training_set.with_rows(teacher), _MORE_TREES._replace(learning_rate=BEST.trees.learning_rate))


_SECOND, _THIRD, _JOINED, _BASKETS = "2nd-place recipe", "3rd-place recipe", "ensembles", "calibration and sizing"
_LARGE, _NETWORK, _STACK = "seed-bagged large forests", "network", "stack, LightGBM on hidden states"
_GROUPS = [group for group in Group if any(one.group is group for one in REORDER_FEATURES)]

METHODS = {
    "last order": _rule(served_rule(BASELINES["last order"]), Sizing.last_size),
    "personal top-N": _rule(served_rule(BASELINES["personal top-N"])),
    "top-N by recency": _rule(weighted_top_n(None)),
    "top-N by recency and time of week": _rule(weighted_top_n(WEEK)),
    "top-N by recency and time of year": _rule(weighted_top_n(YEAR)),
    "TIFU-KNN": Method(
        "rules", lambda training_set: stack(training_set, TifuScorer(training_set)), sizing=Sizing.mean_size
    ),
    REFERENCE: Method("learners", _reference),
    **{
        name: Method("learners", partial(_classifier, name=name), library=one.library)
        for name, one in CLASSIFIERS.items()
    },
    "calibrated by Platt's method": Method(_BASKETS, stack, (REFERENCE,)),
    "calibrated by isotonic regression": Method(_BASKETS, partial(stack, meta=stacking.isotonic), (REFERENCE,)),
    "a fixed threshold": Method(_BASKETS, _same, (REFERENCE,), Sizing.threshold),
    "no None model": Method(_BASKETS, _same, (REFERENCE,), Sizing.independent),
    "with the basket forest": Method(_BASKETS, _same, (REFERENCE,), Sizing.basket_model),
    "latest orders only": Method(_SECOND, _last_orders),
    "earlier orders too": Method(_SECOND, partial(fit_boosted, trees=_MORE_TREES)),
    _LARGE: Method(
        _SECOND, lambda training_set: Bag(teacher.fit_large_forests(training_set, _TEACHERS)), sizing=Sizing.bagged_none
    ),
    "skip-gram alone": Method(
        _THIRD, lambda training_set: stack(training_set, SimilarityScorer(training_set.earliest_tables.vectors))
    ),
    "matrix factors alone": Method(
        _THIRD,
        lambda training_set: stack(
            training_set, SimilarityScorer(purchase_factors(training_set.dataset, training_set.known))
        ),
    ),
    _NETWORK: Method(_THIRD, partial(teacher.fit_network, ensemble=_TEACHERS), library="torch"),
    "its Bernoulli mixture": Method(_THIRD, lambda _, network: stacking.Output(network, "mixture"), (_NETWORK,)),
    "out-of-fold stack of MLP and LightGBM": Method(_JOINED, _out_of_fold),
    "blend of large forests and network": Method(_JOINED, stack, (_LARGE, _NETWORK), Sizing.bagged_none),
    _STACK: Method(_JOINED, partial(stack, meta=stacking.boosted_meta), (_LARGE, _NETWORK), Sizing.bagged_none),
    "stack, feed-forward on hidden states": Method(
        _JOINED, partial(stack, meta=stacking.feed_forward_meta), (_LARGE, _NETWORK), Sizing.bagged_none
    ),
    "student of the LightGBM stack": Method(_JOINED, _student, (_STACK,)),
    **{f"without {group}": Method("feature groups", partial(_without, group=group)) for group in _GROUPS},
}
