"""Training and exports on a Dask cluster. The modules in here import Dask, which is an extra."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from buyagain_training.extras import require

if TYPE_CHECKING:
    from buyagain_training.cluster.connection import Cluster


def open_cluster(address: str) -> AbstractContextManager["Cluster"]:
    require("distributed", "--scheduler")
    from buyagain_training.cluster.connection import connect

    return connect(address)
