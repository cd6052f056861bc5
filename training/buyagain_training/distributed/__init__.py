"""Training and exports on a Dask cluster. The modules in here import Dask, which is an extra."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from buyagain_training.runtime.extras import require

if TYPE_CHECKING:
    from buyagain_training.distributed.connection import Cluster


def open_cluster(address: str) -> AbstractContextManager["Cluster"]:
    """Connects to a scheduler, or says which extra to install."""
    require("distributed", "--scheduler")
    from buyagain_training.distributed.connection import connect

    return connect(address)
