"""Shows results in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any


def html_table(caption: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """Renders rows that all have the same keys. A column whose values are all None is left out."""
    all_columns = list(rows[0]) if rows else []
    columns = [name for name in all_columns if any(row[name] is not None for row in rows)]
    head = "".join(f"<th>{escape(name)}</th>" for name in columns)
    body = "".join(_html_row(row, columns) for row in rows)
    return f"<p>{escape(caption)}</p><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def html_of(fields: dict[str, Any]) -> str:
    """Renders a response's `items` as a table, with its other fields as the caption."""
    shown = {name: value for name, value in fields.items() if value is not None and value is not False}
    del shown["items"]
    caption = ", ".join(f"{name}: {_text(value)}" for name, value in shown.items())
    return html_table(caption, fields["items"])


def _html_row(row: Mapping[str, Any], columns: list[str]) -> str:
    cells = "".join(f"<td>{escape(_text(row[name]))}</td>" for name in columns)
    return f"<tr>{cells}</tr>"


def _text(value: object) -> str:
    if isinstance(value, dict):  # The only dict in a response is an explanation.
        return str(value["text"])
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    return "" if value is None else str(value)
