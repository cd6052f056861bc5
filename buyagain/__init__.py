"""Predicts the products that a customer will buy again in their next order.

    model = buyagain.fit(orders)                      # A pandas or polars frame, or a path.
    model.next_basket("12347", at="2025-02-07")
    buyagain.backtest(orders, cutoff="2025-01-01")

`buyagain.client` talks to a running service, and `buyagain.errors` has the exceptions.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from buyagain_training.library import Model, backtest, fit, load

__all__ = ["Model", "backtest", "fit", "load"]


def __getattr__(name: str) -> Any:
    """The library is imported on first use, so that the client and the service never load the training libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'buyagain' has no attribute {name!r}")
    from buyagain_training import library

    return getattr(library, name)


def __dir__() -> list[str]:
    return __all__
