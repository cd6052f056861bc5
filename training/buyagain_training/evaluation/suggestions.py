"""Scores each kind of suggestion against a baseline, on the test orders."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from buyagain.chunks import in_chunks
from buyagain.engine.basket.choice import among
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Ints, Longs, Mask
from buyagain.engine.numbering import renumber
from buyagain.engine.reorder.model import Model, Ranking
from buyagain.engine.suggestions.candidates import Cart
from buyagain.engine.suggestions.item_graph import SAME_ORDER
from buyagain.engine.suggestions.ranker import NO_KEYS, merge_reorders_and_new
from buyagain.inference.policy import Policy
from buyagain.inference.substitutes import Substitutes
from buyagain_training.data.candidates import Query, query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.evaluation.aggregate import Sample, means_and_deltas
from buyagain_training.evaluation.calibration import Calibration, CalibrationReport
from buyagain_training.item_features.cooccurrence import Baskets, order_baskets, top_cooccurring
from buyagain_training.models.suggestions import SuggestionWindow, in_cart_order
from buyagain_training.runtime.parallel import on_all_cores
from buyagain_training.runtime.progress import step

_BLOCK_ORDERS = 500

TaskScores = dict[str, Any]
_BASELINE_BY_TASK = {
    "discover": "most popular not yet bought",
    "include_new": "reorders alone",
    "cart/next": "next-basket without the cart",
    "cart/next, anonymous": "rules by confidence",
    "cart/next, at checkout": "next-basket without the cart",
    "similar, to one dropped": "item2vec neighbours",
    "similar, to one kept": "item2vec neighbours",
}


class _Example(NamedTuple):
    """The products to find in one task, and the rankings of the model and the baseline."""

    task: str
    relevant: Ints
    model: Ints
    baseline: Ints


class _Recalls(NamedTuple):
    task: str
    customer: int
    model: float
    baseline: float


class SuggestionEvaluator:
    def __init__(
        self, dataset: Dataset, known: Mask, window: SuggestionWindow, model: Model, substitutes: Substitutes, k: int
    ) -> None:
        self._dataset, self._window, self._model, self._substitutes, self._k = dataset, window, model, substitutes, k
        self._policy = Policy.for_past_orders(dataset.catalogue.recommendable)
        # The baseline keeps more than k association rules for a product, since some lead to what is in the cart.
        rule_count = k + len(range(*SAME_ORDER))
        # They are counted by order, as association rules usually are.
        orders = Baskets.of_different_customers(order_baskets(dataset, known).matrix)
        self._rules = top_cooccurring(orders, rule_count, beyond_chance=False)
        self._popular = self._policy.eligible(np.argsort(-self._rules.supports, kind="stable").astype(np.int32))

    def scores(self) -> tuple[dict[str, TaskScores], CalibrationReport]:
        """Returns each task's Recall@k beside its baseline's, and the calibration of the discovery model."""
        recalls_by_task, calibration = defaultdict(list), Calibration()
        with step("Held-out suggestions", len(self._window.targets)) as advance:
            blocks = list(in_chunks(self._window.targets, _BLOCK_ORDERS))
            results = on_all_cores(self._score_block, blocks)
            for block, (block_recalls, block_calibration) in zip(blocks, results, strict=True):
                for recalls in block_recalls:
                    recalls_by_task[recalls.task].append(recalls)
                calibration.merge(block_calibration)
                advance(len(block))
        tasks = [task for task in _BASELINE_BY_TASK if task in recalls_by_task]
        return {task: _task_scores(task, recalls_by_task[task]) for task in tasks}, calibration.report()

    def _score_block(self, targets: Longs) -> tuple[list[_Recalls], Calibration]:
        random, calibration = np.random.default_rng(targets[0]), Calibration()
        recalls = []
        for order in targets.tolist():
            for example in self._examples(order, random, calibration):
                if len(example.relevant):
                    model = among(example.relevant, example.model[: self._k]).mean()
                    baseline = among(example.relevant, example.baseline[: self._k]).mean()
                    recalls.append(_Recalls(example.task, self._dataset.customers[order], model, baseline))
        return recalls, calibration

    def _examples(self, order: int, random: np.random.Generator, calibration: Calibration) -> Iterator[_Example]:
        """Yields an example for each task that the order suits, and adds its discoveries to `calibration`."""
        ranker = self._window.ranker
        query = query_for(self._dataset, order, ranker.tables)
        bought = self._policy.eligible(in_cart_order(self._dataset, order, self._window.has_cart_order, random))
        ranking = self._model.rank(*query)
        ranking = ranking.only(self._policy.offered[ranking.keys])

        discoveries = ranker.discover(query.history, query.at, query.offset, count=self._k)
        calibration.add(discoveries.probabilities, among(discoveries.keys, bought))
        popular_new = _without(self._popular[: self._k + len(ranking.keys)], ranking.keys)
        yield _Example("discover", _without(bought, ranking.keys), discoveries.keys, popular_new)
        yield _Example("include_new", bought, merge_reorders_and_new(ranking, discoveries).keys, ranking.keys)
        if len(bought) > 1:
            yield from self._cart_examples(query, ranking, bought, random)
        yield from self._similarity_examples(query, bought, random)

    def _cart_examples(
        self, query: Query, ranking: Ranking, bought: Ints, random: np.random.Generator
    ) -> Iterator[_Example]:
        ranker, k = self._window.ranker, self._k
        history, at, offset, tables = query

        in_cart, rest = np.split(bought, [len(bought) // 2])
        cart = Cart(in_cart, NO_KEYS, False)
        suggested = ranker.next_in_cart(history, at, offset, cart, ranking, k)
        yield _Example("cart/next", rest, suggested.keys, _without(ranking.keys, in_cart))

        anonymous_ranking = self._model.rank(b"", at, offset, tables)
        suggested = ranker.next_in_cart(b"", at, offset, cart, anonymous_ranking, k)
        yield _Example("cart/next, anonymous", rest, suggested.keys, self._by_confidence(in_cart))

        forgotten = random.integers(len(bought))
        in_cart = np.delete(bought, forgotten)
        suggested = ranker.next_in_cart(history, at, offset, Cart(in_cart, NO_KEYS, True), ranking, k)
        yield _Example("cart/next, at checkout", bought[[forgotten]], suggested.keys, _without(ranking.keys, in_cart))

    def _similarity_examples(self, query: Query, bought: Ints, random: np.random.Generator) -> Iterator[_Example]:
        """A true substitute arrives in place of a dropped product, and less often beside a kept one, the control."""
        past = unpack(query.history, query.at)
        previous = self._policy.eligible(past.products[past.starts[-2] :])
        was_kept = among(previous, bought)
        if was_kept.all() or not was_kept.any():
            return
        arrived = _without(bought, previous)
        for task, keys in (
            ("similar, to one dropped", previous[~was_kept]),
            ("similar, to one kept", previous[was_kept]),
        ):
            key = int(random.choice(keys))
            neighbours = np.array([row for row, _ in self._substitutes.neighbours.nearest(key, self._k)], np.int32)
            yield _Example(task, arrived, self._substitutes.most_similar(key, self._k)[0], neighbours)

    def _by_confidence(self, cart: Ints) -> Ints:
        """Ranks products by their most confident association rule from the cart, and then by popularity."""
        most_confident_first = np.argsort(-self._rules.confidences[cart].ravel(), kind="stable")
        by_rule = self._policy.eligible(self._rules.products[cart].ravel()[most_confident_first])
        _, distinct = renumber(np.concatenate([by_rule, self._popular[: self._k + len(cart)]]))
        return _without(distinct, cart)


def _task_scores(task: str, recalls: list[_Recalls]) -> TaskScores:
    customers = np.array([example.customer for example in recalls])
    model = {"recall": Sample(np.array([example.model for example in recalls]), customers)}
    baseline = {"recall": Sample(np.array([example.baseline for example in recalls]), customers)}
    return {
        "orders": len(recalls),
        **means_and_deltas(model, first=model, second=baseline),
        "baseline": _BASELINE_BY_TASK[task],
        "baseline_recall": baseline["recall"].mean(),
    }


def _without(keys: Ints, others: Ints) -> Ints:
    return keys[~among(keys, others)]
