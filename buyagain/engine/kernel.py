"""How the engine's hot loops are compiled, and the array types that they take."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from buyagain import limits

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Mask = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=NDArray[Any])

_BLAS = "scipy.linalg.cython_blas"
_SOURCES = b"".join(path.read_bytes() for path in sorted([*Path(__file__).parent.rglob("*.py"), Path(limits.__file__)]))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel(function: Function, fastmath: set[str] | bool = False) -> Function:
    """Compile on first use, and keep the machine code on disk."""
    # Numba only notices edits to a function's own file, but it bakes in callees and constants from
    # others. The cache is filed under this name, so any edit to the engine starts a new one.
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)(function))


def summing_kernel(function: Function) -> Function:
    """One that may add up in any order, which lets a sum use vectors."""
    return kernel(function, {"reassoc"})


def start_without_blas() -> None:
    """Numba would import SciPy to look for BLAS. No kernel uses it, and it costs a worker 30 MiB."""
    from numba.core.registry import cpu_target

    if _BLAS not in sys.modules:
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        cpu_target.target_context.refresh()
        del sys.modules[_BLAS]


def frozen(array: Array) -> Array:
    """Make an array read-only, as those from disk are, so that one compiled kernel serves both."""
    array.setflags(write=False)
    return array
