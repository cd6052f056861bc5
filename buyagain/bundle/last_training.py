"""How the latest training ended. The trainer writes this into the models folder, and the service reports it."""

import errno
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from buyagain.files import locked, replacing
from buyagain.schemas import LastTraining, Outcome

_FILE = "last-training.json"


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
