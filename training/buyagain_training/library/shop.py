"""Imports the library's orders into memory, with the same recognition and checks as `buyagain import`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any, NamedTuple, TypedDict

import numpy as np
import polars as pl
from pydantic import ValidationError

from buyagain.errors import BuyagainError, InputError
from buyagain.ids import as_ids, as_imported
from buyagain.schemas import describe_validation_error
from buyagain.store.backends.memory import InMemory
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.loading import read_dataset
from buyagain_training.ingest.options import Options
from buyagain_training.ingest.saving import save
from buyagain_training.ingest.sources.opening import open_source
from buyagain_training.ingest.sources.order_files import OrderFiles
from buyagain_training.ingest.summary import summarise
from buyagain_training.library.frames import FrameKind, as_input, kind_of
from buyagain_training.library.summary import ImportSummary
from buyagain_training.presets import PRESETS, Preset, check_installed
from buyagain_training.runtime.memory import MemoryBudget
from buyagain_training.runtime.progress import showing_progress

_CATALOGUE = "the catalogue"
_REJECTED_COLUMNS = {"file": pl.String, "row": pl.Int64, "reason": pl.String, "value": pl.String}

# The importer's messages name the command's flags. These are the library's words for them.
_ARGUMENTS = {
    r"--(catalogue)-column (\w+)=NAME": r'\1_columns={"\2": "NAME"}',
    r"--column (\w+)=NAME": r'columns={"\1": "NAME"}',
    r"--(catalogue)-column": r"\1_columns",
    r"--column (\w+)=": r'columns={"\1": None}',
    r"--column": "columns",
    r"--status WORD=MEANING": 'statuses={"WORD": "MEANING"}',
    r"--status": "statuses",
    r"--anonymous ''": "anonymous=[]",
    r"--anonymous ('.*?')": r"anonymous=[\1]",
    r"--list-separator none": 'list_separator="none"',
    r"--list-separator ?": "list_separator=",
    r"--first-day ([\d-]+)": r'first_day="\1"',
    r"--first-day": "first_day",
    r"--month-first": "day_first=False",
    r"--(day|year)-first": r"\1_first=True",
    r"--decimal ([.,])": r'decimal="\1"',
    r"--(decimal|timezone|encoding)": r"\1=",
}


class ImportOptions(TypedDict, total=False):
    """They mean what the flags of `buyagain import` do."""

    columns: Mapping[str, str | None]
    catalogue: object
    catalogue_columns: Mapping[str, str | None]
    day_first: bool
    year_first: bool
    first_day: str | date
    decimal: str
    statuses: Mapping[str, str]
    anonymous: Sequence[str]
    list_separator: str
    timezone: str
    encoding: str


class Shop(NamedTuple):
    database: InMemory
    summary: ImportSummary
    rejected: pl.DataFrame
    kind: FrameKind

    def dataset(self, preset: Preset) -> tuple[Dataset, Preset]:
        """Both are cut down to the memory budget, as for `buyagain train`."""
        budget = MemoryBudget.default()
        dataset = read_dataset(self.database, budget.history_bytes(preset))
        return dataset, budget.shrink(preset, sum(map(len, dataset.histories)))


def import_orders(orders: object, given: ImportOptions) -> Shop:
    fields: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if unknown := given.keys() - ImportOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name in ("columns", "catalogue_columns", "statuses"):
        if not isinstance(fields.get(name, {}), Mapping):
            raise InputError(f"{name} must be a dict, and not a {type(fields[name]).__name__}")
    if not isinstance(fields.get("anonymous", ""), str):
        fields["anonymous"] = list(map(as_imported, as_ids(fields["anonymous"])))
    parts = list(orders) if isinstance(orders, list | tuple) and orders else [orders]
    names = ["the frame"] if len(parts) == 1 else [f"frame {number}" for number in range(1, len(parts) + 1)]
    inputs = [as_input(part, name) for name, part in zip(names, parts, strict=True)]
    if "catalogue" in fields:
        fields["catalogue"] = as_input(fields["catalogue"], _CATALOGUE)
    source = open_source(inputs, Options(**fields))
    database = InMemory()
    summary = ImportSummary(**vars(summarise(source, *save(source, database))))
    rejected = source.screen.rejected() if isinstance(source, OrderFiles) else []
    all_rejected = pl.concat([pl.DataFrame(schema=_REJECTED_COLUMNS), *rejected], how="diagonal_relaxed")
    return Shop(database, summary, all_rejected, kind_of(parts[0]))


def preset_named(name: str) -> Preset:
    if not isinstance(name, str) or name not in PRESETS:
        raise InputError(f"preset must be one of: {', '.join(PRESETS)}")
    check_installed(name)
    return PRESETS[name]


def as_time(value: object) -> object:
    """The API's own check takes a datetime or its text. A notebook has dates and NumPy's times too."""
    return value.isoformat() if isinstance(value, date) else str(value) if isinstance(value, np.datetime64) else value


@contextmanager
def library_call(progress: bool = False) -> Iterator[None]:
    """Keeps progress bars off unless they are wanted, and words each failure for a caller who has no command line."""
    try:
        with showing_progress(progress):
            yield
    except ValidationError as error:
        raise InputError(describe_validation_error(error.errors())) from None
    except BuyagainError as error:
        message = str(error)
        for flag, argument in _ARGUMENTS.items():
            message = re.sub(flag, argument, message)
        raise (InputError if isinstance(error, InputError) else type(error))(message) from error.__cause__
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        raise InputError(f"{error.strerror or error}{where}") from None
