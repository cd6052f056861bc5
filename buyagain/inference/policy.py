"""The serving policy, which turns a model's ranking into the basket that a customer is shown.

The service, `export`, `evaluate`, live accuracy and the library all go through it, so what is scored is what is served.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES, BaselineRanking
from buyagain.engine.basket.choice import Choice, among, choose, choose_baseline, choose_none
from buyagain.engine.basket.metrics import Prediction
from buyagain.engine.history import Orders, unpack
from buyagain.engine.kernel import Ints, Mask
from buyagain.engine.reorder.model import Ranking
from buyagain.engine.suggestions.ranker import NO_KEYS, Suggestions, choose_with_new_products, merge_reorders_and_new
from buyagain.inference.substitutes import Substitutes
from buyagain.schemas import BasketOptions

# Given the keys to leave out, it ranks the products that the customer has never bought.
Discover = Callable[[Ints], Suggestions]

_DEFAULT = BasketOptions()
_WITH_NONE = BasketOptions(none=True)


class ServedBasket(NamedTuple):
    choice: Choice
    replacements: dict[int, int]  # Maps the key of an unavailable product in `choice` to its substitute's.
    rule: str | None  # The name of the baseline that chose the basket, or None if the model did.

    @property
    def keys(self) -> Ints:
        """The products that are shown, with substitutes in place of unavailable ones."""
        if not self.replacements:
            return self.choice.keys
        return np.array([self.replacements.get(key, key) for key in self.choice.keys.tolist()], np.int32)


class Policy(NamedTuple):
    recommendable: Mask  # By product key. It is false for postage, bags and the like.
    offered: Mask  # By product key, whether the product is recommendable, available and still selling.
    replaceable: Mask | None = None  # By product key, whether the shop has said that it is unavailable.
    substitutes: Substitutes | None = None
    rule: str | None = None  # This baseline chooses the default basket, since the model did not beat it.
    always_none: bool = False  # If true, the Kaggle basket is only None, since the model did not beat that.

    @classmethod
    def for_past_orders(cls, recommendable: Mask, rule: str | None = None, always_none: bool = False) -> "Policy":
        """Today's stock says nothing of the past, so every recommendable product counts as available."""
        return cls(recommendable, recommendable, None, None, rule, always_none)

    def without_baselines(self) -> "Policy":
        """Returns a policy in which the model always chooses the basket."""
        return self._replace(rule=None, always_none=False)

    def basket(
        self,
        ranking: Ranking,
        history: bytes,
        at: int,
        options: BasketOptions = _DEFAULT,
        excluded: Ints = NO_KEYS,
        discover: Discover | None = None,
    ) -> ServedBasket:
        """Chooses the basket from the products that may be shown. With `discover`, it can hold new products too."""
        if len(excluded):
            ranking = ranking.only(~among(ranking.keys, excluded))
        replacements: dict[int, int] = {}
        offered = self.offered.take(ranking.keys)
        if np.count_nonzero(offered) < len(offered):
            if options.substitutes and not options.none:
                replacements = self._replacements(ranking, history, at, excluded)
            # A replaced product stays in the ranking to hold its substitute's place. If the substitute is ranked too,
            # it is removed, so that it cannot appear twice.
            replaced = among(ranking.keys, np.array(list(replacements), np.int32))
            is_substitute = among(ranking.keys, np.array(list(replacements.values()), np.int32))
            ranking = ranking.only((offered | replaced) & ~is_substitute)
        if discover:
            new = discover(np.array([*excluded, *replacements.values()], np.int32))
            choice = choose_with_new_products(merge_reorders_and_new(ranking, new), options.top, options.limit)
            return ServedBasket(choice, replacements, None)
        choice, rule = self._choose(ranking, history, at, options)
        return ServedBasket(choice, replacements, rule)

    def prediction(self, ranking: Ranking, history: bytes, at: int) -> Prediction:
        """Returns what would be served, in the form that `score_order` takes."""
        default = self.basket(ranking, history, at)
        kaggle = self.basket(ranking, history, at, _WITH_NONE).choice
        return Prediction(default.keys, kaggle.keys, kaggle.include_none, ranking.keys[self.offered[ranking.keys]])

    def eligible(self, keys: Ints) -> Ints:
        """Keeps the recommendable products. Scoring counts only these in the real order."""
        return keys[self.recommendable[keys]]

    def baseline(self, name: str, past: Orders) -> BaselineRanking:
        """Runs a baseline on the recommendable products, so that postage is not ranked or counted in order sizes."""
        kept = self.recommendable[past.products]
        if not kept.all():
            past = _keep_lines(past, kept)
        return BASELINES[name](past) if len(past.times) else BaselineRanking(NO_KEYS, 0)

    def _choose(self, ranking: Ranking, history: bytes, at: int, options: BasketOptions) -> tuple[Choice, str | None]:
        """Returns the basket, and the name of the baseline that chose it, if one did."""
        if not options.top and options.none and self.always_none:
            return choose_none(ranking), ALWAYS_NONE
        if not options.top and not options.none and self.rule:
            baseline = self.baseline(self.rule, unpack(history, at))
            if baseline.size:
                return choose_baseline(ranking, baseline.basket, options.limit), self.rule
        return choose(ranking, options.none, options.top, options.limit), None

    def _replacements(self, ranking: Ranking, history: bytes, at: int, excluded: Ints) -> dict[int, int]:
        """Finds substitutes for the unavailable products that would have been in the default basket."""
        if self.substitutes is None or self.replaceable is None or not self.replaceable[ranking.keys].any():
            return {}
        with_full_stock = ranking.only(self.offered[ranking.keys] | self.replaceable[ranking.keys])
        full_stock_basket, _ = self._choose(with_full_stock, history, at, _DEFAULT)
        wanted = full_stock_basket.keys
        unavailable = wanted[~self.offered[wanted]]
        # A product that is likelier than an unavailable one keeps its own place, so it cannot be a substitute.
        lowest_probability = ranking.probabilities[among(ranking.keys, unavailable)].min(initial=1)
        likelier = ranking.keys[ranking.probabilities > lowest_probability]
        taken = np.concatenate([wanted, likelier, excluded])
        return self.substitutes.replacements(unavailable.tolist(), taken.tolist(), ranking.keys)


def _keep_lines(orders: Orders, kept: Mask) -> Orders:
    """Returns the orders with only the kept lines. An order that is left empty is dropped."""
    kept_before_line = np.append(0, np.cumsum(kept))
    starts = kept_before_line[orders.starts]
    has_lines = np.diff(starts) > 0
    return Orders(
        times=orders.times[has_lines],
        offsets=orders.offsets[has_lines],
        starts=np.unique(starts),
        products=orders.products[kept],
        quantities=orders.quantities[kept],
        prices=orders.prices[kept],
    )
