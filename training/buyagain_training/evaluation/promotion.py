"""What the held-out scores decide: whether a rule is served, and whether a new model is activated."""

from buyagain.engine.basket.baselines import ALWAYS_NONE, BASELINES
from buyagain_training.evaluation.aggregate import Scores
from buyagain_training.evaluation.scoring import MODEL, EvaluatedModel, Evaluation

ACTIVE = "active model"
_NOISE = 0.001  # of f1


def clearly_worse(evaluation: Evaluation) -> bool:
    """Behind the active model by more than two standard errors, and by enough to matter."""
    scores = evaluation.scores.get(ACTIVE, {})
    delta, error = scores.get("f1_lead"), scores.get("f1_lead_error")
    return delta is not None and error is not None and delta < -max(2 * error, _NOISE)


def with_unbeaten_rules(evaluated: EvaluatedModel, scores: dict[str, Scores]) -> EvaluatedModel:
    """Where the model does no better than a rule, the rule is served."""
    if not scores:
        return evaluated
    best = max([*BASELINES, MODEL], key=lambda name: scores[name]["f1"] or 0)
    rule = best if best != MODEL and scores[MODEL]["f1"] is not None else None
    return evaluated._replace(rule=rule, always_none=(scores[ALWAYS_NONE]["kaggle_f1_lead"] or 0) <= 0)
