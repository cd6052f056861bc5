"""Puts the charts on one page, with Plotly inside it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from jinja2 import Template
from plotly.offline import get_plotlyjs

from buyagain.bundle.contents import Bundle
from buyagain.clock import to_datetime
from buyagain_training.data.dataset import Dataset
from buyagain_training.evaluation.due import DueScores
from buyagain_training.evaluation.findings import reminder_finding
from buyagain_training.report.drawing import Chart
from buyagain_training.report.due_charts import due_charts, due_details, due_numbers
from buyagain_training.report.model_charts import ModelCharts
from buyagain_training.report.shop_charts import ShopCharts
from buyagain_training.runtime.progress import step


class _Section(NamedTuple):
    title: str
    text: str
    numbers: dict[str, str]  # The headline numbers, by label.
    groups: dict[str, list[Chart]]  # The charts, by subheading, which may be empty.
    finding: str | None = None


def report(dataset: Dataset, bundle: Bundle | None) -> str:
    """Returns the page's HTML. What a shop's manager asks first comes first, and the model's workings last."""
    with step("Charts of the shop"):
        sections = [_shop_section(dataset)]
    if bundle:
        with step("Charts of the model"):
            charts = ModelCharts(bundle, dataset.catalogue)
            due = _due_sections(charts.due_scores)
            sections = [_basket_section(dataset, bundle, charts), *due, *sections, _detail_section(bundle, charts)]
    else:
        sections.append(_Section("The model", "No model is active yet.", {}, {}))
    template = Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)
    today = f"{datetime.now(UTC):%d %B %Y}".lstrip("0")
    return str(template.render(sections=sections, plotly=get_plotlyjs(), today=today))


def _shop_section(dataset: Dataset) -> _Section:
    text = (
        "A line is one product in one order, and a reorder if the customer has bought that product before. "
        "Rates leave out each customer's first order. Postage, fees and the like are left out."
    )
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


def _basket_section(dataset: Dataset, bundle: Bundle, charts: ModelCharts) -> _Section:
    text = (
        "A reorder is a product that the customer has bought before. To test the model, some orders were held out "
        f"of its training: {bundle.manifest.split.in_words()}. It predicted their reorders from earlier orders alone."
    )
    if dataset.summary() != bundle.manifest.data:
        text += " The shop's orders have changed since."
    groups = {"": list(charts.accuracy())}
    return _Section("What customers buy again", text, charts.headline_numbers(), groups, charts.finding())


def _due_sections(scores: DueScores | None) -> list[_Section]:
    """Returns no section for a shop without dates, or whose held-out orders span under a week."""
    if not scores or not scores["orders"]:
        return []
    text = (
        "On a few days of the held-out period, the model predicted who would order and what. No reminder was sent, "
        "so this shows how often one would have been right. Only an experiment shows whether it sells more."
    )
    groups = {"": list(due_charts(scores))}
    return [_Section("Who is due", text, due_numbers(scores), groups, reminder_finding(scores))]


def _detail_section(bundle: Bundle, charts: ModelCharts) -> _Section:
    groups = {
        "Baskets": list(charts.details()),
        "Who is due": list(due_details(charts.due_scores)) if charts.due_scores else [],
        "Inside the model": list(charts.internals()),
    }
    return _Section("For analysts", f"Model {bundle.manifest.version}, preset {bundle.manifest.preset}.", {}, groups)
