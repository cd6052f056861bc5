"""Turns a method's scores into baskets. Whatever that takes is fitted on the set-aside customers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.engine.accuracy import Guess, served_guess
from buyagain.engine.columns import REORDER_NAMES, Feature
from buyagain.engine.forest import NO_TREES, sigmoid
from buyagain.engine.kernel import Doubles, Floats, Mask
from buyagain.engine.model import Ranking
from buyagain_training.comparison.methods import Sizing
from buyagain_training.course import Course
from buyagain_training.ensemble import NONE_SEEDS
from buyagain_training.learners.basket_model import fit_basket
from buyagain_training.learners.boosting import BoostedScorer
from buyagain_training.learners.none_model import NoneRows, bagged_none, fit_none
from buyagain_training.sheets import Scorer, Sheet
from buyagain_training.tally import THRESHOLDS, f1_by_threshold

_SIZES = {Sizing.last_size: Feature.last_size, Sizing.mean_size: Feature.mean_size}

Guesser = Callable[[Sheet], Iterator[Guess]]


class Fit(NamedTuple):
    scorer: Scorer
    sizing: Sizing
    seconds: float


def guesser(course: Course, fit: Fit, none_rows: list[NoneRows]) -> Guesser:
    scorer, sizing, _ = fit
    none = bagged_none(fit_none(none_rows, NONE_SEEDS if sizing is Sizing.bagged_none else 1))
    basket = NO_TREES
    if sizing is Sizing.basket_model and isinstance(scorer, BoostedScorer):
        basket = parse_forest(text, REORDER_NAMES) if (text := fit_basket(course, scorer.text)) else NO_TREES
    threshold = _best_threshold(course, scorer) if sizing is Sizing.threshold else None

    def guess(ranking: Ranking, first_row: Floats) -> Guess:
        keys, chances = ranking.keys, ranking.chances
        if sizing in _SIZES:
            chosen = keys[: round(first_row[_SIZES[sizing]])]
            return Guess(chosen, chosen, False, keys)
        if threshold:
            size = int((chances > threshold).sum())
            return Guess(keys[: max(size, 1)], keys[:size], size == 0 or ranking.none_chance > threshold, keys)
        if sizing is Sizing.independent:
            ranking = ranking._replace(none_chance=float(np.prod(1 - chances)))
        return served_guess(ranking, None, False)

    def guesses(sheet: Sheet) -> Iterator[Guess]:
        return map(guess, sheet.rankings(sheet.log_odds(scorer), none, basket), sheet.x[sheet.bounds[:-1]])

    return guesses


def _best_threshold(course: Course, scorer: Scorer) -> float:
    def f1_sums(sheet: Sheet, bought: Mask) -> Doubles:
        chances = sigmoid(sheet.log_odds(scorer))
        return np.asarray(sum(f1_by_threshold(chances[span], bought[span]) for span in sheet.spans()))

    return float(THRESHOLDS[np.sum(list(course.each_set_aside(f1_sums)), axis=0).argmax()])
