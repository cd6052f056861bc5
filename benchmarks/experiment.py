"""Checks the experiments' statistics on Complete Journey, by splitting its real orders at random many times.

Each split is a new experiment that `experiment report`'s own code measures. A lift is planted in the orders' raw
amounts, before any cap. The lift that `experiment start` states comes from the orders before the experiment alone.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import stats

from buyagain.store.experiments import WEEK, Experiment
from buyagain.store.opening import open_database
from buyagain_training.experiments.outcomes import Period
from buyagain_training.experiments.planning import plan_experiment
from buyagain_training.experiments.results import measure_experiment, treated_customers
from buyagain_training.experiments.sales import Sales, read_sales
from buyagain_training.ingest.saving import save
from buyagain_training.ingest.sources.complete_journey import CompleteJourney

WEEKS = 4
# It takes the sales, which orders are in the experiment, which of them are of treated customers, and the lift.
Planting = Callable[[Sales, np.ndarray, np.ndarray, float, np.random.Generator], Sales]


def larger_orders(sales, during, treated, lift, random):
    revenue = np.where(during & treated, 1 + lift, 1) * sales.amounts["revenue"]
    return sales._replace(amounts=sales.amounts | {"revenue": revenue})


def more_orders(sales, during, treated, lift, random):
    """The real orders stand for those with the lift, and the control group loses some of its own at random."""
    lost = during & ~treated & (random.random(len(during)) < lift / (1 + lift))
    return only(sales, ~lost)


def only(sales: Sales, kept: np.ndarray) -> Sales:
    """Keeps those orders, and the customers who have one. A customer's first order must stay if any does."""
    positions, customers = np.unique(sales.customers[kept], return_inverse=True)
    customer_ids = [sales.customer_ids[position] for position in positions]
    amounts = {metric: values[kept] for metric, values in sales.amounts.items()}
    return Sales(customer_ids, customers, sales.times[kept], sales.is_first[kept], amounts, sales.unpriced_share)


def run_splits(sales: Sales, start: int, share: float, lift: float, planting: Planting, splits: int) -> str:
    """Returns the shares of the splits that the report and a plain t-test call significant, and the coverage."""
    random, end = np.random.default_rng(0), start + WEEKS * WEEK
    during = (sales.times >= start) & (sales.times < end) & ~sales.is_first
    # The verdict rests on revenue alone, and the third metric would only take time.
    sales = sales._replace(amounts={metric: sales.amounts[metric] for metric in ("revenue", "orders")})
    wanted = ("more",) if lift else ("more", "less")
    found, found_plainly, covered, lifts = [], [], [], []
    for _ in range(splits):
        experiment = Experiment(1, random.bytes(16), share, "nothing", start, end)
        is_treated = treated_customers(sales, experiment)
        planted = planting(sales, during, is_treated[sales.customers], lift, random)
        results = measure_experiment(planted, experiment)
        assert results.no_verdict_because in (None, "uneven split"), results.no_verdict_because
        revenue = results.metrics["revenue"]
        found.append(results.verdict in wanted)
        covered.append(revenue.lift_interval[0] <= lift <= revenue.lift_interval[1])
        lifts.append(revenue.lift)

        period = Period(planted, start, end)
        totals, is_treated = period.totals("revenue"), is_treated[period.members]
        plain = stats.ttest_ind(totals[is_treated], totals[~is_treated], equal_var=False)
        found_plainly.append(plain.pvalue < 0.05 and (plain.statistic > 0 or not lift))
    return "".join(f"{np.mean(values):12.1%}" for values in (found, found_plainly, lifts, covered))


def measure(sales: Sales, splits: int, quick: bool) -> None:
    def row(title: str, sales: Sales, start: int, share: float, lift: float, planting: Planting = larger_orders):
        print(f"{title:52}{lift:8.1%}{run_splits(sales, start, share, lift, planting, splits)}", flush=True)

    def check_the_plan(title: str, sales: Sales, start: int, share: float) -> None:
        stated = plan_experiment(only(sales, sales.times < start), share, WEEKS).chosen.detectable_lift
        row(f"{title}: no effect", sales, start, share, 0)
        row(f"{title}: the stated lift", sales, start, share, stated)

    print(f"{f'{splits:,} splits':52}{'planted':>8}{'report':>12}{'t-test':>12}{'mean lift':>12}{'coverage':>12}")
    start = int(sales.times.max()) - WEEKS * WEEK
    check_the_plan("last 28 days", sales, start, 0.5)
    row("last 28 days: larger orders", sales, start, 0.5, 0.1)
    row("last 28 days: more orders", sales, start, 0.5, 0.1, more_orders)
    row("last 28 days: larger orders", sales, start, 0.5, 0.15)
    if not quick:
        check_the_plan("16 weeks earlier", sales, start - 16 * WEEK, 0.5)
        check_the_plan("32 weeks earlier", sales, start - 32 * WEEK, 0.5)
        check_the_plan("10% held back", sales, start, 0.1)
        # Part of the households may have no order as late as the very end, and so would get no verdict.
        check_the_plan("one household in 8", only(sales, sales.customers % 8 == 0), start - WEEK, 0.5)


def complete_journey(folder: Path) -> Sales:
    is_imported = (folder / "buyagain.db").exists()
    with open_database(f"sqlite:///{folder / 'buyagain.db'}", create=True) as database:
        if not is_imported:
            save(CompleteJourney(), database)
        return read_sales(database)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.experiment", description=__doc__)
    parser.add_argument("--splits", type=int, default=1_000)
    parser.add_argument("--quick", action="store_true", help="only the last 28 days, in halves")
    parser.add_argument("--work", type=Path, help="a folder that keeps the imported orders for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(complete_journey(arguments.work or Path(scratch)), arguments.splits, arguments.quick)
