"""Plotly figures in one style."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

GREEN, GREY, ORANGE = "#17744a", "#98a39c", "#c2700a"
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a", "#8c8c00", "#6b4226", "#e7298a"]
MAX_HOVER_LENGTH = 120
_MAX_LABEL_LENGTH = 34


class Chart(NamedTuple):
    title: str
    caption: str
    figure: go.Figure


def as_label(name: str, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Shortens a name, and escapes it, since Plotly reads some HTML in a label."""
    shortened = name if len(name) <= max_length else f"{name[: max_length - 1]}…"
    return escape(shortened, quote=False)


def new_figure(traces: Iterable[Any], x_title: str | None, y_title: str | None, height: int = 300) -> go.Figure:
    axis = {"gridcolor": "#eceeea", "zeroline": False, "automargin": True, "fixedrange": True, "title_standoff": 8}
    layout = go.Layout(
        template="none",
        height=height,
        margin={"l": 8, "r": 16, "t": 8, "b": 8},
        font={"family": "system-ui, sans-serif", "size": 12, "color": "#1d2420"},
        xaxis=axis | {"title_text": x_title},
        yaxis=axis | {"title_text": y_title},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        bargap=0.2,
    )
    return go.Figure(list(traces), layout)


def vertical_bars(labels: Sequence[str], counts: ArrayLike, x_title: str | None, y_title: str) -> go.Figure:
    bars = go.Bar(x=list(labels), y=np.asarray(counts), marker_color=GREEN, hovertemplate="%{x}: %{y:,}<extra></extra>")
    return new_figure([bars], x_title, y_title).update_xaxes(type="category", showgrid=False, nticks=8, tickangle=0)


def horizontal_bars(
    names: Sequence[str],
    values: ArrayLike,
    x_title: str,
    number_format: str = ",",
    max_label_length: int = _MAX_LABEL_LENGTH,
    **bar_options: Any,
) -> go.Figure:
    """Draws the bars from the top down."""
    # The bars are placed by number, since Plotly would merge two products that share a name.
    positions = list(range(len(names)))
    bars = go.Bar(
        {"marker_color": GREEN} | bar_options,
        y=positions,
        x=np.asarray(values),
        orientation="h",
        customdata=[as_label(name, MAX_HOVER_LENGTH) for name in names],
        hovertemplate=f"%{{customdata}}: %{{x:{number_format}}}<extra></extra>",
    )
    figure = new_figure([bars], x_title, None, height=max(22 * len(names) + 60, 300))
    labels = [f"{as_label(name, max_label_length)} " for name in names]
    figure.update_yaxes(tickvals=positions, ticktext=labels, showgrid=False, range=[len(names) - 0.5, -0.5])
    return figure.update_xaxes(tickformat=".0%" if "%" in number_format else None)


def line(x: ArrayLike, y: ArrayLike, name: str = "", colour: str = GREEN, **scatter_options: Any) -> go.Scatter:
    style = {"mode": "lines+markers", "marker_size": 5, "line_color": colour, "showlegend": bool(name)}
    return go.Scatter(style | scatter_options, x=np.asarray(x), y=np.asarray(y), name=name)
