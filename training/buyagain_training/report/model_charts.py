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
from buyagain_training.evaluation.findings import F1_IN_WORDS, RULES_IN_WORDS, basket_finding
from buyagain_training.evaluation.promotion import ACTIVE
from buyagain_training.evaluation.scoring import ENSEMBLE, EVALUATION_FILE, MODEL, MODEL_ALONE
from buyagain_training.report.drawing import (
    GREEN,
    GREY,
    ORANGE,
    PALETTE,
    Chart,
    as_label,
    line,
    method_bars,
    named_bars,
    new_figure,
)

_Z_95 = 1.96  # A 95% interval reaches this many standard errors to each side.
_MAX_FEATURES = 20
_MIN_MAP_PRODUCTS, _MAX_MAP_PRODUCTS = 20, 1_200
_MIN_BIN_COUNT = 10
_MAX_HOVER_LENGTH, _MAX_LEGEND_LENGTH = 120, 24
_CALIBRATIONS = {
    "reorder model": ("The chance that a product is bought", "products were bought"),
    "None model": ("The chance that an order has no reorder", "orders held no reorder"),
}
_METHOD_LABELS = {name: words.capitalize() for name, words in RULES_IN_WORDS.items()} | {
    MODEL_ALONE: "The model, which is not served",
    ENSEMBLE: "buyagain's ensemble, for exports",
    ACTIVE: "The model that was active before",
}


class ModelCharts:
    def __init__(self, bundle: Bundle, catalogue: Catalogue) -> None:
        self._bundle, self._catalogue = bundle, catalogue
        self._evaluation: dict[str, Any] = json.loads(bundle.files[EVALUATION_FILE])
        self._scores = {name: scores for name, scores in self._evaluation["scores"].items() if scores["f1"] is not None}
        self.due_scores: DueScores | None = self._evaluation.get("due")

    def finding(self) -> str:
        return basket_finding(self._evaluation["scores"], self._bundle.manifest.rule)

    def headline_numbers(self) -> dict[str, str]:
        if not self._scores:
            return {}
        model = self._scores[MODEL]
        return {
            "Reorders that the basket finds": f"{model['recall']:.0%}",
            "Products in it that are bought": f"{model['precision']:.0%}",
            "Products in a basket": f"{model['basket_size']:.1f}",
            "Orders with a reorder that were scored": f"{self._evaluation['orders_with_a_reorder']:,}",
        }

    def accuracy(self) -> Iterator[Chart]:
        if self._scores:
            yield self._against_baselines()
            if len(self._evaluation["by_history"]) > 1:
                yield self._by_history()

    def details(self) -> Iterator[Chart]:
        for name, (title, event) in _CALIBRATIONS.items():
            report = self._evaluation["calibration"].get(name, {"bins": []})
            yield from calibration_chart(title, event, report["bins"])
        if self._scores:
            yield self._by_threshold()

    def internals(self) -> Iterator[Chart]:
        yield from self._feature_importance()
        yield from self._product_map()

    def _against_baselines(self) -> Chart:
        f1s = {name: scores["f1"] for name, scores in self._scores.items() if name != ALWAYS_NONE}
        caption = f"The mean F1 of each. {F1_IN_WORDS}"
        if error := self._scores[MODEL]["f1_error"]:
            caption += f" With 95% confidence, buyagain's is right to within {_Z_95 * error:.3f}."
        return Chart("The baskets against simple rules", caption, bars=method_bars(f1s, ".3f", MODEL, _METHOD_LABELS))

    def _by_history(self) -> Chart:
        bands = self._evaluation["by_history"]
        band_labels = [band.replace(" to ", "\N{EN DASH}") for band in bands]
        lines = []
        for name, colour in zip((MODEL, *BASELINES), (GREEN, ORANGE, GREY), strict=True):
            f1s = [band[name]["f1"] for band in bands.values()]
            margins = [_Z_95 * (band[name]["f1_error"] or 0) for band in bands.values()]
            errors = {"array": margins, "thickness": 1, "width": 3}
            lines.append(line(band_labels, f1s, _METHOD_LABELS.get(name, name), colour, error_y=errors))
        figure = new_figure(lines, "the customer's earlier orders", "F1")
        figure.update_xaxes(type="category").update_yaxes(hoverformat=".3f", rangemode="tozero")
        caption = "The same scores, by how well the shop knew the customer. The whiskers are 95% intervals."
        return Chart("New customers and regulars", caption, figure)

    def _by_threshold(self) -> Chart:
        thresholds, f1s = zip(*self._evaluation["by_threshold"], strict=True)
        # The thresholds apply to the model's probabilities, so they are compared with it even if a baseline is served.
        model_f1 = self._scores.get(MODEL_ALONE, self._scores[MODEL])["f1"]
        maximised = line([thresholds[0], thresholds[-1]], [model_f1, model_f1], "sized by expected F1", mode="lines")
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
        caption = (
            "Each feature's share of the trees' gain. “It” is a product, and “they” are the customer. "
            "Features that overlap share their credit by chance."
        )
        yield Chart("What the model goes by", caption, bars=named_bars(titles, shares, ".1%"))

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
        caption = f"The {len(rows):,} best sellers, placed by t-SNE. Neighbours turn up in similar baskets."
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
            names = [as_label(products[index].name or products[index].id, _MAX_HOVER_LENGTH) for index in members]
            style = {"mode": "markers", "marker": {"color": colour, "size": 6, "opacity": 0.8}, "hoverinfo": "text"}
            x, y = points[members].T
            yield go.Scatter(style, x=x, y=y, hovertext=names, name=as_label(group or "other", _MAX_LEGEND_LENGTH))


def calibration_chart(title: str, event: str, all_bins: list[Bin]) -> Iterator[Chart]:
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
    axis = {"tickformat": ".0%", "range": [-0.03, 1.03], "dtick": 0.25}
    figure.update_xaxes(axis).update_yaxes(axis)
    caption = f"How often {event}, by the chance that was given. On the dotted line, the chances are exactly right."
    yield Chart(title, caption, figure)
