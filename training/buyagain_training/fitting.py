"""Fits the forests that are served: the reorder forest, then the others with customers whom it has not seen."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from buyagain.bundle.contents import parse_model
from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.bundle.manifest import Split
from buyagain.engine.choice import among, choose
from buyagain.engine.forest import log_odds, probabilities
from buyagain.engine.kernel import Mask
from buyagain.engine.model import NO_CHANCES, Model
from buyagain.errors import BundleError
from buyagain_training.course import Course
from buyagain_training.learners.basket_model import fit_basket
from buyagain_training.learners.boosting import BoostedScorer, Trees, fit_boosted
from buyagain_training.learners.none_model import fit_none, none_rows
from buyagain_training.presets import Preset
from buyagain_training.progress import step
from buyagain_training.sheets import Sheet

_FEW_ROWS = 250_000
_TOLERANCE = 1e-5


class Forests(NamedTuple):
    texts: dict[str, str]  # LightGBM's, by name
    f1: float  # on the set-aside customers
    strangers: dict[int, Model]  # for each of those: a model that was fitted without them


class Fitter(Protocol):
    """Makes the rows of the reorder forest, and fits it."""

    def most_rows(self, preset: Preset) -> int: ...

    def with_rows(self, course: Course, split: Split) -> Course: ...

    def fit(self, course: Course, trees: Trees, each_tree: Callable[[], None]) -> BoostedScorer: ...


class Here:
    """The `Fitter` that needs no cluster."""

    def most_rows(self, preset: Preset) -> int:
        return preset.most_rows

    def with_rows(self, course: Course, split: Split) -> Course:
        return course.with_rows()

    def fit(self, course: Course, trees: Trees, each_tree: Callable[[], None]) -> BoostedScorer:
        return fit_boosted(course, trees, each_tree)


HERE = Here()


def fit_forests(course: Course, preset: Preset, fitter: Fitter) -> Forests:
    size = course.size + course.rows_elsewhere
    # One fold of a small shop says too little, so each is set aside in turn. A teacher has seen all but the first.
    turns = course.turns() if size < _FEW_ROWS and not preset.teachers else [course]
    refit = size < preset.refit_under
    with step("Reorder model", preset.trees.num_iterations * (len(turns) + refit)) as advance:
        fit = partial(fitter.fit, each_tree=partial(advance, 1))
        scorers = [fit(turn, preset.trees) for turn in turns]
        final = fit(course.whole(), _as_many_as(scorers, preset.trees)) if refit else scorers[0]
    _check_kernel(final, course)
    with step("None model"):
        pairs = list(zip(turns, scorers, strict=True))
        (none,) = fit_none(rows for turn, one in pairs for rows in turn.each_set_aside(partial(none_rows, one)))
    with step("Basket model"):
        tried = [_with_basket(turn, {"reorder": one.text, "none": none}) for turn, one in pairs]
        models = list(map(parse_model, tried))
        by_turn = (turn.each_set_aside(partial(_f1s, model)) for turn, model in zip(turns, models, strict=True))
        values = [pair for sheets in by_turn for sheet in sheets for pair in sheet]
        without, with_basket = np.array(values or [(0, 0)]).T
        texts, gains = {"reorder": final.text, "none": none}, with_basket - without
        if helps := gains.mean() > gains.std() / np.sqrt(len(gains)):
            texts = _with_basket(course.whole(), texts) if refit else tried[0]
    strangers = {
        customer: model
        for turn, model in zip(turns, models, strict=True)
        for part in turn.folds[0].parts
        for customer in course.sales.customers[part.cuts].tolist()
    }
    return Forests(texts, float((with_basket if helps else without).mean()), strangers)


def _with_basket(course: Course, texts: dict[str, str]) -> dict[str, str]:
    basket = fit_basket(course, texts["reorder"])
    return texts | {"basket": basket} if basket else texts


def _as_many_as(scorers: Sequence[BoostedScorer], trees: Trees) -> Trees:
    return trees._replace(num_iterations=round(np.mean([scorer.booster.num_trees() for scorer in scorers])))


def _check_kernel(scorer: BoostedScorer, course: Course) -> None:
    forest, sample = parse_forest(scorer.text, list(course.columns)), course.rows[0].x
    if not np.allclose(probabilities(forest, sample), scorer.booster.predict(sample), 0, _TOLERANCE):
        raise BundleError("the forest kernel does not agree with LightGBM on this machine")


def _f1s(model: Model, sheet: Sheet, bought: Mask) -> list[tuple[float, ...]]:
    """For each order with a reorder: without the basket forest, and with it."""
    rankings, values = sheet.rankings(log_odds(model.reorder, sheet.x), model.none, model.basket), []
    for ranking, truth in zip(rankings, sheet.reordered(bought), strict=True):
        if len(truth):
            baskets = choose(ranking._replace(merits=NO_CHANCES)).keys, choose(ranking).keys
            values.append(tuple(2 * int(among(one, truth).sum()) / (len(one) + len(truth)) for one in baskets))
    return values
