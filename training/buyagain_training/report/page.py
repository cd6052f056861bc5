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
from buyagain_training.report.due_charts import due_charts, due_numbers
from buyagain_training.report.model_charts import ModelCharts
from buyagain_training.report.shop_charts import ShopCharts
from buyagain_training.runtime.progress import step


class _Section(NamedTuple):
    title: str
    text: str
    numbers: dict[str, str]  # The headline numbers, by label.
    groups: dict[str, list[Chart]]  # The charts, by subheading.


def report(dataset: Dataset, bundle: Bundle | None) -> str:
    """Returns the page's HTML."""
    with step("Charts of the shop"):
        shop = _shop_section(dataset)
    with step("Charts of the model"):
        model = _model_section(dataset, bundle)
    template = Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)
    today = f"{datetime.now(UTC):%d %B %Y}".lstrip("0")
    return str(template.render(sections=[shop, model], plotly=get_plotlyjs(), today=today))


def _shop_section(dataset: Dataset) -> _Section:
    text = "A reorder is a product that the customer has bought before. Rates leave out each customer's first order."
    if dataset.calendar == "dates":
        times, offsets = dataset.orders.times, dataset.orders.offsets
        first, last = (
            to_datetime(int(times[order]), int(offsets[order])) for order in (times.argmin(), times.argmax())
        )
        text = f"Orders from {first:%Y-%m-%d} to {last:%Y-%m-%d}. {text}"
    if dataset.sampling.share < 1:
        text += f" All figures are of a sample: {dataset.sampling.share:.1%} of the customers."
    charts = ShopCharts(dataset)
    groups = {"Orders": list(charts.orders()), "Products": list(charts.products()), "Reorders": list(charts.reorders())}
    return _Section("The shop", text, charts.headline_numbers(), groups)


def _model_section(dataset: Dataset, bundle: Bundle | None) -> _Section:
    if not bundle:
        return _Section("The model", "No model is active yet.", {}, {})
    manifest = bundle.manifest
    text = (
        f"Model {manifest.version}, preset {manifest.preset}. Its scores are on orders that were held out of training: "
        f"{manifest.split.in_words()}."
    )
    if manifest.rule:
        text += f" It did not beat the rule “{manifest.rule}” there, so that rule chooses the baskets."
    if dataset.summary() != manifest.data:
        text += " The shop's orders have changed since it was trained."
    charts = ModelCharts(bundle, dataset.catalogue)
    groups = {
        "Accuracy": list(charts.accuracy()),
        "Who is due": list(due_charts(charts.due_scores)),
        "Inside it": list(charts.internals()),
    }
    return _Section("The model", text, charts.headline_numbers() | due_numbers(charts.due_scores), groups)
