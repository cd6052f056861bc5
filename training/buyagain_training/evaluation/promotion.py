"""Decides from the test scores whether a baseline is served, and whether a new model is activated."""

from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES
from buyagain_training.evaluation.aggregate import Scores
from buyagain_training.evaluation.scoring import MODEL, EvaluatedModel, Evaluation

ACTIVE = "active model"  # The champion's name in the scores.
_MIN_F1_LOSS = 0.001  # A smaller loss does not matter, however significant it is.


def clearly_worse(evaluation: Evaluation) -> bool:
    """Says whether the new model's F1 is behind the champion's by over two standard errors, and by enough to matter."""
    scores = evaluation.scores.get(ACTIVE, {})
    delta, error = scores.get("f1_lead"), scores.get("f1_lead_error")
    if delta is None or error is None:
        return False
    return delta < -max(2 * error, _MIN_F1_LOSS)


def with_unbeaten_baselines(evaluated: EvaluatedModel, scores: dict[str, Scores]) -> EvaluatedModel:
    """Marks any baseline that the model did not beat, so that it is served instead. A tie goes to the baseline."""
    if not scores:
        return evaluated
    best = max([*BASELINES, MODEL], key=lambda name: scores[name]["f1"] or 0)
    rule = best if best != MODEL and scores[MODEL]["f1"] is not None else None
    delta_over_none = scores[ALWAYS_NONE]["kaggle_f1_lead"] or 0
    return evaluated._replace(rule=rule, always_none=delta_over_none <= 0)
