"""Charts of the shop's orders. One that the data cannot support is left out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import plotly.graph_objects as go

from buyagain.engine.history import DAY, HOUR
from buyagain.engine.kernel import Longs
from buyagain.engine.reorder.columns import Clock
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.cart_order import has_cart_order
from buyagain_training.report.drawing import GREEN, Chart, columns, figure, line, ranking

_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_SHOWN = 15  # bars in a ranking
_LEAST = 30  # lines or orders behind a rate
_MAX_COLUMNS = 60
_KAGGLE_GAP = 30  # days; it stands for that or more


class ShopCharts:
    """A rate of reorders leaves out first orders, which cannot hold one."""

    def __init__(self, dataset: Dataset) -> None:
        self._sales, self._clock = dataset, dataset.traits.clock
        self._later = dataset.follows()
        self._again = ~dataset.first_purchases
        self._reorders = np.add.reduceat(self._again, dataset.orders.starts[:-1], dtype=np.int64)
        self._chances = dataset.sizes * self._later
        local = dataset.local_times()
        self._days, self._hours = local // DAY, local % DAY // HOUR
        self._gaps = np.diff(self._days, prepend=0).clip(0) * self._later

    def figures(self) -> dict[str, str]:
        dataset, later = self._sales, self._later
        figures = {
            "Customers": f"{len(dataset.histories):,}",
            "Orders": f"{len(later):,}",
            "Products sold": f"{np.count_nonzero(self._by_product[0]):,}",
            "Products in an order": f"{dataset.sizes.mean():.1f}",
        }
        if later.any():
            figures["Lines that are reorders"] = f"{self._reorders.sum() / self._chances.sum():.0%}"
            figures["Orders with no reorder"] = f"{(self._reorders[later] == 0).mean():.1%}"
        return figures

    def orders(self) -> Iterator[Chart]:
        dataset, weekdays = self._sales, (self._days + 3) % 7
        if self._clock == Clock.hours:
            cells = np.bincount(weekdays * 24 + self._hours, minlength=7 * 24).reshape(7, 24)
            style = {"colorscale": ["#f4f5f2", GREEN], "xgap": 1, "ygap": 1, "colorbar_thickness": 10}
            heat = go.Heatmap(style, z=cells, y=_WEEKDAYS, hovertemplate="%{y} %{x}:00: %{z:,} orders<extra></extra>")
            drawn = figure([heat], "hour", None).update_yaxes(autorange="reversed", showgrid=False)
            yield Chart("Orders by weekday and hour", "On the shop's clock.", drawn.update_xaxes(showgrid=False))
        elif self._clock == Clock.days:
            drawn = columns(_WEEKDAYS, np.bincount(weekdays, minlength=7), None, "orders")
            yield Chart("Orders by weekday", "The orders have no time of day.", drawn)
        if self._clock >= Clock.days and self._later.any():
            yield self._histogram("Days between orders", self._gaps[self._later], "days", "orders", self._longest_gap)
        yield self._histogram("Basket sizes", dataset.sizes, "different products", "orders")
        yield self._histogram("Orders per customer", np.diff(dataset.first_orders), "orders", "customers")

    def products(self) -> Iterator[Chart]:
        for level, (names, sold, _, _) in self._levels.items():
            top = _top(sold, sold > 0)
            title = "Top products" if level == "product" else f"Sales by {level}"
            share = sold[top].sum() / sold.sum()
            caption = f"{len(top)} of {np.count_nonzero(sold):,}, with {share:.0%} of all lines."
            yield Chart(title, caption, ranking([names[one] for one in top], sold[top], "order lines"))

    def reorders(self) -> Iterator[Chart]:
        for level, (names, _, probabilities, again) in self._levels.items():
            least, rates = max(_LEAST, int(probabilities.sum()) // 20_000), again / np.maximum(probabilities, 1)
            if len(top := _top(rates, probabilities >= least)):
                drawn = ranking([names[one] for one in top], rates[top], "lines that are reorders", ".1%")
                yield Chart(f"Reorder rate by {level}", f"The highest, of those with at least {least:,} lines.", drawn)
        dataset, by_order = self._sales, (self._reorders, self._chances)
        if has_cart_order(dataset, self._later):
            positions = np.arange(len(self._again)) - np.repeat(dataset.orders.starts[:-1], dataset.sizes) + 1
            lines = positions * (positions <= 30), self._again, np.repeat(self._later, dataset.sizes)
            yield from _rate("Reorder rate by cart position", "Position 1 went in first.", "position", *lines, first=1)
        if self._clock == Clock.hours:
            yield from _rate("Reorder rate by hour", "On the shop's clock.", "hour", self._hours, *by_order)
        if self._clock >= Clock.days and self._later.any():
            title, gaps = "Reorder rate by days since the last order", np.minimum(self._gaps, self._longest_gap)
            caption = f"The last point is {self._longest_gap} days or more."
            yield from _rate(title, caption, "days", gaps // (step := _step(self._longest_gap)), *by_order, step=step)
        numbers = np.minimum(np.arange(len(self._later)) - dataset.first_orders[dataset.customers] + 1, 30)
        empty = self._later & (self._reorders == 0), self._later
        caption = "By how many orders the customer has placed, up to 30 or more."
        yield from _rate(
            "Orders with no reorder", caption, "the customer's order", numbers, *empty, what="share of orders"
        )

    @cached_property
    def _longest_gap(self) -> int:
        return _KAGGLE_GAP if self._sales.calendar == "weekdays" else _end_of(self._gaps[self._later])

    @cached_property
    def _by_product(self) -> list[Longs]:
        """Lines, lines after a first order, and reorders."""
        dataset, count = self._sales, len(self._sales.catalogue.products)
        chosen = slice(None), np.repeat(self._later, dataset.sizes), self._again
        return [np.bincount(dataset.orders.products[lines], minlength=count) for lines in chosen]

    @cached_property
    def _levels(self) -> dict[str, tuple[Sequence[str], Longs, Longs, Longs]]:
        products = self._sales.catalogue.products
        sold, probabilities, again = self._by_product
        uses = Counter(one.name for one in products)
        names = [one.name if one.name and uses[one.name] == 1 else f"{one.id} {one.name or ''}" for one in products]
        levels = {"product": (names, sold, probabilities, again)}
        groups = {"department": [one.department for one in products], "aisle": [one.category for one in products]}
        for level, labels in groups.items():
            numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
            codes = np.array([numbers[label] for label in labels])
            sums = [np.bincount(codes, counts).astype(np.int64) for counts in self._by_product]
            if np.count_nonzero(sums[0]) > 1:
                levels[level] = [label or "(none)" for label in numbers], sums[0], sums[1], sums[2]
        return dict(levels)

    @staticmethod
    def _histogram(title: str, values: Longs, unit: str, counted: str, end: int | None = None) -> Chart:
        """The last column holds all that is beyond it."""
        start, end = int(values.min()), max(end or _end_of(values), int(values.min()))
        step = _step(end - start)
        counts = np.bincount((np.minimum(values, end) - start) // step)
        lows = (start + step * np.arange(len(counts))).tolist()
        labels = [f"{low}" if step == 1 else f"{low}\N{EN DASH}{low + step - 1}" for low in lows]
        caption = f"The median is {np.median(values):g}."
        if values.max() > end:
            labels[-1], caption = f"{lows[-1]}+", f"{caption} The last column is {lows[-1]} or more."
        return Chart(title, caption, columns(labels, counts, unit, counted))


def _end_of(values: Longs) -> int:
    return int(np.quantile(values, 0.99, method="higher"))


def _step(span: int) -> int:
    return span // _MAX_COLUMNS + 1


def _top(values: np.ndarray, allowed: np.ndarray) -> Longs:
    numbers = np.flatnonzero(allowed)
    return numbers[np.argsort(-values[numbers], kind="stable")[:_SHOWN]]


def _rate(
    title: str,
    caption: str,
    unit: str,
    classes: Longs,
    hits: np.ndarray,
    trials: np.ndarray,
    first: int = 0,
    step: int = 1,
    what: str = "lines that are reorders",
) -> Iterator[Chart]:
    hits, trials = np.bincount(classes, hits), np.bincount(classes, trials)
    if len(shown := first + np.flatnonzero(trials[first:] >= _LEAST)) > 1:
        points = line(shown * step, hits[shown] / trials[shown], hovertemplate="%{x}: %{y:.1%}<extra></extra>")
        yield Chart(title, caption, figure([points], unit, what).update_yaxes(tickformat=".0%", rangemode="tozero"))
