"""Says in plain words what the held-out scores show, for `train` and the report."""

from collections.abc import Mapping

from buyagain.engine.basket.baselines import BASELINES
from buyagain_training.evaluation import due
from buyagain_training.evaluation.aggregate import Scores
from buyagain_training.evaluation.scoring import MODEL

RULES_IN_WORDS = {"last order": "a repeat of the last order", "personal top-N": "each customer's most bought products"}
F1_IN_WORDS = (
    "F1 is 1 when a basket is exactly the order's reorders, and falls for each product that it lacks or has too many."
)
_CLEAR_LEAD = 2  # A lead of fewer standard errors than this could be chance.


def basket_finding(scores: Mapping[str, Scores], served_rule: str | None) -> str:
    """Compares the baskets with those of the better simple rule. The gain is in F1, so a larger basket buys none."""
    if not scores or scores[MODEL]["f1"] is None:
        return "No held-out order holds a reorder, so the baskets have no score."
    model = scores[MODEL]
    if served_rule:
        return (
            f"The model does no better here than {RULES_IN_WORDS[served_rule]}, so that rule chooses the baskets. "
            f"On average a basket found {model['recall']:.0%} of an order's reorders, "
            f"and {model['precision']:.0%} of its products were bought."
        )
    rule_name = max(BASELINES, key=lambda name: scores[name]["f1"] or 0)
    rule = scores[rule_name]
    return (
        f"The model predicts what customers buy again {_comparison(rule, RULES_IN_WORDS[rule_name])}. "
        f"On average a basket found {model['recall']:.0%} of an order's reorders, against {rule['recall']:.0%}, "
        f"and {model['precision']:.0%} of its products were bought, against {rule['precision']:.0%}."
    )


def _comparison(rule: Scores, rule_in_words: str) -> str:
    lead, error, rule_f1 = rule["f1_lead"], rule["f1_lead_error"], rule["f1"]
    if lead is None or error is None or lead <= _CLEAR_LEAD * error:
        return f"about as well as {rule_in_words}: the difference could be chance"
    if not rule_f1:
        return f"better than {rule_in_words}"
    gain = lead / rule_f1
    return f"{gain:.{0 if gain >= 0.01 else 1}%} better than {rule_in_words}"


def reminder_finding(scores: due.DueScores | None) -> str | None:
    """Compares the reminders with as many of the usual-gap rule's. Returns None if they have no scores."""
    reminders = scores["reminders"] if scores else None
    if not reminders or not {due.MODEL, due.USUAL_GAP} <= reminders["precision_at_rule"].keys():
        return None
    bought = reminders["precision_at_rule"]
    return (
        f"Of {reminders['rule_reminders']:,} products that the model would have reminded customers of, "
        f"{bought[due.MODEL]:.0%} were bought within {reminders['days']} days. "
        f"A simple rule, which reminds them when their usual gap for a product ends, got {bought[due.USUAL_GAP]:.0%}."
    )
