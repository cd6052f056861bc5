"""Progress bars on standard error. Where that is not a terminal, each step leaves one line."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Advance = Callable[[int], None]


@contextmanager
def step(title: str, total: int | None = None) -> Iterator[Advance]:
    """Gives a function that moves the bar on."""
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
