"""The loss that fitting and evaluation share."""

import numpy as np

from buyagain.engine.kernel import Doubles, Floats, Mask


def log_losses(log_odds: Doubles, labels: Mask | Floats) -> Doubles:
    """Returns each row's log loss. A label may be a probability."""
    return np.logaddexp(0, log_odds) - labels * log_odds
