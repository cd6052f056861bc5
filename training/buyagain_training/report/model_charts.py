"""Charts of the model, from the held-out scores that training left in its bundle."""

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
from buyagain_training.evaluation.scoring import EVALUATION_FILE, FORESTS_ALONE, MODEL
from buyagain_training.report.drawing import GREEN, GREY, ORANGE, PALETTE, Chart, as_text, figure, line, ranking

_Z = 1.96  # standard errors to each side of a 95% interval
_FEATURES, _MAPPED, _MIN_MAPPED = 20, 1_200, 20
_MIN_IN_BIN = 10


class ModelCharts:
    def __init__(self, bundle: Bundle, catalogue: Catalogue) -> None:
        self._bundle, self._catalogue = bundle, catalogue
        self._held_out: dict[str, Any] = json.loads(bundle.files[EVALUATION_FILE])
        self._scores = {name: one for name, one in self._held_out["scores"].items() if one["f1"] is not None}

    def figures(self) -> dict[str, str]:
        if not self._scores:
            return {}
        ours, rule = self._scores[MODEL]["f1"], max(self._scores[name]["f1"] for name in BASELINES)
        figures = {"F1 on held-out orders": f"{ours:.3f}", "The best simple rule": f"{rule:.3f}"}
        figures |= {"Gain over that rule": f"{ours / rule - 1:+.0%}"} if rule else {}
        return figures | {
            "Predicted products that are bought": f"{self._scores[MODEL]['precision']:.0%}",
            "Reorders that are predicted": f"{self._scores[MODEL]['recall']:.0%}",
            "Held-out orders": f"{self._held_out['orders']:,}",
        }

    def accuracy(self) -> Iterator[Chart]:
        if self._scores:
            yield self._against_baselines()
            if len(self._held_out["by_history"]) > 1:
                yield self._by_history()
            yield self._by_threshold()
        for name, what in (("reorder model", "products were bought"), ("None model", "orders held no reorder")):
            bins = [
                one
                for one in self._held_out["calibration"].get(name, {"bins": []})["bins"]
                if one["count"] >= _MIN_IN_BIN
            ]
            if bins:
                yield _calibration(name, what, bins)

    def workings(self) -> Iterator[Chart]:
        booster = lgb.Booster(model_str=self._bundle.forest_text("reorder"))
        gains = booster.feature_importance("gain")
        if len(top := np.argsort(-gains)[: min(_FEATURES, np.count_nonzero(gains))]):
            by_name = {one.name: one.title for one in REORDER_FEATURES}
            titles = [by_name[booster.feature_name()[one]] for one in top]
            drawn = ranking(titles, gains[top] / gains.sum(), "share of the trees' gain", ".1%", longest=48)
            yield Chart("What the model goes by", "Features that overlap share their credit by chance.", drawn)
        yield from self._map()

    def _against_baselines(self) -> Chart:
        scores = {name: one for name, one in self._scores.items() if name != ALWAYS_NONE}
        names = sorted(scores, key=lambda name: -scores[name]["f1"])
        drawn = ranking(
            names,
            [scores[name]["f1"] for name in names],
            "F1",
            ".3f",
            marker_color=[GREEN if name == MODEL else GREY for name in names],
            error_x={"array": [_Z * (scores[name]["f1_error"] or 0) for name in names], "color": "#1d2420"},
        )
        caption = "F1 is 1 when the basket is exactly the order's reorders. Bars show 95% intervals."
        return Chart("F1 against the baselines", caption, drawn)

    def _by_history(self) -> Chart:
        bands, lines = self._held_out["by_history"], []
        for name, colour in zip((MODEL, *BASELINES), (GREEN, ORANGE, GREY), strict=True):
            scores = [band[name] for band in bands.values()]
            errors = {"array": [_Z * (one["f1_error"] or 0) for one in scores], "thickness": 1, "width": 3}
            lines.append(line(list(bands), [one["f1"] for one in scores], name, colour, error_y=errors))
        drawn = figure(lines, "earlier orders", "F1").update_xaxes(type="category").update_yaxes(hoverformat=".3f")
        return Chart("F1 by length of history", "On held-out orders with a reorder, with 95% intervals.", drawn)

    def _by_threshold(self) -> Chart:
        thresholds, values = zip(*self._held_out["by_threshold"], strict=True)
        ours = self._scores.get(FORESTS_ALONE, self._scores[MODEL])["f1"]
        level = line([thresholds[0], thresholds[-1]], [ours, ours], "F1 maximisation", mode="lines")
        drawn = figure([level, line(thresholds, values, "one threshold for all", GREY)], "threshold", "F1")
        caption = (
            f"Sizing each basket by its expected F1 gives {ours:.3f}. "
            f"The best single threshold, chosen with hindsight, gives {max(values):.3f}."
        )
        return Chart("F1 by threshold", caption, drawn.update_yaxes(hoverformat=".3f"))

    def _map(self) -> Iterator[Chart]:
        bundle, catalogue = self._bundle, self._catalogue
        with_vectors = bundle.items.graph.popular[bundle.items.features.vectors[bundle.items.graph.popular].any(axis=1)]
        rows = [row for row in with_vectors.tolist() if bundle.items.product_ids[row] in catalogue.keys][:_MAPPED]
        if len(rows) < _MIN_MAPPED:
            return
        points = TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, random_state=0).fit_transform(
            bundle.items.features.vectors[rows]
        )
        products = [catalogue.products[catalogue.keys[bundle.items.product_ids[row]]] for row in rows]
        groups = [one.department or one.category for one in products]
        common = [group for group, _ in Counter(filter(None, groups)).most_common(len(PALETTE))]
        traces = []
        for group, colour in (*zip(common, PALETTE, strict=False), (None, GREY if common else GREEN)):
            if chosen := [i for i, own in enumerate(groups) if (own if own in common else None) == group]:
                names = [as_text(products[i].name or products[i].id, 120) for i in chosen]
                style = {"mode": "markers", "marker": {"color": colour, "size": 6, "opacity": 0.8}, "hoverinfo": "text"}
                x, y = points[chosen].T
                traces.append(go.Scatter(style, x=x, y=y, hovertext=names, name=as_text(group or "other", 24)))
        drawn = figure(traces, None, None, 500).update_xaxes(visible=False).update_yaxes(visible=False)
        caption = f"The {len(rows):,} best sellers, by t-SNE of their vectors. Near products turn up in like baskets."
        yield Chart("A map of the products", caption, drawn)


def _calibration(name: str, what: str, bins: list[dict[str, Any]]) -> Chart:
    predicted, actual, counts = (np.array([one[field] for one in bins]) for field in ("predicted", "actual", "count"))
    errors = {"array": _Z * np.sqrt(predicted * (1 - predicted) / counts), "thickness": 1, "width": 3}
    hover = "%{x:.1%} predicted, %{y:.1%} of %{customdata:,}<extra></extra>"
    ideal = line([0, 1], [0, 1], colour=GREY, mode="lines", line_dash="dot", hoverinfo="skip")
    drawn = figure(
        [ideal, line(predicted, actual, error_y=errors, customdata=counts, hovertemplate=hover)], "predicted", "actual"
    )
    drawn.update_xaxes(tickformat=".0%", range=[0, 1]).update_yaxes(tickformat=".0%", range=[0, 1])
    return Chart(
        f"Calibration of the {name}", f"How often {what}, by the chance given. The dotted line is perfect.", drawn
    )
