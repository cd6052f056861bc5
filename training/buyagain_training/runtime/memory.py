"""Divides training's memory between the customers' histories and the rows that the forests are fitted on."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from buyagain_training.presets import DEFAULT, Preset

GIB = 2**30
_DEFAULT_GIB = 10.0
_MAX_MACHINE_SHARE = 0.8
_FIXED_GIB = 0.9  # The libraries, the catalogue and the product tables take this much.
_BYTES_PER_HISTORY_BYTE = 14  # A packed history grows this much, with its columns and the arrays made from them.
_MIN_HISTORY_SHARE = 0.35  # The histories may always take this share of the free memory, even if the rows need it.


class MemoryBudget(NamedTuple):
    gib: float

    @classmethod
    def default(cls) -> "MemoryBudget":
        """Returns the default budget. It is fixed, so that the same orders give the same model on any machine.

        Only a machine or container that is too small for it gets less.
        """
        machine_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        with suppress(OSError, ValueError):
            machine_bytes = min(machine_bytes, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return cls(min(_DEFAULT_GIB, _MAX_MACHINE_SHARE * machine_bytes / GIB))

    @property
    def _free_gib(self) -> float:
        return max(self.gib - _FIXED_GIB, 0.1)

    def history_bytes(self, preset: Preset = DEFAULT) -> int:
        """Returns how many bytes of packed histories fit. A shop with more is sampled."""
        history_gib = max(self._free_gib - preset.gib, _MIN_HISTORY_SHARE * self._free_gib)
        return int(history_gib * GIB / _BYTES_PER_HISTORY_BYTE)

    def shrink(self, preset: Preset, history_bytes: int) -> Preset:
        """Reduces the preset's rows and suggestion orders to what fits beside this many bytes of histories."""
        history_gib = min(history_bytes, self.history_bytes(preset)) * _BYTES_PER_HISTORY_BYTE / GIB
        share = min((self._free_gib - history_gib) / preset.gib, 1)
        return preset._replace(
            max_rows=round(preset.max_rows * share), suggestion_orders=round(preset.suggestion_orders * share)
        )


def return_freed_memory() -> None:
    """Hands freed pages back to the system. glibc would keep them, and LightGBM's large arrays would come on top."""
    with suppress(AttributeError):  # Other C libraries have no `malloc_trim`.
        ctypes.CDLL(None).malloc_trim(0)
