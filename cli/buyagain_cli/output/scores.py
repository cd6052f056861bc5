"""Prints an evaluation as tables."""

from buyagain.bundle.manifest import Split
from buyagain_cli.output.due_scores import print_due_scores
from buyagain_cli.output.tables import print_table
from buyagain_training.evaluation.aggregate import Scores
from buyagain_training.evaluation.scoring import MODEL, Evaluation

_BRIEF_METRICS = ["f1", "kaggle_f1"]
_COMPARED_METRICS = [*_BRIEF_METRICS, "precision", "recall", "recall_at_k", "ndcg_at_k"]


def print_scores(evaluation: Evaluation, in_full: bool) -> None:
    if not evaluation.orders:
        print("There are no held-out orders to score.", flush=True)
        return
    print_held_out(evaluation.split, evaluation.orders, evaluation.orders_with_a_reorder)
    metrics = [*_COMPARED_METRICS, "basket_size"] if in_full else _BRIEF_METRICS
    titles = [metric.replace("_at_k", f"@{evaluation.k}") for metric in metrics]
    rows = {
        method: [_format_score(scores[metric], metric) for metric in metrics]
        for method, scores in evaluation.scores.items()
    }
    print_table("", titles, rows)
    if in_full:
        deltas = {
            method: [format_delta(scores, metric) for metric in _COMPARED_METRICS]
            for method, scores in evaluation.scores.items()
            if method != MODEL
        }
        print_table(f"{MODEL}'s lead", titles[: len(_COMPARED_METRICS)], deltas)
        _print_calibration(evaluation)
        if evaluation.suggestions:
            _print_suggestions(evaluation)
        print("A lead is paired by order, and ± gives its standard error, clustered by customer.")
    print("f1: the default basket, on orders with a reorder. kaggle_f1: with None as an item, on all orders.")
    if evaluation.rule:
        print(f"The model does not beat the rule {evaluation.rule!r} here, so that rule chooses the default basket.")
    if evaluation.always_none:
        print("With None as an item the model does not beat always None, so none=true gives None alone.")
    if evaluation.due:
        print()
        print_due_scores(evaluation.due, in_full)
    print(end="", flush=True)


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
