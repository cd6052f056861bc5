"""Puts the charts on one page, with Plotly inside it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from jinja2 import Template
from plotly.offline import get_plotlyjs

from buyagain.bundle.contents import Bundle
from buyagain.clock import to_datetime
from buyagain_training.data.dataset import Dataset
from buyagain_training.report.drawing import Chart
from buyagain_training.report.model_charts import ModelCharts
from buyagain_training.report.shop_charts import ShopCharts
from buyagain_training.runtime.progress import step


class WindowTargets(NamedTuple):
    title: str
    text: str
    figures: dict[str, str]
    groups: dict[str, list[Chart]]


def report(dataset: Dataset, bundle: Bundle | None) -> str:
    with step("Charts of the shop"):
        parts = [_shop(dataset)]
    with step("Charts of the model"):
        parts.append(
            _model(dataset, bundle) if bundle else WindowTargets("The model", "No model is active yet.", {}, {})
        )
    page = Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)
    return str(page.render(parts=parts, plotly=get_plotlyjs(), today=f"{datetime.now(UTC):%d %B %Y}".lstrip("0")))


def _shop(dataset: Dataset) -> WindowTargets:
    charts, (times, offsets) = ShopCharts(dataset), dataset.orders[:2]
    text = "A reorder is a product that the customer has bought before. Rates leave out each customer's first order."
    if dataset.calendar == "dates":
        first, last = (to_datetime(int(times[one]), int(offsets[one])) for one in (times.argmin(), times.argmax()))
        text = f"Orders from {first:%Y-%m-%d} to {last:%Y-%m-%d}. {text}"
    if dataset.sampling.share < 1:
        text += f" All figures are of a sample: {dataset.sampling.share:.1%} of the customers."
    groups = {"Orders": charts.orders(), "Products": charts.products(), "Reorders": charts.reorders()}
    return WindowTargets("The shop", text, charts.figures(), {title: list(some) for title, some in groups.items()})


def _model(dataset: Dataset, bundle: Bundle) -> WindowTargets:
    charts, manifest = ModelCharts(bundle, dataset.catalogue), bundle.manifest
    text = (
        f"Model {manifest.version}, preset {manifest.preset}. Its scores are on orders that were held out of training: "
        f"{manifest.split.in_words()}."
    )
    if manifest.rule:
        text += f" It did not beat the rule “{manifest.rule}” there, so that rule chooses the baskets."
    if dataset.summary() != manifest.data:
        text += " The shop's orders have changed since it was trained."
    groups = {"Accuracy": list(charts.accuracy()), "Inside it": list(charts.workings())}
    return WindowTargets("The model", text, charts.figures(), groups)
