"""Puts the charts on one page, with Plotly inside it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from jinja2 import Template
from plotly.offline import get_plotlyjs

from buyagain.bundle.contents import Bundle
from buyagain.clock import to_datetime
from buyagain_training.progress import step
from buyagain_training.report.drawing import Chart
from buyagain_training.report.model_charts import ModelCharts
from buyagain_training.report.shop_charts import ShopCharts
from buyagain_training.sales import Sales


class Part(NamedTuple):
    title: str
    text: str
    figures: dict[str, str]
    groups: dict[str, list[Chart]]


def report(sales: Sales, bundle: Bundle | None) -> str:
    with step("Charts of the shop"):
        parts = [_shop(sales)]
    with step("Charts of the model"):
        parts.append(_model(sales, bundle) if bundle else Part("The model", "No model is active yet.", {}, {}))
    page = Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)
    return str(page.render(parts=parts, plotly=get_plotlyjs(), today=f"{datetime.now(UTC):%d %B %Y}".lstrip("0")))


def _shop(sales: Sales) -> Part:
    charts, (times, offsets) = ShopCharts(sales), sales.orders[:2]
    text = "A reorder is a product that the customer has bought before. Rates leave out each customer's first order."
    if sales.calendar == "dates":
        first, last = (to_datetime(int(times[one]), int(offsets[one])) for one in (times.argmin(), times.argmax()))
        text = f"Orders from {first:%Y-%m-%d} to {last:%Y-%m-%d}. {text}"
    if sales.share < 1:
        text += f" All figures are of a sample: {sales.share:.1%} of the customers."
    groups = {"Orders": charts.orders(), "Products": charts.products(), "Reorders": charts.reorders()}
    return Part("The shop", text, charts.figures(), {title: list(some) for title, some in groups.items()})


def _model(sales: Sales, bundle: Bundle) -> Part:
    charts, manifest = ModelCharts(bundle, sales.catalogue), bundle.manifest
    text = (
        f"Model {manifest.version}, preset {manifest.preset}. Its scores are on orders that were held out of training: "
        f"{manifest.split.in_words()}."
    )
    if manifest.rule:
        text += f" It did not beat the rule “{manifest.rule}” there, so that rule chooses the baskets."
    if sales.summary() != manifest.data:
        text += " The shop's orders have changed since it was trained."
    groups = {"Accuracy": list(charts.accuracy()), "Inside it": list(charts.workings())}
    return Part("The model", text, charts.figures(), groups)
