"""Progress bars on standard error. Where that is not a terminal, each step leaves one line."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Advance = Callable[[int], None]

_shown = ContextVar("shown", default=True)


@contextmanager
def showing_progress(shown: bool) -> Iterator[None]:
    """Turns the bars on or off, for the steps that this thread takes in the block."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def step(title: str, total: int | None = None) -> Iterator[Advance]:
    """Shows a bar while the block runs. Yields a function that advances it by some of the `total`."""
    if not _shown.get():
        yield lambda _: None
        return
    console = Console(stderr=True)
    columns = TextColumn("{task.description:<28}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, refresh_per_second=4, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)
        bar.update(task, total=1, completed=1)
    if not console.is_terminal:
        console.print(f"{title}: {bar.tasks[0].elapsed:.1f} s", highlight=False)


def note(text: str) -> None:
    print(text, file=sys.stderr)
