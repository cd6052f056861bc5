"""buyagain as a Python library. `import buyagain` offers these names."""

from buyagain_training.library.backtesting import backtest
from buyagain_training.library.model import Model, fit, load

__all__ = ["Model", "backtest", "fit", "load"]
