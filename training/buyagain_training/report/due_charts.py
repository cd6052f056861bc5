"""Charts of how well the model says who will order, and what they are running out of."""

from collections.abc import Iterator, Mapping

from buyagain_training.evaluation.due import MODEL, POISSON_GAMMA, SIMPLE, USUAL_GAP, DueScores, WindowScores
from buyagain_training.report.drawing import SHARE, Chart, method_bars
from buyagain_training.report.model_charts import calibration_chart

_METHOD_LABELS = {
    SIMPLE: "buyagain's simple model alone",
    POISSON_GAMMA: "A steady rate of buying (Poisson-Gamma)",
    USUAL_GAP: "When the usual gap between purchases ends",
}


def due_numbers(scores: DueScores) -> dict[str, str]:
    numbers = {}
    if scores["orders"]:
        window = scores["orders"][0]
        numbers[f"Customers who order within {window['days']} days"] = f"{window['ordered']:.0%}"
    if ranges := scores["next_order"]:
        numbers["Next orders that came within the predicted dates"] = f"{ranges['coverage']:.0%}"
        numbers["Days that those dates usually span"] = f"{ranges['median_days']:.0f}"
    return numbers


def due_charts(scores: DueScores) -> Iterator[Chart]:
    if reminders := scores["reminders"]:
        bought = f"The share of the products that were bought within {reminders['days']} days"
        caption = f"{bought}, when each method picks {reminders['rule_reminders']:,}, as the usual gap does."
        yield from _bars("Reminders that were right", caption, reminders["precision_at_rule"], SHARE)
        caption = f"{bought}, when each method picks its likeliest {reminders['reminders']:,}."
        yield from _bars("With one reminder a customer, on average", caption, reminders["precision"], SHARE)
    for window in scores["orders"]:
        aucs = {name: method["auc"] for name, method in window["methods"].items() if name != SIMPLE}
        caption = "How often a customer who ordered was ranked above one who did not (AUC). Guessing gives 50%."
        yield from _bars(f"Who will order within {window['days']} days", caption, aucs, SHARE)


def due_details(scores: DueScores) -> Iterator[Chart]:
    for window in scores["orders"]:
        yield from _window_details(window)


def _window_details(window: WindowScores) -> Iterator[Chart]:
    event = f"an order within {window['days']} days"
    yield from calibration_chart(f"The chance of {event}", "customers ordered", window["calibration"]["bins"])
    losses = {name: method["log_loss"] for name, method in window["methods"].items()}
    caption = f"How wrong the chances were, in {window['cases']:,} cases. Lower is better."
    yield from _bars(f"Log loss for {event}", caption, losses, ".3f")


def _bars(title: str, caption: str, values: Mapping[str, float | None], number_format: str) -> Iterator[Chart]:
    if known := {name: value for name, value in values.items() if value is not None}:
        yield Chart(title, caption, bars=method_bars(known, number_format, MODEL, _METHOD_LABELS))
