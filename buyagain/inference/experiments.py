"""Applies a running experiment to an answer. The service and the exports both go through here."""

from collections.abc import Callable

from buyagain.inference.predictor import Json, PredictionRequest, Predictor
from buyagain.store.experiments import Experiment
from buyagain.store.records import OwnedHistory

# It takes a predictor, a request, a packed history, and any arguments of its own.
Answering = Callable[..., Json]


def for_group(function: Answering, experiment: Experiment | None, history: OwnedHistory) -> Answering:
    """Returns a function that answers as the customer's group is answered, and names that group.

    A customer joins with their first order. Until then all are treated alike, or the groups could differ in who
    becomes a customer, and would no longer be comparable.
    """
    if experiment is None or not history.packed:
        return function
    group = experiment.group_of(history.owner)

    def answer(predictor: Predictor, request: PredictionRequest, *arguments: object) -> Json:
        if group == "control":
            request = request._replace(control=experiment.control)
        result = function(predictor, request, *arguments)
        result["group"] = group
        return result

    return answer
