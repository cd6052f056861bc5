"""How the latest training ended. The trainer writes this into the models folder, and the service reports it."""

import errno
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from buyagain.files import locked, replacing

_FILE = "last-training.json"

# A model is `not_activated` if it was clearly worse than the active one, after a rollback, or on request.
# `no_new_orders` only ever takes the place of `failed`, where the next attempt found nothing to do.
Outcome = Literal["activated", "not_activated", "no_new_orders", "failed"]


class LastTraining(BaseModel):
    outcome: Outcome
    ended_at: AwareDatetime


def record_training(models_dir: Path, outcome: Outcome) -> None:
    models_dir.mkdir(parents=True, exist_ok=True)
    path = models_dir / _FILE
    record = LastTraining(outcome=outcome, ended_at=datetime.now(UTC)).model_dump_json().encode()
    with locked(models_dir):
        try:
            with replacing(path) as file:
                file.write(record)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not path.exists():
                raise
            # A full disk fails the training, and must not hide that. Writing over the old record needs no new space.
            with path.open("r+b") as file:
                file.write(record)
                file.truncate()


def read_last_training(models_dir: Path) -> LastTraining | None:
    with suppress(OSError, ValidationError):
        return LastTraining.model_validate_json((models_dir / _FILE).read_bytes())
    return None
