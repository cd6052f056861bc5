"""The libraries that a plain install leaves out."""

from importlib.util import find_spec

from buyagain.errors import InputError

_EXTRAS = {"torch": "network", "xgboost": "boosters", "catboost": "boosters", "distributed": "dask"}


def missing_extra(library: str | None) -> str | None:
    """Returns the name of the extra that installs this library, or None if nothing needs to be installed."""
    return _EXTRAS[library] if library in _EXTRAS and not find_spec(library) else None


def require(library: str, needed_by: str) -> None:
    if extra := missing_extra(library):
        raise InputError(f"{needed_by} needs {library}. Install buyagain with the extra: uv tool install '.[{extra}]'")
