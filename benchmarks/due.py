"""Sets the predictions of who will order beside BG/NBD and Pareto/NBD from `lifetimes`, on each shop's last 15%.

All models are fitted before the cut, and scored on the same customers at the same moments.
"""

import argparse
import contextlib
import io
import tempfile
import warnings

import numpy as np
from lifetimes import BetaGeoFitter, ParetoNBDFitter
from lifetimes.utils import ConvergenceError

from benchmarks.due_shops import SHOPS
from buyagain.engine.history import DAY
from buyagain.store.opening import open_database
from buyagain_cli.output.due_scores import print_due_scores
from buyagain_training.data.loading import read_dataset
from buyagain_training.data.splits import choose_split, end_of_training
from buyagain_training.due_stage import fit_due
from buyagain_training.evaluation.due import MODEL, auc, log_loss, scored_customers, scoring_moments
from buyagain_training.evaluation.due_baselines import Purchases
from buyagain_training.ingest.saving import save
from buyagain_training.ingest.sources.complete_journey import CompleteJourney
from buyagain_training.models.due.fitting import end_of_data
from buyagain_training.models.due.population import repeat_statistics, visits_before
from buyagain_training.presets import PRESETS

_PENALTIES = (0, 1e-4, 1e-3, 1e-2, 0.1, 1)  # A fit gets the least with which it converges.
_STEPS = 60
_MOMENTS = 17  # With the few that `train` scores, a holiday could stand for a quarter of the period.


def complete_journey():
    with tempfile.TemporaryDirectory() as folder, open_database(f"sqlite:///{folder}/db", create=True) as database:
        save(CompleteJourney(), database)
        return read_dataset(database)


def fit(fitter, statistics):
    for penalty in _PENALTIES:
        # A fit that fails prints its optimiser's state.
        with contextlib.suppress(ConvergenceError), contextlib.redirect_stdout(io.StringIO()):
            return fitter(penalizer_coef=penalty).fit(*statistics)
    raise ConvergenceError(fitter.__name__)


def order_probabilities(model, repeats, spans, tenures, days):
    """`lifetimes` gives the probability of being alive. From there, this adds up the chances of a first order."""
    params = model.params_
    waits = np.linspace(0, days, _STEPS + 1)[:, None]
    no_order = ((params["alpha"] + tenures) / (params["alpha"] + tenures + waits)) ** (params["r"] + repeats)
    staying = 1.0
    if isinstance(model, ParetoNBDFitter):  # Its customers can also leave while they wait.
        staying = ((params["beta"] + tenures) / (params["beta"] + tenures + (waits[1:] + waits[:-1]) / 2)) ** params[
            "s"
        ]
    alive = np.nan_to_num(np.asarray(model.conditional_probability_alive(repeats, spans, tenures)))
    return alive * (-np.diff(no_order, axis=0) * staying).sum(axis=0)


def measure(dataset, preset):
    split, params = choose_split(dataset), PRESETS[preset].due._replace(scoring_moments=_MOMENTS)
    scores = fit_due(dataset, split, params).scores
    print_due_scores(scores)

    dataset = dataset.whole()
    cut, end, chosen = end_of_training(split), end_of_data(dataset), scored_customers(dataset)
    purchases = Purchases.of_customers(dataset, chosen)

    def statistics_at(at):
        customers, *statistics = repeat_statistics(dataset, visits_before(dataset, at), at)
        return customers[chosen[customers]], [column[chosen[customers]] for column in statistics]

    print(f"{'':24}{'log loss':>10}{'AUC':>8}{MODEL + ' against it':>22}")
    for name, fitter in (("BG/NBD", BetaGeoFitter), ("Pareto/NBD", ParetoNBDFitter)):
        model = fit(fitter, statistics_at(cut)[1])
        for window in scores["orders"]:
            days, predicted, ordered = window["days"], [], []
            for at in scoring_moments(cut, end, params.scoring_moments):
                if at + days * DAY <= end:
                    customers, statistics = statistics_at(at)
                    predicted.append(order_probabilities(model, *statistics, days))
                    ordered.append(purchases.happened(customers, at, days))
            cases = np.concatenate(predicted), np.concatenate(ordered)
            change = window["methods"][MODEL]["log_loss"] / log_loss(*cases) - 1
            print(f"{f'{name}, {days} days':24}{log_loss(*cases):10.4f}{auc(*cases):8.3f}{change:+22.1%}", flush=True)


if __name__ == "__main__":
    shops = {"Complete Journey": complete_journey, **SHOPS}
    parser = argparse.ArgumentParser("python -m benchmarks.due", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=shops, default=shops)
    parser.add_argument("--preset", choices=PRESETS, default="default")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    np.random.seed(0)  # `lifetimes` draws the start of Pareto/NBD's fit from this.
    for shop in arguments.only:
        print(f"\n== {shop}")
        measure(shops[shop](), arguments.preset)
