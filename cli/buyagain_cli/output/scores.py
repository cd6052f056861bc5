"""Prints an evaluation as tables."""

from buyagain.bundle.manifest import Split
from buyagain_training.evaluation.aggregate import Scores
from buyagain_training.evaluation.scoring import MODEL, Evaluation

_BRIEF = ["f1", "kaggle_f1"]
_FULL = [*_BRIEF, "precision", "recall", "recall_at_k", "ndcg_at_k"]


def print_scores(evaluation: Evaluation, in_full: bool) -> None:
    split, scores = evaluation.split, evaluation.scores
    if not evaluation.orders:
        print("There are no held-out orders to score.", flush=True)
        return
    print_held_out(split, evaluation.orders, evaluation.orders_with_a_reorder)
    metrics = [*_FULL, "basket_size"] if in_full else _BRIEF
    titles = [metric.replace("_at_k", f"@{evaluation.k}") for metric in metrics]
    _table("", titles, {name: [_number(row[m], m) for m in metrics] for name, row in scores.items()})
    if in_full:
        deltas = {name: [delta_of(row, m) for m in _FULL] for name, row in scores.items() if name != MODEL}
        _table(f"{MODEL}'s lead", titles[:-1], deltas)
        _print_calibration(evaluation)
        if evaluation.suggestions:
            _print_suggestions(evaluation)
        print("A lead is paired by order, and ± gives its standard error, clustered by customer.")
    print("f1: the default basket, on orders with a reorder. kaggle_f1: with None as an item, on all orders.")
    if evaluation.rule:
        print(f"The model does not beat the rule {evaluation.rule!r} here, so that rule chooses the default basket.")
    if evaluation.always_none:
        print("With None as an item the model does not beat always None, so none=true gives None alone.")
    print(end="", flush=True)


def print_held_out(split: Split, orders: int, with_a_reorder: int) -> None:
    print(f"\n{orders:,} held-out orders, {split.in_words()}; {with_a_reorder:,} hold a reorder.\n")


def _print_calibration(evaluation: Evaluation) -> None:
    reports = evaluation.calibration
    _table(
        "calibration",
        ["error", "Brier"],
        {name: [f"{one['error']:.4f}", f"{one['brier']:.4f}"] for name, one in reports.items()},
    )
    bins = {
        f"{one['predicted']:.3f}": [f"{one['actual']:.3f}", f"{one['count']:,}"]
        for one in reports["reorder model"]["bins"]
    }
    _table("predicted chance", ["bought", "candidates"], bins)


def _print_suggestions(evaluation: Evaluation) -> None:
    print(
        f"{f'recall@{evaluation.k}':<24}{'orders':>8}{MODEL:>10}{'baseline':>10}{'ratio':>7}{'lead':>16}  the baseline"
    )
    for task, row in evaluation.suggestions.items():
        ours, theirs = row["recall"], row["baseline_recall"]
        figures = f"{row['orders']:8,}{ours:10.4f}{theirs:10.4f}{f'{ours / theirs:.2f}' if theirs else '-':>7}"
        print(f"{task:<24}{figures}{delta_of(row, 'recall'):>16}  {row['baseline']}")
    print()


def _number(value: float | None, metric: str) -> str:
    return "-" if value is None else f"{value:.{1 if metric == 'basket_size' else 4}f}"


def delta_of(row: Scores, metric: str, digits: int = 4) -> str:
    delta, error = row[f"{metric}_lead"], row[f"{metric}_lead_error"]
    return "-" if delta is None or error is None else f"{delta:+.{digits}f}±{error:.{digits}f}"


def _table(corner: str, titles: list[str], rows: dict[str, list[str]]) -> None:
    width = max(len(cell) for cells in (titles, *rows.values()) for cell in cells) + 2
    for name, cells in ((corner, titles), *rows.items()):
        print(f"{name:<19}" + "".join(cell.rjust(width) for cell in cells))
    print()
