"""Charts of the shop's orders. One that the data cannot support is left out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from buyagain.engine.history import DAY, HOUR
from buyagain.engine.kernel import Longs
from buyagain.engine.reorder.columns import Clock
from buyagain.store.records import Product
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.cart_order import has_cart_order
from buyagain_training.report.drawing import (
    GREEN,
    SHARE,
    Chart,
    columns,
    line,
    named_bars,
    new_figure,
    with_whole_ticks,
)

_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_MAX_RANKED = 15
_MAX_BINS = 60
_MIN_TRIALS = 30  # A rate is shown only if it rests on this many lines or orders.
_MAX_CART_POSITION = 30
_MAX_ORDER_NUMBER = 30
_INSTACART_MAX_GAP = 30  # Instacart's data gives any longer gap as this many days.


class _LineCounts(NamedTuple):
    """Counts of order lines for each product, category or department."""

    names: Sequence[str]
    lines: Longs
    repeat_lines: Longs  # The lines that are not in a customer's first order.
    reorders: Longs


class ShopCharts:
    """A reorder rate counts only repeat orders, since a customer's first order cannot hold a reorder."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._clock = dataset, dataset.traits.clock
        self._line_is_reorder = ~dataset.first_purchases
        # The rest have an entry for each order.
        self._is_repeat = dataset.after_first()
        self._reorders = np.add.reduceat(self._line_is_reorder, dataset.orders.starts[:-1], dtype=np.int64)
        self._repeat_lines = dataset.sizes * self._is_repeat
        local_times = dataset.local_times()
        self._days = local_times // DAY
        self._hours = local_times % DAY // HOUR
        self._gaps = np.diff(self._days, prepend=0).clip(0) * self._is_repeat

    def headline_numbers(self) -> dict[str, str]:
        dataset, is_repeat = self._dataset, self._is_repeat
        numbers = {
            "Customers": f"{len(dataset.histories):,}",
            "Orders": f"{len(is_repeat):,}",
            "Products sold": f"{np.count_nonzero(self._counts_by_level['product'].lines):,}",
            "Products in an order": f"{dataset.sizes.mean():.1f}",
        }
        if is_repeat.any():
            numbers["Lines that are reorders"] = f"{self._reorders.sum() / self._repeat_lines.sum():.0%}"
            numbers["Orders with no reorder"] = f"{(self._reorders[is_repeat] == 0).mean():.0%}"
        return numbers

    def orders(self) -> Iterator[Chart]:
        weekdays = (self._days + 3) % 7  # Day 0 was a Thursday.
        if self._clock == Clock.hours:
            yield _week_heatmap(weekdays, self._hours)
        elif self._clock == Clock.days:
            figure = columns(_WEEKDAYS, _WEEKDAYS, np.bincount(weekdays, minlength=7), None, "orders")
            yield Chart("Orders by weekday", "The orders have no time of day.", figure)
        if self._has_gaps:
            yield _histogram("Days between orders", self._gaps[self._is_repeat], "days", "orders", self._max_gap)
        yield _histogram("Basket sizes", self._dataset.sizes, "different products", "orders")
        yield _histogram("Orders per customer", np.diff(self._dataset.first_orders), "orders", "customers")

    def products(self) -> Iterator[Chart]:
        for level, (names, lines, _, _) in self._counts_by_level.items():
            top = _top(lines, lines > 0)
            title = "Top products" if level == "product" else f"Sales by {level}"
            percent = 100 * lines[top].sum() // lines.sum()  # Rounded down, so that only all of them make 100%.
            caption = f"In order lines. These {len(top)} of {np.count_nonzero(lines):,} have {percent}% of all lines."
            yield Chart(title, caption, bars=named_bars([names[index] for index in top], lines[top]))

    def reorders(self) -> Iterator[Chart]:
        yield from self._highest_reorder_rates()
        if has_cart_order(self._dataset, self._is_repeat):
            yield from self._reorder_rate_by_cart_position()
        if self._clock == Clock.hours:
            rates = _rates(self._hours, self._reorders, self._repeat_lines)
            yield from _rate_chart("Reorder rate by hour", "On the shop's clock.", "hour", *rates)
        if self._has_gaps:
            yield from self._reorder_rate_by_gap()
        yield from self._orders_without_reorders()

    def _highest_reorder_rates(self) -> Iterator[Chart]:
        for level, (names, _, repeat_lines, reorders) in self._counts_by_level.items():
            # A larger shop needs more lines, or rare products would top the list by luck.
            min_lines = max(_MIN_TRIALS, int(repeat_lines.sum()) // 20_000)
            rates = reorders / np.maximum(repeat_lines, 1)
            top = _top(rates, repeat_lines >= min_lines)
            if len(top):
                bars = named_bars([names[index] for index in top], rates[top], SHARE)
                caption = f"The highest shares of lines that are reorders, of those with at least {min_lines:,} lines."
                yield Chart(f"Reorder rate by {level}", caption, bars=bars)

    def _reorder_rate_by_cart_position(self) -> Iterator[Chart]:
        dataset = self._dataset
        positions = np.arange(len(self._line_is_reorder)) - np.repeat(dataset.orders.starts[:-1], dataset.sizes) + 1
        positions *= positions <= _MAX_CART_POSITION  # Later positions go in bin 0, which is not shown.
        rates = _rates(positions, self._line_is_reorder, np.repeat(self._is_repeat, dataset.sizes), first_bin=1)
        return _rate_chart("Reorder rate by cart position", "Position 1 went in first.", "position", *rates)

    def _reorder_rate_by_gap(self) -> Iterator[Chart]:
        width = _bin_width(self._max_gap)
        bins, rates = _rates(np.minimum(self._gaps, self._max_gap) // width, self._reorders, self._repeat_lines)
        caption = f"The last point is {self._max_gap} days or more."
        return _rate_chart("Reorder rate by days since the last order", caption, "days", bins * width, rates)

    def _orders_without_reorders(self) -> Iterator[Chart]:
        dataset, is_repeat = self._dataset, self._is_repeat
        order_numbers = np.arange(len(is_repeat)) - dataset.first_orders[dataset.customers] + 1
        rates = _rates(np.minimum(order_numbers, _MAX_ORDER_NUMBER), is_repeat & (self._reorders == 0), is_repeat)
        caption = f"By how many orders the customer has placed, up to {_MAX_ORDER_NUMBER} or more."
        return _rate_chart("Orders with no reorder", caption, "the customer's order", *rates, y_title="share of orders")

    @property
    def _has_gaps(self) -> bool:
        return self._clock >= Clock.days and bool(self._is_repeat.any())

    @cached_property
    def _max_gap(self) -> int:
        if self._dataset.calendar == "weekdays":
            return _INSTACART_MAX_GAP
        return _percentile_99(self._gaps[self._is_repeat])

    @cached_property
    def _counts_by_level(self) -> dict[str, _LineCounts]:
        """The counts by product, and by department and by category if more than one of those has sales."""
        dataset, products = self._dataset, self._dataset.catalogue.products
        keys = dataset.orders.products
        name_uses = Counter(product.name for product in products)
        by_product = _LineCounts(
            names=[_product_label(product, name_uses[product.name] > 1) for product in products],
            lines=np.bincount(keys, minlength=len(products)),
            repeat_lines=np.bincount(keys[np.repeat(self._is_repeat, dataset.sizes)], minlength=len(products)),
            reorders=np.bincount(keys[self._line_is_reorder], minlength=len(products)),
        )
        by_group = {
            "department": _grouped(by_product, [product.department for product in products]),
            "category": _grouped(by_product, [product.category for product in products]),
        }
        varied = {level: counts for level, counts in by_group.items() if np.count_nonzero(counts.lines) > 1}
        return {"product": by_product, **varied}


def _product_label(product: Product, name_is_shared: bool) -> str:
    if not product.name:
        return f"Product {product.id}"
    return f"{product.name} ({product.id})" if name_is_shared else product.name


def _grouped(by_product: _LineCounts, labels: list[str | None]) -> _LineCounts:
    code_by_label = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    codes = np.array([code_by_label[label] for label in labels])
    return _LineCounts(
        names=[label or "(none)" for label in code_by_label],
        lines=np.bincount(codes, by_product.lines).astype(np.int64),
        repeat_lines=np.bincount(codes, by_product.repeat_lines).astype(np.int64),
        reorders=np.bincount(codes, by_product.reorders).astype(np.int64),
    )


def _week_heatmap(weekdays: Longs, hours: Longs) -> Chart:
    counts = np.bincount(weekdays * 24 + hours, minlength=7 * 24).reshape(7, 24)
    style = {"colorscale": ["#f4f5f2", GREEN], "xgap": 1, "ygap": 1, "colorbar_thickness": 10}
    heatmap = go.Heatmap(style, z=counts, y=_WEEKDAYS, hovertemplate="%{y} %{x}:00: %{z:,} orders<extra></extra>")
    figure = new_figure([heatmap], "hour", None)
    figure.update_yaxes(autorange="reversed", showgrid=False).update_xaxes(showgrid=False)
    return Chart("Orders by weekday and hour", "On the shop's clock.", figure)


def _histogram(title: str, values: Longs, x_title: str, y_title: str, end: int | None = None) -> Chart:
    """The last bin also holds all the values beyond `end`, which by default is the 99th percentile."""
    start = int(values.min())
    end = max(end or _percentile_99(values), start)
    width = _bin_width(end - start)
    counts = np.bincount((np.minimum(values, end) - start) // width)
    lows = (start + width * np.arange(len(counts))).tolist()
    labels = [f"{low}" if width == 1 else f"{low}\N{EN DASH}{low + width - 1}" for low in lows]
    caption = f"The median is {np.median(values):g}."
    if values.max() > end:
        labels[-1] = f"{lows[-1]}+"
        caption += f" The last column is {lows[-1]} or more."
    middles = np.array(lows) + (width - 1) / 2
    return Chart(title, caption, with_whole_ticks(columns(middles, labels, counts, x_title, y_title)))


def _percentile_99(values: Longs) -> int:
    return int(np.quantile(values, 0.99, method="higher"))


def _bin_width(span: int) -> int:
    return span // _MAX_BINS + 1


def _top(values: np.ndarray, eligible: np.ndarray) -> Longs:
    """Returns the indices of the highest eligible values, highest first."""
    indices = np.flatnonzero(eligible)
    return indices[np.argsort(-values[indices], kind="stable")[:_MAX_RANKED]]


def _rates(bins: Longs, hits: np.ndarray, trials: np.ndarray, first_bin: int = 0) -> tuple[Longs, np.ndarray]:
    """Returns the bins that have enough trials, and the rate of hits in each."""
    hits_by_bin, trials_by_bin = np.bincount(bins, hits), np.bincount(bins, trials)
    shown = first_bin + np.flatnonzero(trials_by_bin[first_bin:] >= _MIN_TRIALS)
    return shown, hits_by_bin[shown] / trials_by_bin[shown]


def _rate_chart(
    title: str, caption: str, x_title: str, x: Longs, rates: np.ndarray, y_title: str = "lines that are reorders"
) -> Iterator[Chart]:
    """Yields the chart, unless it would have fewer than two points."""
    if len(x) > 1:
        figure = new_figure([line(x, rates, hovertemplate="%{x}: %{y:.1%}<extra></extra>")], x_title, y_title)
        yield Chart(title, caption, with_whole_ticks(figure).update_yaxes(tickformat=".0%", rangemode="tozero"))
