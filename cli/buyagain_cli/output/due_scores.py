"""Prints the scores of who will order, when, and of the reminders."""

from buyagain.engine.due.model import DueModel
from buyagain_cli.output.tables import print_table
from buyagain_training.evaluation.due import MODEL, POISSON_GAMMA, USUAL_GAP, DueScores, ReminderScores, WindowScores


def print_due_limits(model: DueModel | None) -> None:
    if model is None:
        print("The orders have no real dates, so the predictions of who is due are off.")
        return
    for what, hazards in (("when customers order", model.orders), ("what customers run out of", model.products)):
        if not len(hazards.forest.splits):
            print(f"The simple model of {what} did as well as a larger one, so it is served.")


def print_due_scores(scores: DueScores) -> None:
    if not scores["orders"]:
        print("The held-out orders span less than a week, so the predictions of who is due have no scores.\n")
        return
    for window in scores["orders"]:
        _print_window(window)
    if ranges := scores["next_order"]:
        print(
            f"The range of the next order's date held it in {ranges['coverage']:.1%} of {ranges['cases']:,} cases, "
            f"where the model expected {ranges['expected']:.1%}. "
            f"Its median length is {ranges['median_days']:.0f} days.\n"
        )
    if reminders := scores["reminders"]:
        _print_reminders(reminders)


def _print_window(window: WindowScores) -> None:
    print(f"An order within {window['days']} days followed in {window['ordered']:.1%} of {window['cases']:,} cases.")
    rows = {
        method: [_format(value) for value in (scores["log_loss"], scores["auc"], scores["calibration_error"])]
        for method, scores in window["methods"].items()
    }
    print_table("", ["log loss", "AUC", "calibration"], rows)
    bins = window["calibration"]["bins"]
    rows = {f"{row['predicted']:.3f}": [f"{row['actual']:.3f}", f"{row['count']:,}"] for row in bins}
    print_table("predicted chance", ["ordered", "cases"], rows)


def _print_reminders(reminders: ReminderScores) -> None:
    print(f"The share of reminded products that were bought within {reminders['days']} days, by how many were sent.")
    titles = [f"{reminders['reminders']:,}: one a customer", f"{reminders['rule_reminders']:,}: as the rule"]
    rows = {
        method: [_format(reminders["precision"].get(method)), _format(reminders["precision_at_rule"].get(method))]
        for method in (MODEL, POISSON_GAMMA, USUAL_GAP)
    }
    print_table("", titles, rows)


def _format(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
