"""The sentences that `train` and the report lead with must be true of the scores."""

import pytest

from buyagain.engine.basket.baselines import BASELINES
from buyagain_training.evaluation.findings import RULES_IN_WORDS, basket_finding, reminder_finding


def scores_of(model, last_order, top_n, error=0.002):
    f1s = {"buyagain": model, "last order": last_order, "personal top-N": top_n}
    return {
        method: {"f1": f1, "f1_lead": model - f1, "f1_lead_error": error, "recall": f1 + 0.1, "precision": f1 / 2}
        for method, f1 in f1s.items()
    }


@pytest.mark.parametrize(
    ("scores", "rule", "words"),
    [
        (scores_of(0.2205, 0.07, 0.1565), None, "41% better than each customer's most bought products"),
        (scores_of(0.22, 0.07, 0.16), None, "found 32% of an order's reorders, against 26%, and 11% of its"),
        (scores_of(0.6, 0.5, 0.4), None, "20% better than a repeat of the last order"),
        (scores_of(0.803, 0.8, 0.4, error=0.001), None, "0.4% better"),
        (scores_of(0.22, 0.07, 0.2, error=0.011), None, "about as well as each customer's most bought products"),
        (scores_of(0.22, 0.07, 0.1, error=None), None, "could be chance"),
        (scores_of(0.22, 0, 0), None, "buy again better than"),
        (scores_of(0.5, 0.5, 0.4), "last order", "no better here than a repeat of the last order"),
        ({"buyagain": {"f1": None}}, None, "no score"),
        ({}, None, "no score"),
    ],
)
def test_a_lead_is_claimed_only_over_the_better_rule_and_beyond_chance(scores, rule, words):
    assert words in basket_finding(scores, rule)


def test_every_rule_has_words():
    assert RULES_IN_WORDS.keys() == BASELINES.keys()


def test_reminders_are_compared_with_as_many_of_the_rule():
    reminders = {"days": 7, "rule_reminders": 1200, "precision_at_rule": {"buyagain": 0.288, "usual gap": 0.164}}
    finding = reminder_finding({"reminders": reminders})
    assert finding.startswith("Of 1,200 products")
    assert finding.index("29% were bought within 7 days") < finding.index("16%")
    assert reminder_finding({"reminders": reminders | {"precision_at_rule": {}}}) is None
    assert reminder_finding(None) is None
