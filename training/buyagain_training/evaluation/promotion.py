"""Decides from the test scores whether a baseline is served, and whether a new model is activated."""

from datetime import UTC

from buyagain.bundle.contents import Bundle
from buyagain.bundle.manifest import Split
from buyagain.clock import to_engine_time
from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import end_of_training, has_past
from buyagain_training.evaluation.aggregate import Scores
from buyagain_training.evaluation.scoring import MODEL, EvaluatedModel, Evaluation

ACTIVE = "active model"  # The champion's name in the scores.
_MIN_F1_LOSS = 0.001  # A smaller loss does not matter, however significant it is.
_MIN_NEW_ORDERS = 200


def comparable_champion(champion: Bundle | None, split: Split) -> dict[str, EvaluatedModel]:
    """Returns the champion by its name in the scores, unless it was fitted on orders that this split holds out.

    It is taken as it was before its refit, like the new model, so that neither has the advantage of later orders.
    """
    if champion is None:
        return {}
    theirs = champion.manifest.split
    if theirs.by != split.by or end_of_training(theirs) > end_of_training(split):
        return {}
    return {ACTIVE: EvaluatedModel.held_out(champion)}


def objection(dataset: Dataset, evaluation: Evaluation, champion: Bundle | None) -> str | None:
    """Says why the new model should not take the champion's place, or returns None if it should."""
    if champion is None:
        return None
    if _clearly_worse(evaluation):
        return "it is clearly worse than the active one"
    # A champion that serves a rule itself has nothing to lose to a model that does, and whose tables are newer.
    if evaluation.rule and not champion.manifest.rule and _too_few_new_orders(dataset, champion):
        return "it does not beat the rules, and too few orders are new to the active one to compare the two"
    return None


def _clearly_worse(evaluation: Evaluation) -> bool:
    """Says whether the new model's F1 is behind the champion's by over two standard errors, and by enough to matter."""
    scores = evaluation.scores.get(ACTIVE, {})
    delta, error = scores.get("f1_lead"), scores.get("f1_lead_error")
    if delta is None or error is None:
        return False
    return delta < -max(2 * error, _MIN_F1_LOSS)


def _too_few_new_orders(dataset: Dataset, champion: Bundle) -> bool:
    """Counts the repeat orders that are later than all those which the champion's served forests were fitted on."""
    fitted_until = champion.manifest.refitted_until or champion.manifest.split.time
    if fitted_until is None or dataset.calendar != "dates":
        return False
    is_new = dataset.orders.times > to_engine_time(fitted_until, UTC)[0]
    return bool((is_new & has_past(dataset)).sum() < _MIN_NEW_ORDERS)


def with_unbeaten_baselines(evaluated: EvaluatedModel, scores: dict[str, Scores]) -> EvaluatedModel:
    """Marks any baseline that the model did not beat, so that it is served instead. A tie goes to the baseline."""
    if not scores:
        return evaluated
    best = max([*BASELINES, MODEL], key=lambda name: scores[name]["f1"] or 0)
    rule = best if best != MODEL and scores[MODEL]["f1"] is not None else None
    delta_over_none = scores[ALWAYS_NONE]["kaggle_f1_lead"] or 0
    return evaluated._replace(rule=rule, always_none=delta_over_none <= 0)
