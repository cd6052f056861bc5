"""Prints an evaluation, in words and as tables."""

from buyagain.bundle.manifest import Split
from buyagain_cli.output.due_scores import print_due_scores
from buyagain_cli.output.tables import print_table
from buyagain_cli.output.words import print_paragraph
from buyagain_training.evaluation.aggregate import Scores
from buyagain_training.evaluation.findings import F1_IN_WORDS, RULES_IN_WORDS, basket_finding, reminder_finding
from buyagain_training.evaluation.scoring import MODEL, Evaluation

_BRIEF_METRICS = ["f1", "kaggle_f1"]
_COMPARED_METRICS = [*_BRIEF_METRICS, "precision", "recall", "recall_at_k", "ndcg_at_k"]


def print_findings(evaluation: Evaluation) -> None:
    """Prints what a shop's manager wants to know, with no metric's name."""
    print()
    print_paragraph(basket_finding(evaluation.scores, evaluation.rule))
    if reminders := reminder_finding(evaluation.due):
        print_paragraph(reminders)


def print_brief_scores(evaluation: Evaluation) -> None:
    if not evaluation.orders:
        return
    _print_means(evaluation, _BRIEF_METRICS)
    _print_key(evaluation)


def print_scores(evaluation: Evaluation) -> None:
    if not evaluation.orders:
        print("There are no held-out orders to score.", flush=True)
        return
    _print_means(evaluation, [*_COMPARED_METRICS, "basket_size"])
    deltas = {
        method: [format_delta(scores, metric) for metric in _COMPARED_METRICS]
        for method, scores in evaluation.scores.items()
        if method != MODEL
    }
    print_table(f"{MODEL}'s lead", _titles(_COMPARED_METRICS, evaluation.k), deltas)
    _print_calibration(evaluation)
    if evaluation.suggestions:
        _print_suggestions(evaluation)
    print("A lead is paired by order, and ± gives its standard error, clustered by customer.")
    if evaluation.rule:
        print(f"The model does not beat the rule {evaluation.rule!r} here, so that rule chooses the default basket.")
    _print_key(evaluation)
    if evaluation.due:
        print_due_scores(evaluation.due)
    print(end="", flush=True)


def _print_means(evaluation: Evaluation, metrics: list[str]) -> None:
    print_held_out(evaluation.split, evaluation.orders, evaluation.orders_with_a_reorder)
    rows = {
        method: [_format_score(scores[metric], metric) for metric in metrics]
        for method, scores in evaluation.scores.items()
    }
    print_table("", _titles(metrics, evaluation.k), rows)


def _titles(metrics: list[str], k: int) -> list[str]:
    return [metric.replace("_at_k", f"@{k}") for metric in metrics]


def _print_key(evaluation: Evaluation) -> None:
    key = (
        f"{F1_IN_WORDS} `f1` is its mean over the orders with a reorder. `kaggle_f1` is over all orders, "
        "and also rewards predicting None, which means no reorder. "
        f"Personal top-N is {RULES_IN_WORDS['personal top-N']}."
    )
    if evaluation.always_none:
        key += " With None as an item the model does not beat always None, so none=true gives None alone."
    print_paragraph(key)


def print_held_out(split: Split, orders: int, with_a_reorder: int) -> None:
    print(f"\n{orders:,} held-out orders, {split.in_words()}; {with_a_reorder:,} hold a reorder.\n")


def _print_calibration(evaluation: Evaluation) -> None:
    reports = evaluation.calibration
    errors = {name: [f"{report['error']:.4f}", f"{report['brier']:.4f}"] for name, report in reports.items()}
    print_table("calibration", ["error", "Brier"], errors)
    bins = {
        f"{row['predicted']:.3f}": [f"{row['actual']:.3f}", f"{row['count']:,}"]
        for row in reports["reorder model"]["bins"]
    }
    print_table("predicted chance", ["bought", "candidates"], bins)


def _print_suggestions(evaluation: Evaluation) -> None:
    title = f"recall@{evaluation.k}"
    print(f"{title:<24}{'orders':>8}{MODEL:>10}{'baseline':>10}{'ratio':>7}{'lead':>16}  the baseline")
    for task, row in evaluation.suggestions.items():
        recall = row["recall"]
        baseline_recall = row["baseline_recall"]
        ratio = f"{recall / baseline_recall:.2f}" if baseline_recall else "-"
        figures = f"{row['orders']:8,}{recall:10.4f}{baseline_recall:10.4f}{ratio:>7}"
        print(f"{task:<24}{figures}{format_delta(row, 'recall'):>16}  {row['baseline']}")
    print()


def _format_score(value: float | None, metric: str) -> str:
    digits = 1 if metric == "basket_size" else 4
    return "-" if value is None else f"{value:.{digits}f}"


def format_delta(scores: Scores, metric: str, digits: int = 4) -> str:
    """Formats a metric's paired difference and its standard error, such as +0.0123±0.0010."""
    delta = scores[f"{metric}_lead"]
    error = scores[f"{metric}_lead_error"]
    return "-" if delta is None or error is None else f"{delta:+.{digits}f}±{error:.{digits}f}"
