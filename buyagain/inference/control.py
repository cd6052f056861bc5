"""What an experiment's control group is shown in place of the model's products."""

import numpy as np

from buyagain.engine.basket.choice import choose
from buyagain.engine.history import unpack_words
from buyagain.engine.kernel import Doubles, Ints, Mask, kernel
from buyagain.engine.numbering import argsort_descending, renumber
from buyagain.engine.reorder.features import UnknownProductError
from buyagain.engine.reorder.model import NO_PROBABILITIES, Ranking
from buyagain.engine.suggestions.ranker import NO_KEYS
from buyagain.inference.policy import Policy, ServedBasket
from buyagain.schemas import BasketOptions, Control

_RULE = "personal top-N"


def control_ranking(
    control: Control, policy: Policy, history: bytes, at: int, excluded: Ints = NO_KEYS
) -> tuple[Ranking, int]:
    """Returns the products to show, most bought first, and the size of the customer's mean order.

    No model has a part in it: a product's probability is the share of the customer's orders that held it.
    """
    if control == "nothing":
        return Ranking(NO_KEYS, NO_PROBABILITIES, 1.0), 0
    words = np.frombuffer(history, np.int32)
    keys, shares, none_probability, mean_size = _most_bought(words, at, policy.offered, excluded)
    return Ranking(keys, shares, none_probability), round(mean_size)


def control_basket(ranking: Ranking, usual_size: int, options: BasketOptions) -> ServedBasket:
    choice = choose(ranking, options.none, options.top or max(usual_size, 1), options.limit)
    return ServedBasket(choice, {}, _RULE if len(choice.keys) else None)


@kernel
def _most_bought(words: Ints, at: int, offered: Mask, excluded: Ints) -> tuple[Ints, Doubles, float, float]:
    """Ranks as the baseline `personal_top_n` does. That one is in NumPy, and takes longer than a small model."""
    past = unpack_words(words, at)
    order_count = len(past.times)
    shown = np.empty(len(past.products), np.int32)
    shown_count = 0
    for order in range(order_count - 1, -1, -1):  # The newest come first, so that ties go to the more recent.
        for key in past.products[past.starts[order] : past.starts[order + 1]]:
            if key >= len(offered):
                raise UnknownProductError
            if offered[key]:
                shown[shown_count] = key
                shown_count += 1
    # The excluded products are numbered first, so that they are easy to cut off.
    excluded_count = len(renumber(excluded)[1])
    numbers, keys = renumber(np.concatenate((excluded, shown[:shown_count])))
    shares = np.zeros(len(keys))
    for number in numbers:
        shares[number] += 1
    keys, shares = keys[excluded_count:], shares[excluded_count:] / max(order_count, 1)
    most_first = argsort_descending(shares)
    return keys[most_first], shares[most_first], float(np.prod(1 - shares)), len(past.products) / max(order_count, 1)
