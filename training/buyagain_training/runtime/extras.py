"""The libraries that a plain install leaves out."""

from importlib.util import find_spec

from buyagain.errors import InputError

_EXTRAS = {"torch": "network", "xgboost": "boosters", "catboost": "boosters", "distributed": "dask"}


def missing_extra(library: str | None) -> str | None:
    """The extra to install, if the library is not there."""
    return _EXTRAS[library] if library in _EXTRAS and not find_spec(library) else None


def require(library: str, what: str) -> None:
    if extra := missing_extra(library):
        raise InputError(f"{what} needs {library}. Install buyagain with the extra: uv tool install '.[{extra}]'")
