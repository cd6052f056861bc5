"""`train --every`, which keeps the model current with nobody watching."""

import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from buyagain.bundle.last_training import read_last_training, record_training
from buyagain.bundle.manifest import Manifest
from buyagain.bundle.registry import ModelRegistry
from buyagain.errors import InputError
from buyagain.files import locked
from buyagain.priority import give_way
from buyagain.settings import Settings
from buyagain.store.opening import database_for, open_database
from buyagain_cli.processes import child_process

KEPT_MODELS = 3  # Of its own models it keeps this many, beside the active one and the one before that.
_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
_MAX_INTERVAL_DAYS = 366
_FIRST_RETRY_SECONDS = 60  # Each further failure doubles the wait, up to the interval.
_MAX_TRAINING_SECONDS = 86_400  # A training that takes longer has hung.
_LOCK_FILE = ".retraining"


class Choices(NamedTuple):
    """The options that were given on the command line. For those that are not set, the active model's are used."""

    preset: str | None = None
    tuning_minutes: float = 0
    memory_gib: float | None = None
    activate: bool | None = None
    scheduler: str | None = None
    always: bool = False  # Whether to train even if the orders have not changed.


def parse_interval(text: str) -> float:
    """Returns the seconds in a text such as "24h" or "1h30m"."""
    part = r"(\d+(?:\.\d+)?)([smhd])"
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"(?:{part})+", text) or not 0 < seconds <= _MAX_INTERVAL_DAYS * _UNITS["d"]:
        raise InputError(f"--every must be a time such as 90s, 30m, 24h or 7d, above 0 and up to {_MAX_INTERVAL_DAYS}d")
    return seconds


def train_every(settings: Settings, interval_text: str, choices: Choices) -> None:
    """What waiting cannot put right is refused at once. After that it ends only when it is told to."""
    interval = parse_interval(interval_text)
    with database_for(settings.database_url):
        ModelRegistry(settings.models_dir).check_writable()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    keep_current(settings, interval, choices)


@contextmanager
def trained_and_kept_current(settings: Settings, preset: str | None, interval: float | None) -> Iterator[None]:
    """For `run`: trains now, and again at each interval during the block. An interval of None trains only now.

    A supervisor may restart `run` with nobody watching, so the first training is a retraining like the later ones.
    """
    registry = ModelRegistry(settings.models_dir)
    choices = Choices(preset, always=True)
    succeeded = True
    if registry.latest_loadable(registry.activated()):
        succeeded = _attempt(settings, choices)  # There is a model to serve, however this ends.
    else:
        retrain(settings, choices)
    if interval is None:
        yield
        return
    first_wait = interval if succeeded else min(interval, _FIRST_RETRY_SECONDS)
    with child_process(partial(keep_current, settings, interval, Choices(), first_wait)):
        yield


def keep_current(settings: Settings, interval: float, choices: Choices, first_wait: float = 0) -> None:
    """Looks for new orders once every interval, for ever."""
    due_at = time.monotonic() + first_wait
    retry_seconds: float = _FIRST_RETRY_SECONDS
    time.sleep(first_wait)
    while True:
        succeeded = _attempt(settings, choices)
        # Counting from the first attempt keeps a daily training at its time of day, however long each takes.
        wait = interval - (time.monotonic() - due_at) % interval
        if succeeded:
            retry_seconds = _FIRST_RETRY_SECONDS
        else:
            wait = min(wait, retry_seconds)
            retry_seconds = min(2 * retry_seconds, interval)
        _say(f"The next look for new orders is in {timedelta(seconds=round(wait))}.")
        time.sleep(wait)


def _attempt(settings: Settings, choices: Choices) -> bool:
    """Trains in a child process, whose memory goes back to the system, and which can crash or be killed alone."""
    try:
        with child_process(partial(_retrain_politely, settings, choices)) as process:
            process.join(_MAX_TRAINING_SECONDS)
            exit_code = process.exitcode
        if exit_code == 0:
            return True
        if exit_code is None:
            reason = f"it had not ended after {_MAX_TRAINING_SECONDS // 3_600} hours"
        else:
            reason = "it was killed, perhaps for lack of memory" if exit_code < 0 else f"its exit code was {exit_code}"
    except OSError as error:
        reason = f"it could not start: {error}"
    _say(f"The training failed: {reason}. The active model goes on.")
    with suppress(OSError, InputError):  # The cause may be a full disk, or a models folder that cannot be made.
        record_training(settings.models_dir, "failed")
    return False


def _retrain_politely(settings: Settings, choices: Choices) -> None:
    give_way(os.getpid())
    retrain(settings, choices)


def retrain(settings: Settings, choices: Choices) -> None:
    """Tidies the models folder, and trains if the orders have changed."""
    from buyagain_cli.commands import training  # The process that only waits has no need of LightGBM.

    registry = ModelRegistry(settings.models_dir)
    registry.check_writable()
    lock_file = registry.folder / _LOCK_FILE
    lock_file.touch()
    # Where several trainers share the folder, the later ones wait here and then find nothing new.
    with locked(lock_file):
        _tidy(registry)  # This comes first, since the disk may be too full for a new model.
        active = registry.latest_loadable(registry.activated())
        # A run that was killed between writing the first model and activating it has left nothing to serve.
        needs_first_model = not active and choices.activate is not False and not registry.is_rolled_back()
        if not (choices.always or needs_first_model) and _is_current(settings, registry):
            _say("There are no new orders, so there is nothing to train.")
            last = read_last_training(registry.folder)
            if last and last.outcome == "failed":
                record_training(registry.folder, "no_new_orders")
            return
        preset, tuning_minutes, memory_gib = _options(choices, active.manifest if active else None)
        _say(f"Training with the preset {preset}.")
        training.train(
            settings, preset, choices.activate, tuning_minutes, memory_gib, choices.scheduler, unattended=True
        )
        _tidy(registry)


def _tidy(registry: ModelRegistry) -> None:
    registry.remove_drafts()
    for version in registry.prune(KEPT_MODELS, only_unattended=True):
        _say(f"Deleted the old model {version}.")


def _is_current(settings: Settings, registry: ModelRegistry) -> bool:
    """Whether the orders are those of the last model. One that was not activated counts, or it would be made again."""
    from buyagain_training.data.loading import read_dataset

    bundles = map(registry.latest_loadable, (registry.activated(), registry.unattended_versions()))
    manifests = [bundle.manifest for bundle in bundles if bundle]
    if not manifests:
        return False
    last = max(manifests, key=lambda manifest: manifest.trained_at)
    with open_database(settings.database_url) as database:
        return read_dataset(database, last.most_history_bytes).summary() == last.data


def _options(choices: Choices, active: Manifest | None) -> tuple[str, float, float | None]:
    """Returns the preset, the minutes of tuning and the memory budget."""
    if not active:
        return choices.preset or "default", choices.tuning_minutes, choices.memory_gib
    return (
        choices.preset or active.preset,
        choices.tuning_minutes or active.options.tuning_minutes,
        choices.memory_gib or active.options.memory_gib,
    )


def _say(text: str) -> None:
    with suppress(OSError):  # A log that is closed or full must not stop the training.
        print(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC  {text}", file=sys.stderr, flush=True)
