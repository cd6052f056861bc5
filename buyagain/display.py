"""Shows results in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any


def html_table(caption: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """Columns that hold nothing are left out."""
    names = [name for name in (rows[0] if rows else ()) if any(row[name] is not None for row in rows)]
    head = "".join(f"<th>{escape(name)}</th>" for name in names)
    body = "".join(f"<tr>{''.join(f'<td>{escape(_text(row[name]))}</td>' for name in names)}</tr>" for row in rows)
    return f"<p>{escape(caption)}</p><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def html_of(fields: dict[str, Any]) -> str:
    """An answer's `items` as a table, under its other fields."""
    facts = (
        f"{name}: {_text(value)}" for name, value in fields.items() if name != "items" and value not in (None, False)
    )
    return html_table(", ".join(facts), fields["items"])


def _text(value: object) -> str:
    if isinstance(value, dict):  # An explanation.
        return str(value["text"])
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    return "" if value is None else str(value)
