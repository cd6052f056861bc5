"""The report's two kinds of chart: Plotly figures in one style, and named bars, which the page draws itself."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

GREEN, GREY, ORANGE = "#17744a", "#98a39c", "#c2700a"
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a", "#8c8c00", "#6b4226", "#e7298a"]
SHARE = ".0%"  # A bar with this number format is full at 100%. Otherwise the longest bar is full.
_MAX_UNIT_TICKS = 8


class Bar(NamedTuple):
    name: str
    value: str  # As it is shown.
    length: float  # From 0 to 1.
    colour: str


class Chart(NamedTuple):
    """Has a figure or bars. Named bars are HTML, since Plotly cannot wrap a long name on a narrow screen."""

    title: str
    caption: str
    figure: go.Figure | None = None
    bars: Sequence[Bar] = ()


def named_bars(names: Sequence[str], values: ArrayLike, number_format: str = ",") -> list[Bar]:
    numbers = np.asarray(values).tolist()
    full = 1 if number_format == SHARE else (max(numbers, default=0) or 1)
    return [
        Bar(name, format(number, number_format), number / full, GREEN)
        for name, number in zip(names, numbers, strict=True)
    ]


def method_bars(values: Mapping[str, float], number_format: str, ours: str, labels: Mapping[str, str]) -> list[Bar]:
    """Puts our method first and in colour, and the others after it in grey."""
    methods = sorted(values, key=lambda method: method != ours)
    names = [labels.get(method, method) for method in methods]
    bars = named_bars(names, [values[method] for method in methods], number_format)
    return [bar if method == ours else bar._replace(colour=GREY) for method, bar in zip(methods, bars, strict=True)]


def as_label(name: str, max_length: int) -> str:
    """Shortens a name, and escapes it, since Plotly reads some HTML in a label."""
    shortened = name if len(name) <= max_length else f"{name[: max_length - 1]}…"
    return escape(shortened, quote=False)


def new_figure(traces: Iterable[Any], x_title: str | None, y_title: str | None, height: int = 300) -> go.Figure:
    axis = {"gridcolor": "#eceeea", "zeroline": False, "automargin": True, "fixedrange": True}
    axis |= {"title_standoff": 8, "ticklabelstandoff": 5}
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


def columns(x: ArrayLike, labels: Sequence[str], counts: ArrayLike, x_title: str | None, y_title: str) -> go.Figure:
    """`labels` name the columns under the pointer."""
    hover = {"customdata": list(labels), "hovertemplate": "%{customdata}: %{y:,}<extra></extra>"}
    trace = go.Bar(hover, x=np.asarray(x), y=np.asarray(counts), marker_color=GREEN)
    return new_figure([trace], x_title, y_title).update_xaxes(showgrid=False)


def with_whole_ticks(figure: go.Figure) -> go.Figure:
    """For an x axis of counts. Plotly fits its ticks to the screen, but would put fractions on a short axis."""
    is_short = np.ptp(figure.data[0].x) < _MAX_UNIT_TICKS
    return figure.update_xaxes(dtick=1) if is_short else figure


def line(x: ArrayLike, y: ArrayLike, name: str = "", colour: str = GREEN, **scatter_options: Any) -> go.Scatter:
    style = {"mode": "lines+markers", "marker_size": 5, "line_color": colour, "showlegend": bool(name)}
    return go.Scatter(style | scatter_options, x=np.asarray(x), y=np.asarray(y), name=name)
