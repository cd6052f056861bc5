"""Prints a comparison of methods as one Markdown table."""

from buyagain_cli.output.scores import format_delta, print_held_out
from buyagain_training.evaluation.comparison.running import Comparison, Result

_TITLES = ["method", "f1", "lead", "kaggle_f1", "lead", "log loss", "change", "train s", "serve µs"]


def print_comparison(comparison: Comparison) -> None:
    print_held_out(comparison.split, comparison.orders, comparison.orders_with_a_reorder)
    rows = [_TITLES]
    family = None
    for name, result in comparison.methods.items():
        if result.family != family:  # Each family of methods starts with a heading row.
            family = result.family
            rows.append([f"**{family}**", *[""] * (len(_TITLES) - 1)])
        rows.append([name, *_cells(result, is_reference=name == comparison.reference)])
    _print_markdown_table(rows)
    print(f"\nA lead or change is against {comparison.reference}, paired by order, and ± gives its standard error.")
    for extra in sorted(set(comparison.skipped.values())):
        names = "; ".join(name for name, needed in comparison.skipped.items() if needed == extra)
        print(f"Left out, as the extra {extra!r} is not installed: {names}.")


def _print_markdown_table(rows: list[list[str]]) -> None:
    """The first row is the header. The first column is aligned left, and the others right."""
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    header, *body = rows
    separator = ["-" * name_width, *("-" * (width - 1) + ":" for width in widths)]
    for name, *cells in (header, separator, *body):
        padded = [name.ljust(name_width), *map(str.rjust, cells, widths)]
        print(f"| {' | '.join(padded)} |")


def _cells(result: Result, is_reference: bool) -> list[str]:
    cells = []
    for metric, digits in (("f1", 4), ("kaggle_f1", 4), ("log_loss", 5)):
        value = result.scores[metric]
        cells += [
            "-" if value is None else f"{value:.{digits}f}",
            "" if is_reference else format_delta(result.scores, metric, digits),
        ]
    return [*cells, f"{result.training_seconds:,.0f}", f"{result.serving_microseconds:,.0f}"]
