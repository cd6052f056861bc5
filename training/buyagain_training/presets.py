"""The presets, which say how much work `train` does."""

from typing import NamedTuple

from buyagain.engine.declarations import Group
from buyagain.engine.reorder.columns import names_without
from buyagain_training.models.gbdt import GbdtParams
from buyagain_training.runtime.extras import require

SMALL_SHOP_ROWS = 250_000  # With fewer training rows, one validation fold is too small to go by.


class EnsembleParams(NamedTuple):
    forest_params: GbdtParams  # The settings of each large forest.
    forest_count: int
    network_rows: int  # The network reads at most this many candidates, over all its epochs.


class DueParams(NamedTuple):
    """How much work goes into the models of when customers order."""

    max_rows: int = 250_000  # For each of the two.
    snapshots_per_order: float = 2
    scoring_moments: int = 4


class Preset(NamedTuple):
    name: str
    max_rows: int
    reorder_params: GbdtParams  # The settings of the reorder forest that is served.
    columns: list[str]
    suggestion_orders: int  # The discovery and cart forests are fitted on at most this many orders.
    carts_per_order: int  # Each of those orders gives the cart forest up to this many partial carts.
    gib: float  # The memory that training needs for `max_rows` rows.
    due: DueParams = DueParams()
    ensemble: EnsembleParams | None = None
    # With fewer rows, the reorder forest is fitted again with the validation fold too.
    refit_under: int = SMALL_SHOP_ROWS

    def without_ensemble(self) -> "Preset":
        """Returns the settings of the forests that learn from the orders alone. For `best` they are the default's."""
        if not self.ensemble:
            return self
        max_rows = min(self.max_rows, DEFAULT.max_rows)
        return self._replace(max_rows=max_rows, reorder_params=DEFAULT.reorder_params, ensemble=None)


# These feature groups add nothing to the others, on Instacart or on Complete Journey.
_UNUSED_GROUPS = (
    Group.LAST_FIVE,
    Group.STREAKS,
    Group.GAPS,
    Group.NAMES,
    Group.EMBEDDINGS,
    Group.REPLACEMENT,
    Group.NONE_HISTORY,
)
_COLUMNS = names_without(*_UNUSED_GROUPS)
LARGE_FOREST = GbdtParams(
    400, 0.05, num_leaves=160, min_data_in_leaf=200, lambda_l2=200, feature_fraction_bynode=0.3, bagging_fraction=0.5
)

FAST = Preset(
    name="fast",
    max_rows=2_000_000,
    reorder_params=GbdtParams(150, 0.15),
    columns=_COLUMNS,
    suggestion_orders=20_000,
    carts_per_order=1,
    gib=1.2,
    due=DueParams(max_rows=80_000, snapshots_per_order=1, scoring_moments=2),
)
DEFAULT = Preset(
    name="default",
    max_rows=9_000_000,
    reorder_params=GbdtParams(500, 0.08),
    columns=_COLUMNS,
    suggestion_orders=160_000,
    carts_per_order=3,
    gib=3.8,
    refit_under=4_000_000,
)
BEST = Preset(
    name="best",
    max_rows=12_000_000,
    reorder_params=GbdtParams(700, 0.12, lambda_l2=10),
    columns=_COLUMNS,
    suggestion_orders=160_000,
    carts_per_order=3,
    gib=7.7,
    ensemble=EnsembleParams(LARGE_FOREST, forest_count=2, network_rows=250_000_000),
    refit_under=4_000_000,
)
PRESETS = {preset.name: preset for preset in (FAST, DEFAULT, BEST)}


def check_installed(name: str) -> None:
    """Raises `InputError` if the preset needs a library that is not installed."""
    if PRESETS[name].ensemble:
        require("torch", f"the preset {name}")
