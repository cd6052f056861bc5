"""Scores the suggestions beside simple ways of making them, on held-out orders."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from buyagain.chunks import in_chunks
from buyagain.engine.basket.choice import among
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.model import Model
from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.item_graph import ALONGSIDE
from buyagain.engine.suggestions.ranker import NO_KEYS, old_and_new
from buyagain.inference.policy import Policy
from buyagain.inference.substitutes import Substitutes
from buyagain_training.data.candidates import query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.evaluation.aggregate import Sample, paired
from buyagain_training.evaluation.calibration import Calibration, CalibrationReport
from buyagain_training.item_features.cooccurrence import order_matrix, partners_in
from buyagain_training.models.suggestions import SuggestionWindow, as_added
from buyagain_training.runtime.parallel import on_all_cores
from buyagain_training.runtime.progress import step

_BLOCK = 500  # orders

TaskScores = dict[str, Any]
_BASELINE_NAMES = {
    "discover": "most popular not yet bought",
    "include_new": "reorders alone",
    "cart/next": "next-basket without the cart",
    "cart/next, anonymous": "rules by confidence",
    "cart/next, at checkout": "next-basket without the cart",
    "similar, to one dropped": "item2vec neighbours",
    "similar, to one kept": "item2vec neighbours",
}


class Example(NamedTuple):
    task: str
    truth: Ints
    ours: Ints
    baseline: Ints


class SuggestionEvaluator:
    def __init__(
        self, dataset: Dataset, known: Mask, window: SuggestionWindow, model: Model, substitutes: Substitutes, k: int
    ) -> None:
        self._dataset, self._window, self._model, self._substitutes, self._k = dataset, window, model, substitutes, k
        orders = order_matrix(dataset, known)
        self._rules = partners_in(orders, k + len(range(*ALONGSIDE)), beyond_chance=False)
        self._policy = Policy.for_past_orders(dataset.catalogue.recommendable)
        self._popular = self._policy.eligible(np.argsort(-self._rules.shares, kind="stable").astype(np.int32))

    def scores(self) -> tuple[dict[str, TaskScores], CalibrationReport]:
        """By task: Recall@k of ours and of the baseline. Also the calibration of the new products' chances."""
        targets, recalls, overall = self._window.targets, defaultdict(list), Calibration()
        with step("Held-out suggestions", len(targets)) as advance:
            blocks = list(in_chunks(targets, _BLOCK))
            for block, (results, calibration) in zip(blocks, on_all_cores(self._block, blocks), strict=True):
                for task, *pair in results:
                    recalls[task].append(pair)
                overall.merge(calibration)
                advance(len(block))
        scores: dict[str, TaskScores] = {}
        for task in filter(recalls.__contains__, _BASELINE_NAMES):
            customers, *columns = map(np.array, zip(*recalls[task], strict=True))
            ours, theirs = ({"recall": Sample(values, customers)} for values in columns)
            baseline: TaskScores = {
                "baseline": _BASELINE_NAMES[task],
                "baseline_recall": theirs["recall"].mean(),
            }
            scores[task] = {"orders": len(recalls[task]), **paired(ours, ours, theirs), **baseline}
        return scores, overall.report()

    def _block(self, targets: Longs) -> tuple[list[tuple[str, int, float, float]], Calibration]:
        """For each example: its task, its customer, our recall and the baseline's."""
        random, calibration, k = np.random.default_rng(targets[0]), Calibration(), self._k
        results = []
        for order in targets.tolist():
            for task, truth, ours, theirs in self._trials(order, random, calibration):
                if len(truth):
                    recalls = among(truth, ours[:k]).mean(), among(truth, theirs[:k]).mean()
                    results.append((task, self._dataset.customers[order], *recalls))
        return results, calibration

    def _trials(self, order: int, random: np.random.Generator, calibration: Calibration) -> Iterator[Example]:
        dataset, (_, ranker, cart_order), k = self._dataset, self._window, self._k
        history, at, offset, tables = query_for(dataset, order, ranker.tables)
        bought = self._policy.eligible(as_added(dataset, order, cart_order, random))
        ranking = self._model.rank(history, at, offset, tables)
        ranking = ranking.only(self._policy.offered[ranking.keys])
        found, popular = ranker.discover(history, at, offset, count=k), self._popular[: k + len(ranking.keys)]
        calibration.add(found.probabilities, among(found.keys, bought))
        yield Example("discover", _without(bought, ranking.keys), found.keys, _without(popular, ranking.keys))
        yield Example("include_new", bought, old_and_new(ranking, found).keys, ranking.keys)
        if len(bought) > 1:
            shown, rest = np.split(bought, [len(bought) // 2])
            cart, nobody = Cart(shown, NO_KEYS, False), self._model.rank(b"", at, offset, tables)
            ours = ranker.next_in_cart(history, at, offset, cart, ranking, k)
            yield Example("cart/next", rest, ours.keys, _without(ranking.keys, shown))
            ours = ranker.next_in_cart(b"", at, offset, cart, nobody, k)
            yield Example("cart/next, anonymous", rest, ours.keys, self._by_confidence(shown))
            shown = np.delete(bought, forgotten := random.integers(len(bought)))
            ours = ranker.next_in_cart(history, at, offset, Cart(shown, NO_KEYS, True), ranking, k)
            yield Example("cart/next, at checkout", bought[[forgotten]], ours.keys, _without(ranking.keys, shown))
        past = unpack(history, at)
        last = self._policy.eligible(past.products[past.starts[-2] :])
        arrived, stayed = _without(bought, last), among(last, bought)
        if stayed.any() and not stayed.all():  # a substitute arrives in place of a product, and less often beside it
            for task, keys in (("similar, to one dropped", last[~stayed]), ("similar, to one kept", last[stayed])):
                key = int(random.choice(keys))
                nearest = np.array([row for row, _ in self._substitutes.neighbours.nearest(key, k)], np.int32)
                yield Example(task, arrived, self._substitutes.most_similar(key, k)[0], nearest)

    def _by_confidence(self, cart: Ints) -> Ints:
        """Each product by its most confident rule from the cart; then the most popular."""
        by_rule = self._rules.products[cart].ravel()[np.argsort(-self._rules.confidences[cart].ravel(), kind="stable")]
        return _without(
            renumber(np.concatenate([self._policy.eligible(by_rule), self._popular[: self._k + len(cart)]]))[1], cart
        )


def _without(keys: Ints, others: Ints) -> Ints:
    return keys[~among(keys, others)]
