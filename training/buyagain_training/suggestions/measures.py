"""Scores the suggestions beside simple ways of making them, on held-out orders."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from buyagain.chunks import in_chunks
from buyagain.engine.candidates import Cart
from buyagain.engine.choice import among
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain.engine.market import ALONGSIDE
from buyagain.engine.model import Model
from buyagain.engine.numbering import renumber
from buyagain.engine.suggestions import NO_KEYS, old_and_new
from buyagain.substitutes import Substitutes
from buyagain_training.batches import on_all_cores
from buyagain_training.calibration import Calibration, CalibrationReport
from buyagain_training.progress import step
from buyagain_training.sales import Sales
from buyagain_training.sheets import moment_of
from buyagain_training.suggestions.fitting import Stage, as_added
from buyagain_training.suggestions.partners import order_matrix, partners_in
from buyagain_training.tally import paired

_BLOCK = 500  # orders

Measured = dict[str, Any]
BASELINES = {
    "discover": "most popular not yet bought",
    "include_new": "reorders alone",
    "cart/next": "next-basket without the cart",
    "cart/next, anonymous": "rules by confidence",
    "cart/next, at checkout": "next-basket without the cart",
    "similar, to one dropped": "item2vec neighbours",
    "similar, to one kept": "item2vec neighbours",
}


class Trial(NamedTuple):
    task: str
    truth: Ints
    ours: Ints
    baseline: Ints


class Examiner:
    def __init__(self, sales: Sales, known: Mask, stage: Stage, model: Model, substitutes: Substitutes, k: int) -> None:
        self._sales, self._stage, self._model, self._substitutes, self._k = sales, stage, model, substitutes, k
        orders = order_matrix(sales, known)
        self._rules = partners_in(orders, k + len(range(*ALONGSIDE)), beyond_chance=False)
        self._popular = np.argsort(-self._rules.shares, kind="stable").astype(np.int32)

    def scores(self) -> tuple[dict[str, Measured], CalibrationReport]:
        """By task: Recall@k of ours and of the baseline. Also the calibration of the new products' chances."""
        cuts, recalls, overall = self._stage.cuts, defaultdict(list), Calibration()
        with step("Held-out suggestions", len(cuts)) as advance:
            blocks = list(in_chunks(cuts, _BLOCK))
            for block, (results, calibration) in zip(blocks, on_all_cores(self._block, blocks), strict=True):
                for task, *pair in results:
                    recalls[task].append(pair)
                overall.merge(calibration)
                advance(len(block))
        scores: dict[str, Measured] = {}
        for task in filter(recalls.__contains__, BASELINES):
            ours, theirs = ({"recall": values} for values in np.array(recalls[task], np.float64).T)
            baseline: Measured = {"baseline": BASELINES[task], "baseline_recall": float(theirs["recall"].mean())}
            scores[task] = {"orders": len(recalls[task]), **paired(ours, ours, theirs), **baseline}
        return scores, overall.report()

    def _block(self, cuts: Longs) -> tuple[list[tuple[str, float, float]], Calibration]:
        random, calibration, k = np.random.default_rng(cuts[0]), Calibration(), self._k
        trials = (one for order in cuts.tolist() for one in self._trials(order, random, calibration) if len(one.truth))
        return [
            (task, among(truth, a[:k]).mean(), among(truth, b[:k]).mean()) for task, truth, a, b in trials
        ], calibration

    def _trials(self, order: int, random: np.random.Generator, calibration: Calibration) -> Iterator[Trial]:
        sales, (_, adviser, cart_order), k = self._sales, self._stage, self._k
        history, at, offset, tables = moment_of(sales, order, adviser.tables)
        bought, ranking = as_added(sales, order, cart_order, random), self._model.rank(history, at, offset, tables)
        found, popular = adviser.discover(history, at, offset, count=k), self._popular[: k + len(ranking.keys)]
        calibration.add(found.chances, among(found.keys, bought))
        yield Trial("discover", _without(bought, ranking.keys), found.keys, _without(popular, ranking.keys))
        yield Trial("include_new", bought, old_and_new(ranking, found).keys, ranking.keys)
        if len(bought) > 1:
            shown, rest = np.split(bought, [len(bought) // 2])
            cart, nobody = Cart(shown, NO_KEYS, False), self._model.rank(b"", at, offset, tables)
            ours = adviser.next_in_cart(history, at, offset, cart, ranking, k)
            yield Trial("cart/next", rest, ours.keys, _without(ranking.keys, shown))
            ours = adviser.next_in_cart(b"", at, offset, cart, nobody, k)
            yield Trial("cart/next, anonymous", rest, ours.keys, self._by_confidence(shown))
            shown = np.delete(bought, forgotten := random.integers(len(bought)))
            ours = adviser.next_in_cart(history, at, offset, Cart(shown, NO_KEYS, True), ranking, k)
            yield Trial("cart/next, at checkout", bought[[forgotten]], ours.keys, _without(ranking.keys, shown))
        past = unpack(history, at)
        last = past.products[past.starts[-2] :]
        arrived, stayed = _without(bought, last), among(last, bought)
        if stayed.any() and not stayed.all():  # a substitute arrives in place of a product, and less often beside it
            for task, keys in (("similar, to one dropped", last[~stayed]), ("similar, to one kept", last[stayed])):
                key = int(random.choice(keys))
                nearest = np.array([row for row, _ in self._substitutes.neighbours.nearest(key, k)], np.int32)
                yield Trial(task, arrived, self._substitutes.most_alike(key, k)[0], nearest)

    def _by_confidence(self, cart: Ints) -> Ints:
        """Each product by its most confident rule from the cart; then the most popular."""
        by_rule = self._rules.products[cart].ravel()[np.argsort(-self._rules.confidences[cart].ravel(), kind="stable")]
        return _without(renumber(np.concatenate([by_rule[by_rule > 0], self._popular[: self._k + len(cart)]]))[1], cart)


def _without(keys: Ints, others: Ints) -> Ints:
    return keys[~among(keys, others)]
