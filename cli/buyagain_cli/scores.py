"""Prints an evaluation as a table."""

from buyagain_training.evaluation import MODEL, Evaluation, Scores

_BRIEF = ["f1", "kaggle_f1"]
_FULL = [*_BRIEF, "precision", "recall", "basket_size"]


def print_scores(evaluation: Evaluation, in_full: bool) -> None:
    split, scores = evaluation.split, evaluation.scores
    if not evaluation.orders:
        print("There are no held-out orders to score.", flush=True)
        return
    which = f"placed from {split.time:%Y-%m-%d} on" if split.time else "the last of one customer in ten"
    print(f"\n{evaluation.orders:,} held-out orders, {which}; {evaluation.orders_with_a_reorder:,} hold a reorder.\n")
    measures = _FULL if in_full else _BRIEF
    _table("", measures, {name: [_number(row[m], m) for m in measures] for name, row in scores.items()})
    if in_full:
        leads = {name: [_lead(row, m) for m in _BRIEF] for name, row in scores.items() if name != MODEL}
        _table(f"{MODEL}'s lead", _BRIEF, leads)
        print("A lead is paired by order, and ± gives its standard error.")
    print("f1: the default basket, on orders with a reorder.")
    print("kaggle_f1: with None as an item, on all orders.", flush=True)


def _number(value: float | None, measure: str) -> str:
    return "-" if value is None else f"{value:.{1 if measure == 'basket_size' else 4}f}"


def _lead(row: Scores, measure: str) -> str:
    lead, error = row[f"{measure}_lead"], row[f"{measure}_lead_error"]
    return "-" if lead is None or error is None else f"{lead:+.4f} ± {error:.4f}"


def _table(corner: str, titles: list[str], rows: dict[str, list[str]]) -> None:
    width = max(len(cell) for cells in (titles, *rows.values()) for cell in cells) + 2
    for name, cells in ((corner, titles), *rows.items()):
        print(f"{name:<16}" + "".join(cell.rjust(width) for cell in cells))
    print()
