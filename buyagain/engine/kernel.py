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
_SOURCE_FILES = sorted([*Path(__file__).parent.rglob("*.py"), Path(limits.__file__)])
_SOURCE_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCE_FILES)).hexdigest()[:8]


def kernel(function: Function, fastmath: set[str] | bool = False) -> Function:
    """Compiles a function with Numba on first use, and caches the machine code on disk.

    A kernel releases the GIL. As in NumPy, a division by zero gives infinity or NaN and does not raise.
    """
    # Numba notices only edits to a function's own file, although it compiles in functions and constants from other
    # files. It names the cache after the function, so with the digest in that name any edit to the engine renews it.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)(function))


def summing_kernel(function: Function) -> Function:
    """Compiles a kernel that may reorder its floating-point additions, which lets a sum use SIMD instructions."""
    return kernel(function, {"reassoc"})


def start_without_blas() -> None:
    """Initialises Numba without letting it import SciPy for BLAS, which no kernel uses and costs a worker 30 MiB."""
    from numba.core.registry import cpu_target

    if _BLAS not in sys.modules:
        # An entry of None makes the import fail, so Numba concludes that BLAS is not installed.
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        cpu_target.target_context.refresh()
        del sys.modules[_BLAS]


def frozen(array: Array) -> Array:
    """Makes an array read-only, like those mapped from disk. Numba would compile a kernel again for a writable one."""
    array.setflags(write=False)
    return array
