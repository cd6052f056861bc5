"""The methods that are compared."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from buyagain.engine.basket.baselines import BASELINES
from buyagain.engine.declarations import Group
from buyagain.engine.reorder.columns import REORDER_FEATURES, names_without
from buyagain_training.data.candidates import Scorer
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.evaluation.comparison.baselines import (
    WEEK_DAYS,
    YEAR_DAYS,
    Heuristic,
    HeuristicScorer,
    from_baseline,
    weighted_top_n,
)
from buyagain_training.evaluation.comparison.classifiers import CLASSIFIERS, ClassifierScorer
from buyagain_training.evaluation.comparison.similarity import SimilarityScorer
from buyagain_training.evaluation.comparison.sizing import Sizing
from buyagain_training.evaluation.comparison.stacking import (
    SingleOutput,
    fit_isotonic,
    fit_mlp,
    fit_out_of_fold_stack,
    fit_stack,
)
from buyagain_training.evaluation.comparison.tifu import TifuScorer
from buyagain_training.models.ensemble.factors import purchase_factors
from buyagain_training.models.ensemble.stacking import Bag, fit_boosted_blend
from buyagain_training.models.ensemble.teacher import fit_large_forests, fit_network
from buyagain_training.models.gbdt import GbdtParams, fit_gbdt
from buyagain_training.presets import BEST, LARGE_FOREST, EnsembleParams

REFERENCE = "LightGBM"
MAX_ROWS = 5_000_000
_REFERENCE_ROWS = 1_000_000  # The reference, the other classifiers and the feature ablations all get this many.
_REFERENCE_PARAMS = GbdtParams(150, 0.12)
_ALL_ROWS_PARAMS = GbdtParams(300, 0.1)
_ENSEMBLE_PARAMS = EnsembleParams(
    LARGE_FOREST._replace(num_iterations=200, learning_rate=0.08), forest_count=2, network_rows=80_000_000
)

# These are the families.
_RULES = "rules"
_LEARNERS = "learners"
_SIZING = "calibration and sizing"
_SECOND_PLACE = "2nd-place recipe"  # This and the next follow solutions to Kaggle's Instacart competition.
_THIRD_PLACE = "3rd-place recipe"
_ENSEMBLES = "ensembles"
_ABLATIONS = "feature groups"

# These are the methods that others build on, beside the reference.
_LARGE_FORESTS = "seed-bagged large forests"
_NETWORK = "network"
_STACK = "stack, LightGBM on hidden states"


class Method(NamedTuple):
    family: str
    fit: Callable[..., Scorer]  # It takes the training set, and then the fitted scorer of each of `bases`.
    bases: tuple[str, ...] = ()
    sizing: Sizing = Sizing.expected_f1
    library: str | None = None  # The method is skipped if this is not installed.


def _rule(heuristic: Heuristic, sizing: Sizing = Sizing.mean_size) -> Method:
    return Method(_RULES, lambda training_set: fit_stack(training_set, HeuristicScorer(heuristic)), sizing=sizing)


def _fit_tifu(training_set: TrainingSet) -> Scorer:
    return fit_stack(training_set, TifuScorer(training_set))


def _fit_reference(training_set: TrainingSet) -> Scorer:
    return fit_gbdt(training_set.sample(_REFERENCE_ROWS), _REFERENCE_PARAMS)


def _fit_classifier(training_set: TrainingSet, name: str) -> Scorer:
    scorer = ClassifierScorer(training_set.sample(_REFERENCE_ROWS), CLASSIFIERS[name])
    # An SVM's margins are not log-odds, so they are calibrated.
    return fit_stack(training_set, scorer) if name == "linear SVM" else scorer


def _reuse_base(_: TrainingSet, base: Scorer) -> Scorer:
    return base


def _fit_on_latest_orders(training_set: TrainingSet) -> Scorer:
    return fit_gbdt(training_set.map_rows(lambda rows: rows.only(rows.in_latest_order)), _ALL_ROWS_PARAMS)


def _fit_large_forests(training_set: TrainingSet) -> Scorer:
    return Bag(fit_large_forests(training_set, _ENSEMBLE_PARAMS))


def _fit_skip_gram(training_set: TrainingSet) -> Scorer:
    return fit_stack(training_set, SimilarityScorer(training_set.earliest_tables.vectors))


def _fit_matrix_factors(training_set: TrainingSet) -> Scorer:
    return fit_stack(training_set, SimilarityScorer(purchase_factors(training_set.dataset, training_set.known)))


def _fit_out_of_fold(training_set: TrainingSet) -> Scorer:
    learners: list[Callable[[TrainingSet], Scorer]] = [partial(_fit_classifier, name="MLP"), _fit_reference]
    return fit_out_of_fold_stack(training_set.sample(_REFERENCE_ROWS), learners, fold_count=3)


def _fit_student(training_set: TrainingSet, teacher: Scorer) -> Scorer:
    params = _ALL_ROWS_PARAMS._replace(learning_rate=BEST.reorder_params.learning_rate)
    return fit_gbdt(training_set.with_rows(teacher), params)


def _fit_without_group(training_set: TrainingSet, group: Group) -> Scorer:
    return _fit_reference(_with_columns(training_set.sample(_REFERENCE_ROWS), names_without(group)))


def _with_columns(training_set: TrainingSet, columns: list[str]) -> TrainingSet:
    numbers = [training_set.columns.index(name) for name in columns]
    narrowed = training_set.map_rows(lambda rows: rows._replace(x=rows.x.take(numbers, 1)))
    return replace(narrowed, columns=columns)


_REORDER_GROUPS = [group for group in Group if any(feature.group is group for feature in REORDER_FEATURES)]
_STACK_BASES = (_LARGE_FORESTS, _NETWORK)

METHODS = {
    "last order": _rule(from_baseline(BASELINES["last order"]), Sizing.last_size),
    "personal top-N": _rule(from_baseline(BASELINES["personal top-N"])),
    "top-N by recency": _rule(weighted_top_n(None)),
    "top-N by recency and time of week": _rule(weighted_top_n(WEEK_DAYS)),
    "top-N by recency and time of year": _rule(weighted_top_n(YEAR_DAYS)),
    "TIFU-KNN": Method(_RULES, _fit_tifu, sizing=Sizing.mean_size),
    REFERENCE: Method(_LEARNERS, _fit_reference),
    **{
        name: Method(_LEARNERS, partial(_fit_classifier, name=name), library=classifier.library)
        for name, classifier in CLASSIFIERS.items()
    },
    "calibrated by Platt's method": Method(_SIZING, fit_stack, (REFERENCE,)),
    "calibrated by isotonic regression": Method(_SIZING, partial(fit_stack, fit_meta_model=fit_isotonic), (REFERENCE,)),
    "a fixed threshold": Method(_SIZING, _reuse_base, (REFERENCE,), Sizing.threshold),
    "no None model": Method(_SIZING, _reuse_base, (REFERENCE,), Sizing.no_none_model),
    "with the basket forest": Method(_SIZING, _reuse_base, (REFERENCE,), Sizing.basket_model),
    "latest orders only": Method(_SECOND_PLACE, _fit_on_latest_orders),
    "earlier orders too": Method(_SECOND_PLACE, partial(fit_gbdt, params=_ALL_ROWS_PARAMS)),
    _LARGE_FORESTS: Method(_SECOND_PLACE, _fit_large_forests, sizing=Sizing.bagged_none),
    "skip-gram alone": Method(_THIRD_PLACE, _fit_skip_gram),
    "matrix factors alone": Method(_THIRD_PLACE, _fit_matrix_factors),
    _NETWORK: Method(_THIRD_PLACE, partial(fit_network, params=_ENSEMBLE_PARAMS), library="torch"),
    "its Bernoulli mixture": Method(_THIRD_PLACE, lambda _, network: SingleOutput(network, "mixture"), (_NETWORK,)),
    "out-of-fold stack of MLP and LightGBM": Method(_ENSEMBLES, _fit_out_of_fold),
    "blend of large forests and network": Method(_ENSEMBLES, fit_stack, _STACK_BASES, Sizing.bagged_none),
    _STACK: Method(_ENSEMBLES, partial(fit_stack, fit_meta_model=fit_boosted_blend), _STACK_BASES, Sizing.bagged_none),
    "stack, feed-forward on hidden states": Method(
        _ENSEMBLES, partial(fit_stack, fit_meta_model=fit_mlp), _STACK_BASES, Sizing.bagged_none
    ),
    "student of the LightGBM stack": Method(_ENSEMBLES, _fit_student, (_STACK,)),
    **{f"without {group}": Method(_ABLATIONS, partial(_fit_without_group, group=group)) for group in _REORDER_GROUPS},
}
