"""Charts of how well the model says who will order, and what they are running out of."""

from collections.abc import Iterator, Mapping

from buyagain_training.evaluation.due import MODEL, DueScores, ReminderScores, WindowScores
from buyagain_training.report.drawing import GREEN, GREY, Chart, horizontal_bars
from buyagain_training.report.model_charts import calibration_chart


def due_numbers(scores: DueScores | None) -> dict[str, str]:
    ranges = scores["next_order"] if scores else None
    return {"Next orders within their 80% range": f"{ranges['coverage']:.0%}"} if ranges else {}


def due_charts(scores: DueScores | None) -> Iterator[Chart]:
    if not scores:
        return
    for window in scores["orders"]:
        yield from _window_charts(window)
    if scores["reminders"]:
        yield from _reminder_charts(scores["reminders"])


def _window_charts(window: WindowScores) -> Iterator[Chart]:
    event, methods = f"an order within {window['days']} days", window["methods"]
    losses = {name: scores["log_loss"] for name, scores in methods.items()}
    caption = f"How wrong the probabilities were, in {window['cases']:,} cases. Lower is better."
    yield from _bars(f"Log loss for {event}", caption, losses, "log loss", ".3f")
    aucs = {name: scores["auc"] for name, scores in methods.items()}
    caption = "How often a customer who ordered was ranked above one who did not."
    yield from _bars(f"AUC for {event}", caption, aucs, "AUC", ".3f")
    yield from calibration_chart(f"chance of {event}", "customers ordered", window["calibration"]["bins"])


def _reminder_charts(reminders: ReminderScores) -> Iterator[Chart]:
    caption = f"The share of reminded products that were bought within {reminders['days']} days."
    yield from _bars("Reminders, one for each customer on average", caption, reminders["precision"], "bought", ".0%")
    title = "Reminders, as many as the usual-gap rule sends"
    yield from _bars(title, caption, reminders["precision_at_rule"], "bought", ".0%")


def _bars(title: str, caption: str, values: Mapping[str, float | None], axis: str, form: str) -> Iterator[Chart]:
    if known := {name: value for name, value in values.items() if value is not None}:
        colours = [GREEN if name == MODEL else GREY for name in known]
        yield Chart(
            title, caption, horizontal_bars(list(known), list(known.values()), axis, form, marker_color=colours)
        )
