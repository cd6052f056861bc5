"""Shares out training's memory between the customers' orders and the rows that the forests are fitted on."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from buyagain_training.presets import DEFAULT, Preset

GIB = 2**30
_USUAL_GIB, _OF_THE_MACHINE = 10.0, 0.8
_FIXED_GIB = 0.9  # the libraries, the catalogue and the product tables
_PER_HISTORY_BYTE = 14  # for the columns that a history unpacks to, and the arrays made from them
_MIN_FOR_HISTORIES = 0.35  # of the rest


class MemoryBudget(NamedTuple):
    gib: float

    @classmethod
    def usual(cls) -> "MemoryBudget":
        """Fixed, so that the same orders give the same model, unless the machine or the container is too small."""
        size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        with suppress(OSError, ValueError):
            size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return cls(min(_USUAL_GIB, _OF_THE_MACHINE * size / GIB))

    @property
    def _free(self) -> float:
        return max(self.gib - _FIXED_GIB, 0.1)

    def history_bytes(self, preset: Preset = DEFAULT) -> int:
        """A shop with more is sampled."""
        return int(max(self._free - preset.gib, _MIN_FOR_HISTORIES * self._free) * GIB / _PER_HISTORY_BYTE)

    def shrink(self, preset: Preset, history_bytes: int) -> Preset:
        """To what fits beside so many bytes of histories."""
        room = self._free - min(history_bytes, self.history_bytes(preset)) * _PER_HISTORY_BYTE / GIB
        share = min(room / preset.gib, 1)
        return preset._replace(
            max_rows=round(preset.max_rows * share), suggestion_orders=round(preset.suggestion_orders * share)
        )


def return_freed_memory() -> None:
    """glibc keeps the pages of blocks of rows, and LightGBM's larger arrays would come on top of them."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
