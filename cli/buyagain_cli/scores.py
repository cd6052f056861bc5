"""Prints an evaluation as tables."""

from buyagain.bundle.manifest import Split
from buyagain_training.evaluation import MODEL, Evaluation
from buyagain_training.tally import Scores

_BRIEF = ["f1", "kaggle_f1"]
_FULL = [*_BRIEF, "precision", "recall", "recall_at_k", "ndcg_at_k"]


def print_scores(evaluation: Evaluation, in_full: bool) -> None:
    split, scores = evaluation.split, evaluation.scores
    if not evaluation.orders:
        print("There are no held-out orders to score.", flush=True)
        return
    print_held_out(split, evaluation.orders, evaluation.orders_with_a_reorder)
    measures = [*_FULL, "basket_size"] if in_full else _BRIEF
    titles = [measure.replace("_at_k", f"@{evaluation.k}") for measure in measures]
    _table("", titles, {name: [_number(row[m], m) for m in measures] for name, row in scores.items()})
    if in_full:
        leads = {name: [lead_of(row, m) for m in _FULL] for name, row in scores.items() if name != MODEL}
        _table(f"{MODEL}'s lead", titles[:-1], leads)
        _print_calibration(evaluation)
        _print_suggestions(evaluation)
        print("A lead is paired by order, and ± gives its standard error.")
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
        print(f"{task:<24}{figures}{lead_of(row, 'recall'):>16}  {row['baseline']}")
    print()


def _number(value: float | None, measure: str) -> str:
    return "-" if value is None else f"{value:.{1 if measure == 'basket_size' else 4}f}"


def lead_of(row: Scores, measure: str, digits: int = 4) -> str:
    lead, error = row[f"{measure}_lead"], row[f"{measure}_lead_error"]
    return "-" if lead is None or error is None else f"{lead:+.{digits}f}±{error:.{digits}f}"


def _table(corner: str, titles: list[str], rows: dict[str, list[str]]) -> None:
    width = max(len(cell) for cells in (titles, *rows.values()) for cell in cells) + 2
    for name, cells in ((corner, titles), *rows.items()):
        print(f"{name:<19}" + "".join(cell.rjust(width) for cell in cells))
    print()
