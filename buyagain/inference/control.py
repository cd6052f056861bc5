"""What an experiment's control group is shown in place of the model's products."""

import numpy as np

from buyagain.engine.basket.choice import among, choose
from buyagain.engine.history import unpack
from buyagain.engine.kernel import Ints
from buyagain.engine.reorder.features import UnknownProductError
from buyagain.engine.reorder.model import NO_PROBABILITIES, Ranking
from buyagain.engine.suggestions.ranker import NO_KEYS
from buyagain.inference.policy import Policy, ServedBasket
from buyagain.schemas import BasketOptions, Control

_RULE = "personal top-N"
_NOTHING = Ranking(NO_KEYS, NO_PROBABILITIES, 1.0)


def control_ranking(
    control: Control, policy: Policy, history: bytes, at: int, excluded: Ints = NO_KEYS
) -> tuple[Ranking, int]:
    """Returns the products to show, most bought first, and the size of the customer's usual order.

    No model has a part in it: a product's probability is the share of the customer's orders that held it.
    """
    if control == "nothing":
        return _NOTHING, 0
    past = unpack(history, at)
    if not len(past.products):
        return _NOTHING, 0
    if past.products.max() >= len(policy.offered):
        raise UnknownProductError
    keys, usual_size = policy.baseline(_RULE, past)
    keys = keys[policy.offered[keys] & ~among(keys, excluded)]
    shares = np.bincount(past.products)[keys] / len(past.times)
    return Ranking(keys, shares, float(np.prod(1 - shares))), usual_size


def control_basket(ranking: Ranking, usual_size: int, options: BasketOptions) -> ServedBasket:
    choice = choose(ranking, options.none, options.top or max(usual_size, 1), options.limit)
    return ServedBasket(choice, {}, _RULE if len(choice.keys) else None)
