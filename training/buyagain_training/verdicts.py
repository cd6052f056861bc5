"""What the held-out scores decide: whether a rule is served, and whether a new model is activated."""

from buyagain.engine.rules import ALWAYS_NONE, RULES
from buyagain_training.evaluation import MODEL, Contender, Evaluation
from buyagain_training.tally import Scores

ACTIVE = "active model"
_NOISE = 0.001  # of f1


def clearly_worse(evaluation: Evaluation) -> bool:
    """Behind the active model by more than two standard errors, and by enough to matter."""
    scores = evaluation.scores.get(ACTIVE, {})
    lead, error = scores.get("f1_lead"), scores.get("f1_lead_error")
    return lead is not None and error is not None and lead < -max(2 * error, _NOISE)


def with_unbeaten_rules(contender: Contender, scores: dict[str, Scores]) -> Contender:
    """Where the model does no better than a rule, the rule is served."""
    if not scores:
        return contender
    best = max([*RULES, MODEL], key=lambda name: scores[name]["f1"] or 0)
    rule = best if best != MODEL and scores[MODEL]["f1"] is not None else None
    return contender._replace(rule=rule, always_none=(scores[ALWAYS_NONE]["kaggle_f1_lead"] or 0) <= 0)
