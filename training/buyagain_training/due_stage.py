"""The stage of training that learns when customers order: fit before the split, score, and fit again on all orders."""

from typing import NamedTuple

from buyagain.bundle.due import DUE_FILE, HELD_OUT_DUE_FILE
from buyagain.bundle.manifest import Split
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import end_of_training
from buyagain_training.evaluation.due import DueScores, forest_loses, score_due
from buyagain_training.models.due.fitting import TreeCounts, end_of_data, fit_due_model, table_cache, table_times_before
from buyagain_training.presets import DueParams
from buyagain_training.runtime.progress import step


class DueFit(NamedTuple):
    files: dict[str, bytes]  # For the bundle.
    scores: DueScores | None


def fit_due(dataset: Dataset, split: Split, params: DueParams) -> DueFit:
    """Without real dates there is nothing to learn, so it gives no files."""
    if split.time is None:
        return DueFit({}, None)
    with step("When customers order", 3) as advance:
        whole = dataset.whole()
        start, end = end_of_training(split), end_of_data(whole)
        # As in serving, the product tables come from the goods alone.
        tables_at, table_times = table_cache(dataset), table_times_before(dataset, start)
        held_out, trees = fit_due_model(whole, min(start, end), table_times, tables_at, params, TreeCounts())
        advance(1)

        def score() -> DueScores:
            return score_due(whole, held_out.parse(), tables_at(start), start, end, params.scoring_moments)

        scores = score()
        if forest_loses(scores):
            held_out.orders.forest, trees = None, trees._replace(orders=0)
            scores = score()
        advance(1)
        served, _ = fit_due_model(whole, end, [*table_times, start], tables_at, params, trees)
    models = {DUE_FILE: served, HELD_OUT_DUE_FILE: held_out}
    return DueFit({name: model.model_dump_json().encode() for name, model in models.items()}, scores)
