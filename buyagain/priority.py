"""Makes background work give way to a service on the same machine."""

import os
from contextlib import suppress
from pathlib import Path

_NICENESS = 10


def give_way(pid: int) -> None:
    """The service then comes first for the processor, and is not the one to be killed for memory."""
    with suppress(AttributeError, OSError):
        os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid) + _NICENESS)
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
