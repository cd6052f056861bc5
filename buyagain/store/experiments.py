"""The experiments that hold back a share of the customers, and which group each customer is in."""

import hashlib
import secrets
from typing import NamedTuple

import sqlalchemy as sa

from buyagain import clock
from buyagain.engine.history import DAY
from buyagain.errors import InputError
from buyagain.schemas import Control, Group
from buyagain.store.database import Database
from buyagain.store.schema import experiments

WEEK = 7 * DAY

_HASH_BYTES = 6
_LATEST = experiments.select().order_by(experiments.c.number.desc()).limit(1)


class Experiment(NamedTuple):
    number: int
    # Each experiment has a key of its own, so it draws new groups, and they survive a restore into another database.
    key: bytes
    share: float  # Of the customers, in the control group.
    control: Control  # What the control group is shown.
    started_at: int
    planned_end: int
    stopped_at: int | None = None  # This is set only if it was stopped before the planned end.

    @property
    def end(self) -> int:
        return self.stopped_at or self.planned_end

    @property
    def is_running(self) -> bool:
        return self.stopped_at is None and clock.now() < self.planned_end

    def group_of(self, owner: str) -> Group:
        """Takes the id under which the customer's orders are stored, so that all their ids are in one group."""
        digest = hashlib.blake2b(owner.encode(), digest_size=_HASH_BYTES, key=self.key).digest()
        return "control" if int.from_bytes(digest) < self.share * 256**_HASH_BYTES else "treatment"


def find_experiment(database: Database, number: int | None = None) -> Experiment | None:
    """Returns the experiment with that number, or else the latest."""
    with database.transaction() as connection:
        return _read(connection, _LATEST if number is None else _LATEST.where(experiments.c.number == number))


def running_experiment(database: Database) -> Experiment | None:
    latest = find_experiment(database)
    return latest if latest and latest.is_running else None


def refuse_if_running(latest: Experiment | None) -> None:
    if latest and latest.is_running:
        raise InputError(
            f"experiment {latest.number} is running, and there can be only one at a time. "
            "See `buyagain experiment report`, or end it with `buyagain experiment stop`."
        )


def start_experiment(database: Database, share: float, control: Control, weeks: int) -> Experiment:
    """When it returns, every running service holds the control group back."""
    with database.exclusive_transaction() as connection:
        latest = _read(connection, _LATEST)
        refuse_if_running(latest)
        number, now = latest.number + 1 if latest else 1, clock.now()
        experiment = Experiment(number, secrets.token_bytes(16), share, control, now, now + weeks * WEEK)
        connection.execute(experiments.insert().values(experiment._asdict()))
    database.wait_for_workers(catalogue=True)
    return experiment


def stop_experiment(database: Database) -> Experiment | None:
    """Returns the experiment that it stopped, if one was running. By then no service holds anyone back."""
    with database.exclusive_transaction() as connection:
        latest = _read(connection, _LATEST)
        if not (latest and latest.is_running):
            return None
        now = clock.now()
        connection.execute(experiments.update().where(experiments.c.number == latest.number).values(stopped_at=now))
    database.wait_for_workers(catalogue=True)
    return latest._replace(stopped_at=now)


def _read(connection: sa.Connection, query: sa.Executable) -> Experiment | None:
    row = connection.execute(query).first()
    return Experiment(*row) if row else None
