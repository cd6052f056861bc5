"""Plotly figures in one style."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

GREEN, GREY, ORANGE = "#17744a", "#98a39c", "#c2700a"
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a", "#8c8c00", "#6b4226", "#e7298a"]
_LONGEST_LABEL = 34


class Chart(NamedTuple):
    title: str
    caption: str
    figure: go.Figure


def as_text(name: str, longest: int = _LONGEST_LABEL) -> str:
    """Plotly reads some HTML in a label."""
    return escape(name if len(name) <= longest else f"{name[: longest - 1]}…", quote=False)


def figure(traces: Iterable[Any], x_title: str | None, y_title: str | None, height: int = 300) -> go.Figure:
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


def columns(labels: Sequence[str], counts: ArrayLike, x_title: str | None, y_title: str) -> go.Figure:
    bars = go.Bar(x=list(labels), y=np.asarray(counts), marker_color=GREEN, hovertemplate="%{x}: %{y:,}<extra></extra>")
    return figure([bars], x_title, y_title).update_xaxes(type="category", showgrid=False, nticks=8, tickangle=0)


def ranking(
    names: Sequence[str], values: ArrayLike, title: str, style: str = ",", longest: int = _LONGEST_LABEL, **bar: Any
) -> go.Figure:
    """Bars from the top down. They go by place, since two products may share a name."""
    places = list(range(len(names)))
    bars = go.Bar(
        {"marker_color": GREEN} | bar,
        y=places,
        x=np.asarray(values),
        orientation="h",
        customdata=[as_text(name, 120) for name in names],
        hovertemplate=f"%{{customdata}}: %{{x:{style}}}<extra></extra>",
    )
    drawn = figure([bars], title, None, max(22 * len(names) + 60, 300))
    drawn.update_yaxes(tickvals=places, ticktext=[f"{as_text(name, longest)} " for name in names], showgrid=False)
    return drawn.update_yaxes(range=[len(names) - 0.5, -0.5]).update_xaxes(tickformat=".0%" if "%" in style else None)


def line(x: ArrayLike, y: ArrayLike, name: str = "", colour: str = GREEN, **more: Any) -> go.Scatter:
    style = {"mode": "lines+markers", "marker_size": 5, "line_color": colour, "showlegend": bool(name)}
    return go.Scatter(style | more, x=np.asarray(x), y=np.asarray(y), name=name)
