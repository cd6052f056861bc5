"""Shows results in a notebook, which calls an object's `_repr_html_`."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, TypeVar

from pydantic import BaseModel

_MAX_ROWS = 100

Entry = TypeVar("Entry", bound=BaseModel)


class Results(list[Entry]):
    """A list that shows as one table. A basket or an order takes a row for each of its items."""

    def _repr_html_(self) -> str:
        rows = []
        for entry in self[:_MAX_ROWS]:
            fields = entry.model_dump(exclude={"curve"})
            rows += [fields | item for item in fields.pop("items", None) or [{}]]
        caption = f"{len(self):,} result{'' if len(self) == 1 else 's'}"
        if max(len(self), len(rows)) > _MAX_ROWS:
            caption += f"; these are the first {_MAX_ROWS} rows"
        return html_table(caption, rows[:_MAX_ROWS])


def html_table(caption: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """Renders the rows. A column that has no value but None is left out."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in names if any(row.get(name) is not None for row in rows)]
    head = "".join(f"<th>{escape(name)}</th>" for name in columns)
    body = "".join(_html_row(row, columns) for row in rows)
    return f"<p>{escape(caption)}</p><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def html_of(fields: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> str:
    """Renders the rows as a table, with the fields that are set as its caption."""
    shown = {name: value for name, value in fields.items() if value is not None and value is not False}
    return html_table(", ".join(f"{name}: {_text(value)}" for name, value in shown.items()), rows)


def _html_row(row: Mapping[str, Any], columns: list[str]) -> str:
    cells = "".join(f"<td>{escape(_text(row.get(name)))}</td>" for name in columns)
    return f"<tr>{cells}</tr>"


def _text(value: object) -> str:
    if isinstance(value, dict):  # The only dict in a response's item is an explanation.
        return str(value["text"])
    if isinstance(value, float):
        # A rule's support can be far below 0.001, and must not show as 0.
        return f"{value:.3g}" if abs(value) < 1 else f"{value:.3f}".rstrip("0").rstrip(".")
    return "" if value is None else str(value)
