"""The serving policy: from a model's ranking to the basket that a customer is shown.

The service, `export`, `evaluate`, live accuracy and the library all go through it, so what is scored is what is served.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES, BaselineRanking
from buyagain.engine.basket.choice import Choice, among, choose, choose_by_rule, choose_none
from buyagain.engine.basket.metrics import Prediction
from buyagain.engine.history import Orders, unpack
from buyagain.engine.kernel import Ints, Mask
from buyagain.engine.reorder.model import Ranking
from buyagain.engine.suggestions.ranker import NO_KEYS, Suggestions, old_and_new, whole_basket
from buyagain.inference.substitutes import Substitutes
from buyagain.schemas import BasketOptions

# Given the keys to leave out, it ranks the products that the customer has never bought.
Discover = Callable[[Ints], Suggestions]

_DEFAULT, _WITH_NONE = BasketOptions(), BasketOptions(none=True)


class ServedBasket(NamedTuple):
    choice: Choice
    replacements: dict[int, int]  # The key of a substitute, by that of the unavailable product in `choice`.
    rule: str | None  # The simple rule that chose, if one did.

    @property
    def keys(self) -> Ints:
        """The products that are shown."""
        if not self.replacements:
            return self.choice.keys
        return np.array([self.replacements.get(key, key) for key in self.choice.keys.tolist()], np.int32)


class Policy(NamedTuple):
    recommendable: Mask  # By product key.
    offered: Mask  # By product key: whether it is also available.
    substitutes: Substitutes | None = None
    rule: str | None = None  # This baseline chooses the default basket, since the model did not beat it.
    always_none: bool = False  # With None as an item, the model did not beat None alone.

    @classmethod
    def for_past_orders(cls, recommendable: Mask, rule: str | None = None, always_none: bool = False) -> "Policy":
        """Today's stock says nothing of the past, so every recommendable product counts as available."""
        return cls(recommendable, recommendable, None, rule, always_none)

    def without_rules(self) -> "Policy":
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
        """With `discover`, new products are ranked among the others."""
        if len(excluded):
            ranking = ranking.only(~among(ranking.keys, excluded))
        replacements: dict[int, int] = {}
        offered = self.offered.take(ranking.keys)
        if np.count_nonzero(offered) < len(offered):
            if options.substitutes and not options.none:
                replacements = self._replacements(ranking, history, at, excluded)
            # A replaced product stays in the ranking for its substitute, which gives up any place of its own.
            replaced = among(ranking.keys, np.array(list(replacements), np.int32))
            is_substitute = among(ranking.keys, np.array(list(replacements.values()), np.int32))
            ranking = ranking.only((offered | replaced) & ~is_substitute)
        if discover:
            new = discover(np.array([*excluded, *replacements.values()], np.int32))
            return ServedBasket(whole_basket(old_and_new(ranking, new), options.top, options.limit), replacements, None)
        choice, rule = self._choose(ranking, history, at, options)
        return ServedBasket(choice, replacements, rule)

    def prediction(self, ranking: Ranking, history: bytes, at: int) -> Prediction:
        """What would be served, in the form that is scored."""
        with_none = self.basket(ranking, history, at, _WITH_NONE).choice
        ranked = self.eligible(ranking.keys)
        return Prediction(self.basket(ranking, history, at).keys, with_none.keys, with_none.include_none, ranked)

    def eligible(self, keys: Ints) -> Ints:
        """Those that may be offered. Only these count in a score, in the basket and in the order alike."""
        return keys[self.offered[keys]]

    def baseline(self, name: str, past: Orders) -> BaselineRanking:
        """A simple rule's ranking. Postage or a bag takes no place in it, and does not count in an order's size."""
        kept = self.recommendable[past.products]
        if not kept.all():
            starts = np.append(0, np.cumsum(kept))[past.starts]
            has_lines = np.diff(starts) > 0
            lines = past.products[kept], past.quantities[kept], past.prices[kept]
            past = Orders(past.times[has_lines], past.offsets[has_lines], np.unique(starts), *lines)
        return BASELINES[name](past) if len(past.times) else BaselineRanking(NO_KEYS, 0)

    def _choose(self, ranking: Ranking, history: bytes, at: int, options: BasketOptions) -> tuple[Choice, str | None]:
        """Sizes the basket. Also gives the name of the rule that did, if one did."""
        if not options.top and options.none and self.always_none:
            return choose_none(ranking), ALWAYS_NONE
        if not options.top and not options.none and self.rule:
            baseline = self.baseline(self.rule, unpack(history, at))
            if baseline.size:
                return choose_by_rule(ranking, baseline.basket, options.limit), self.rule
        return choose(ranking, options.none, options.top, options.limit), None

    def _replacements(self, ranking: Ranking, history: bytes, at: int, excluded: Ints) -> dict[int, int]:
        """Finds substitutes for the unavailable products that would have been in the default basket."""
        recommendable = ranking.only(self.recommendable[ranking.keys])
        if self.substitutes is None or self.offered[recommendable.keys].all():
            return {}
        usual = self._choose(recommendable, history, at, _DEFAULT)[0].keys
        missing = usual[~self.offered[usual]]
        # A product that is likelier than a missing one keeps its own place.
        least_missing = ranking.probabilities[among(ranking.keys, missing)].min(initial=1)
        likelier = ranking.keys[ranking.probabilities > least_missing]
        taken = np.concatenate([usual, likelier, excluded])
        return self.substitutes.replacements(missing.tolist(), taken.tolist(), ranking.keys)
