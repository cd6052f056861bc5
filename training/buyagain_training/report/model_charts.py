"""Charts of the model, from its bundle and the test scores that training left there."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import lightgbm as lgb
import numpy as np
import plotly.graph_objects as go
from sklearn.manifold import TSNE

from buyagain.bundle.contents import Bundle
from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES
from buyagain.engine.reorder.columns import REORDER_FEATURES
from buyagain.inference.catalogue import Catalogue
from buyagain.store.records import Product
from buyagain_training.evaluation.calibration import Bin
from buyagain_training.evaluation.due import DueScores
from buyagain_training.evaluation.scoring import EVALUATION_FILE, MODEL, MODEL_ALONE
from buyagain_training.report.drawing import (
    GREEN,
    GREY,
    MAX_HOVER_LENGTH,
    ORANGE,
    PALETTE,
    Chart,
    as_label,
    horizontal_bars,
    line,
    new_figure,
)

_Z_95 = 1.96  # A 95% interval reaches this many standard errors to each side.
_MAX_FEATURES = 20
_MIN_MAP_PRODUCTS, _MAX_MAP_PRODUCTS = 20, 1_200
_MIN_BIN_COUNT = 10
_CALIBRATED_EVENTS = {"reorder model": "products were bought", "None model": "orders held no reorder"}


class ModelCharts:
    def __init__(self, bundle: Bundle, catalogue: Catalogue) -> None:
        self._bundle, self._catalogue = bundle, catalogue
        self._evaluation: dict[str, Any] = json.loads(bundle.files[EVALUATION_FILE])
        self._scores = {name: scores for name, scores in self._evaluation["scores"].items() if scores["f1"] is not None}
        self.due_scores: DueScores | None = self._evaluation.get("due")

    def headline_numbers(self) -> dict[str, str]:
        if not self._scores:
            return {}
        model = self._scores[MODEL]
        baseline_f1 = max(self._scores[name]["f1"] for name in BASELINES)
        numbers = {"F1 on held-out orders": f"{model['f1']:.3f}", "The best simple rule": f"{baseline_f1:.3f}"}
        if baseline_f1:
            numbers["Gain over that rule"] = f"{model['f1'] / baseline_f1 - 1:+.0%}"
        return numbers | {
            "Predicted products that are bought": f"{model['precision']:.0%}",
            "Reorders that are predicted": f"{model['recall']:.0%}",
            "Held-out orders": f"{self._evaluation['orders']:,}",
        }

    def accuracy(self) -> Iterator[Chart]:
        if self._scores:
            yield self._against_baselines()
            if len(self._evaluation["by_history"]) > 1:
                yield self._by_history()
            yield self._by_threshold()
        for name, event in _CALIBRATED_EVENTS.items():
            report = self._evaluation["calibration"].get(name, {"bins": []})
            yield from calibration_chart(name, event, report["bins"])

    def internals(self) -> Iterator[Chart]:
        yield from self._feature_importance()
        yield from self._product_map()

    def _against_baselines(self) -> Chart:
        scores = self._scores
        names = sorted((name for name in scores if name != ALWAYS_NONE), key=lambda name: -scores[name]["f1"])
        figure = horizontal_bars(
            names,
            [scores[name]["f1"] for name in names],
            "F1",
            ".3f",
            marker_color=[GREEN if name == MODEL else GREY for name in names],
            error_x={"array": [_Z_95 * (scores[name]["f1_error"] or 0) for name in names], "color": "#1d2420"},
        )
        caption = "F1 is 1 when the basket is exactly the order's reorders. Bars show 95% intervals."
        return Chart("F1 against the baselines", caption, figure)

    def _by_history(self) -> Chart:
        bands = self._evaluation["by_history"]
        lines = []
        for name, colour in zip((MODEL, *BASELINES), (GREEN, ORANGE, GREY), strict=True):
            f1s = [band[name]["f1"] for band in bands.values()]
            margins = [_Z_95 * (band[name]["f1_error"] or 0) for band in bands.values()]
            lines.append(line(list(bands), f1s, name, colour, error_y={"array": margins, "thickness": 1, "width": 3}))
        figure = new_figure(lines, "earlier orders", "F1").update_xaxes(type="category").update_yaxes(hoverformat=".3f")
        return Chart("F1 by length of history", "On held-out orders with a reorder, with 95% intervals.", figure)

    def _by_threshold(self) -> Chart:
        thresholds, f1s = zip(*self._evaluation["by_threshold"], strict=True)
        # The thresholds apply to the model's probabilities, so they are compared with it even if a baseline is served.
        model_f1 = self._scores.get(MODEL_ALONE, self._scores[MODEL])["f1"]
        maximised = line([thresholds[0], thresholds[-1]], [model_f1, model_f1], "F1 maximisation", mode="lines")
        figure = new_figure([maximised, line(thresholds, f1s, "one threshold for all", GREY)], "threshold", "F1")
        caption = (
            f"Sizing each basket by its expected F1 gives {model_f1:.3f}. "
            f"The best single threshold, chosen with hindsight, gives {max(f1s):.3f}."
        )
        return Chart("F1 by threshold", caption, figure.update_yaxes(hoverformat=".3f"))

    def _feature_importance(self) -> Iterator[Chart]:
        booster = lgb.Booster(model_str=self._bundle.forest_text("reorder"))
        gains = booster.feature_importance("gain")
        top = np.argsort(-gains)[: min(_MAX_FEATURES, np.count_nonzero(gains))]
        if not len(top):
            return
        title_by_name = {feature.name: feature.title for feature in REORDER_FEATURES}
        titles = [title_by_name[booster.feature_name()[column]] for column in top]
        shares = gains[top] / gains.sum()
        figure = horizontal_bars(titles, shares, "share of the trees' gain", ".1%", max_label_length=48)
        yield Chart("What the model goes by", "Features that overlap share their credit by chance.", figure)

    def _product_map(self) -> Iterator[Chart]:
        items, catalogue = self._bundle.items, self._catalogue
        vectors, popular = items.features.vectors, items.graph.popular
        with_vectors = popular[vectors[popular].any(axis=1)].tolist()
        rows = [row for row in with_vectors if items.product_ids[row] in catalogue.keys][:_MAX_MAP_PRODUCTS]
        if len(rows) < _MIN_MAP_PRODUCTS:
            return
        points = TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, random_state=0).fit_transform(vectors[rows])
        products = [catalogue.products[catalogue.keys[items.product_ids[row]]] for row in rows]
        figure = new_figure(_scatter_by_group(products, points), None, None, height=500)
        figure.update_xaxes(visible=False).update_yaxes(visible=False)
        caption = f"The {len(rows):,} best sellers, by t-SNE of their vectors. Near products turn up in like baskets."
        yield Chart("A map of the products", caption, figure)


def _scatter_by_group(products: list[Product], points: np.ndarray) -> Iterator[go.Scatter]:
    """Gives each of the largest departments or categories a colour, and all the others one more."""
    groups = [product.department or product.category for product in products]
    largest = [group for group, _ in Counter(filter(None, groups)).most_common(len(PALETTE))]
    colours: dict[str | None, str] = dict(zip(largest, PALETTE, strict=False))
    colours[None] = GREY if largest else GREEN
    shown_groups = [group if group in colours else None for group in groups]
    for group, colour in colours.items():
        if members := [index for index, shown in enumerate(shown_groups) if shown == group]:
            names = [as_label(products[index].name or products[index].id, MAX_HOVER_LENGTH) for index in members]
            style = {"mode": "markers", "marker": {"color": colour, "size": 6, "opacity": 0.8}, "hoverinfo": "text"}
            x, y = points[members].T
            yield go.Scatter(style, x=x, y=y, hovertext=names, name=as_label(group or "other", 24))


def calibration_chart(name: str, event: str, all_bins: list[Bin]) -> Iterator[Chart]:
    """Yields nothing if no bin has enough cases."""
    if not (bins := [bin_ for bin_ in all_bins if bin_["count"] >= _MIN_BIN_COUNT]):
        return
    predicted = np.array([bin_["predicted"] for bin_ in bins])
    actual = np.array([bin_["actual"] for bin_ in bins])
    counts = np.array([bin_["count"] for bin_ in bins])
    errors = {"array": _Z_95 * np.sqrt(predicted * (1 - predicted) / counts), "thickness": 1, "width": 3}
    hover = "%{x:.1%} predicted, %{y:.1%} of %{customdata:,}<extra></extra>"
    ideal = line([0, 1], [0, 1], colour=GREY, mode="lines", line_dash="dot", hoverinfo="skip")
    observed = line(predicted, actual, error_y=errors, customdata=counts, hovertemplate=hover)
    figure = new_figure([ideal, observed], "predicted", "actual")
    figure.update_xaxes(tickformat=".0%", range=[0, 1]).update_yaxes(tickformat=".0%", range=[0, 1])
    caption = f"How often {event}, by the chance given. The dotted line is perfect."
    yield Chart(f"Calibration of the {name}", caption, figure)
