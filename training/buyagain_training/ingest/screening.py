"""Which rows are left out, and why."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from buyagain.chunks import in_chunks
from buyagain.engine.kernel import Mask
from buyagain.errors import InputError
from buyagain.limits import MAX_ID_LENGTH
from buyagain_training.ingest.parsing.columns import Column
from buyagain_training.ingest.rows import Rows

_MAX_UNREADABLE, _FEW = 0.2, 3


class _Reason(NamedTuple):
    text: str
    unreadable: Column | None  # the cells at fault


class Screen:
    """A row is counted once, under the first reason that applies to it."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._reasons = rows, [_Reason("", None)]
        self._reason_codes = np.zeros(len(rows.numbers), np.uint8)

    @property
    def kept(self) -> Mask:
        return np.asarray(self._reason_codes == 0)

    def leave_out(self, rows: Mask, reason: str, unreadable: Column | None = None) -> Mask:
        """Gives the rows that this reason counts."""
        counted = rows & self.kept
        self._reason_codes[counted] = len(self._reasons)
        self._reasons.append(_Reason(reason, unreadable))
        return counted

    def recount(self, rows: Mask, reason: str) -> None:
        """Counts these rows under this reason, whatever they were counted under before."""
        self._reason_codes[rows] = len(self._reasons)
        self._reasons.append(_Reason(reason, None))

    def check(self) -> None:
        """Many unreadable rows mean a wrong column or format, and the rest would give a false picture."""
        counts = np.bincount(self._reason_codes, minlength=len(self._reasons))
        bad = [i for i, reason in enumerate(self._reasons) if reason.unreadable and counts[i]]
        if bad and (not counts[0] or counts[bad].sum() > max(_FEW, _MAX_UNREADABLE * (counts[0] + counts[bad].sum()))):
            worst = max(bad, key=lambda i: counts[i])
            file, row, reason, value = self._describe(np.flatnonzero(self._reason_codes == worst)[:1]).row(0)
            raise InputError(
                f"{file}, row {row:,}: {reason}{f' ({value!r})' if value else ''}. Rows like it: {counts[worst]:,}, so "
                "nothing was imported. If a column above is wrong, correct it with --column ROLE=NAME."
            )

    def _left_out(self) -> NDArray[np.intp]:
        """A row that packs several items counts once."""
        rows = np.flatnonzero(self._reason_codes)
        numbers, tables = self._rows.numbers[rows], self._rows.tables[rows]
        return np.asarray(rows[(np.diff(numbers, prepend=0) != 0) | (np.diff(tables, prepend=0) != 0)])

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self._reason_codes[self._left_out()], minlength=len(self._reasons)).tolist()
        return {reason.text: count for reason, count in zip(self._reasons, counts, strict=True) if count}

    def rejected(self) -> Iterator[pl.DataFrame]:
        """The rows left out, some at a time."""
        return map(self._describe, in_chunks(self._left_out(), 100_000))

    def _describe(self, rows: NDArray[np.intp]) -> pl.DataFrame:
        reason_codes, values = self._reason_codes[rows], pl.Series("value", [None] * len(rows), pl.String)
        for number, (_, cells) in enumerate(self._reasons):
            if cells:
                values = (
                    cells.values.gather(cells.codes[rows])
                    .str.head(60)
                    .zip_with(pl.Series(reason_codes == number), values)
                )
        return pl.DataFrame(
            {
                "file": pl.Series([one.table.name for one in self._rows.mappings]).gather(self._rows.tables[rows]),
                "row": self._rows.numbers[rows],
                "reason": pl.Series([reason.text for reason in self._reasons]).gather(reason_codes),
                "value": values,
            }
        )


def unfit_ids(column: Column) -> Mask:
    """A line break in an id means that a stray quote has run rows together."""
    return column.holds(rf"[\r\n]|^.{{{MAX_ID_LENGTH + 1}}}")
