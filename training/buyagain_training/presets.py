"""How much work `train` does."""

from typing import NamedTuple

from buyagain.engine.declarations import Group
from buyagain.engine.reorder.columns import names_without
from buyagain_training.models.gbdt import GbdtParams
from buyagain_training.runtime.extras import require


class EnsembleParams(NamedTuple):
    trees: GbdtParams  # of each large forest
    forests: int
    network_rows: int  # that the network reads, over all its epochs


class Preset(NamedTuple):
    name: str
    max_rows: int
    trees: GbdtParams  # of the forest that is served
    columns: list[str]
    suggestion_orders: int  # that the discovery and cart forests are fitted on
    carts_per_order: int  # in each of them
    gib: float  # of memory, for all those rows
    ensemble: EnsembleParams | None = None
    refit_under: int = 250_000  # rows; the forest is then fitted again with the set-aside customers


# These add nothing to the other groups, on Instacart or on Complete Journey.
_LEFT_OUT = (
    Group.LAST_FIVE,
    Group.STREAKS,
    Group.GAPS,
    Group.NAMES,
    Group.EMBEDDINGS,
    Group.REPLACEMENT,
    Group.NONE_HISTORY,
)
_COLUMNS = names_without(*_LEFT_OUT)
_LARGE = GbdtParams(
    400, 0.05, num_leaves=160, min_data_in_leaf=200, lambda_l2=200, feature_fraction_bynode=0.3, bagging_fraction=0.5
)

FAST = Preset("fast", 2_000_000, GbdtParams(150, 0.15), _COLUMNS, 20_000, 1, 1.2)
DEFAULT = Preset("default", 9_000_000, GbdtParams(500, 0.08), _COLUMNS, 160_000, 3, 3.8, refit_under=4_000_000)
BEST = Preset(
    "best",
    12_000_000,
    GbdtParams(700, 0.12, lambda_l2=10),
    _COLUMNS,
    160_000,
    3,
    7.7,
    EnsembleParams(_LARGE, 2, 250_000_000),
    refit_under=4_000_000,
)
PRESETS = {preset.name: preset for preset in (FAST, DEFAULT, BEST)}


def check_installed(name: str) -> None:
    if PRESETS[name].ensemble:
        require("torch", f"the preset {name}")
