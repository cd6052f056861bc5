"""Experiments with a fixed key, so that the tests' groups are the same in every run."""

from contextlib import contextmanager

from buyagain import clock
from buyagain.store import schema
from buyagain.store.experiments import WEEK, Experiment, find_experiment

KEY = b"a key for tests"


def add_experiment(database, control="nothing", share=0.5, started_at=None, weeks=4):
    started_at = started_at or clock.now()
    latest = find_experiment(database)
    number = latest.number + 1 if latest else 1
    experiment = Experiment(number, KEY, share, control, started_at, started_at + weeks * WEEK)
    with database.exclusive_transaction() as connection:
        connection.execute(schema.experiments.insert().values(experiment._asdict()))
    return experiment


@contextmanager
def running(database, control="nothing", **options):
    """It leaves no trace in a database that other tests share."""
    try:
        yield add_experiment(database, control, **options)
    finally:
        with database.exclusive_transaction() as connection:
            connection.execute(schema.experiments.delete())


def ids_in(experiment, group, candidates):
    return [one for one in candidates if experiment.group_of(one) == group]
