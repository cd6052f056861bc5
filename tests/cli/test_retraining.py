"""`train --every`. Most tests make single attempts in their own process, since starting a trainer is slow."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import polars as pl
import psutil
import pytest

from buyagain.bundle.last_training import read_last_training, record_training
from buyagain.bundle.manifest import TrainingOptions
from buyagain.bundle.registry import ModelRegistry
from buyagain.client import Client
from buyagain.errors import InputError
from buyagain.settings import Settings
from buyagain_cli.commands import retraining, training
from buyagain_cli.commands.retraining import KEPT_MODELS, Choices
from buyagain_training import pipeline, presets
from tests.support import shop
from tests.support.checks import metric
from tests.support.nights import nightly_imports
from tests.support.processes import BUYAGAIN, Service, eventually
from tests.support.store import Store

START = datetime.fromisoformat("2020-01-05")


@pytest.fixture(scope="module")
def lines():
    """A small shop whose customers arrive over two months. It ends while they are still ordering."""
    rows = [
        (order.user_id, order.order_id, START + timedelta(order.day + order.user_id % 60, hours=order.hour), product)
        for order in shop.simulate(80)
        for product in order.products
    ]
    frame = pl.DataFrame(rows, ["customer", "order", "date", "product"], orient="row")
    return frame.filter(pl.col("date") < START + timedelta(100))


@pytest.fixture
def settings(tmp_path, monkeypatch):
    # These tests are about the schedule, so the models may be as small as they can be.
    tiny = presets.FAST._replace(reorder_params=presets.GbdtParams(10, 0.3), suggestion_orders=0)
    monkeypatch.setitem(presets.PRESETS, "fast", tiny)
    return Settings(database_url=f"sqlite:///{tmp_path / 'buyagain.db'}", models_dir=tmp_path / "models")


def outcome(settings):
    return read_last_training(settings.models_dir).outcome


@pytest.mark.parametrize(("text", "seconds"), [("24h", 86_400), ("1h30m", 5_400), ("0.5s", 0.5), ("7d", 604_800)])
def test_intervals(text, seconds):
    assert retraining.parse_interval(text) == seconds


@pytest.mark.parametrize("text", ["", "24", "0s", "-1h", "1 h", "daily", "1h!", "400d"])
def test_a_bad_interval_is_refused(text):
    with pytest.raises(InputError, match="such as"):
        retraining.parse_interval(text)


def test_nightly_imports_and_trainings_with_a_rollback(lines, settings, tmp_path, monkeypatch, capsys):
    """`python -m benchmarks.month` runs a whole month of real orders."""
    registry = ModelRegistry(settings.models_dir)
    nights = nightly_imports(lines, settings, tmp_path, 7)
    next(nights)
    training.train(settings, "fast", memory_gib=2)
    by_hand = registry.active()

    def next_night():
        """Returns the new model's version."""
        so_far = next(nights)
        retraining.retrain(settings, Choices(activate=True))  # The gate's verdict on so small a shop would be luck.
        newest = registry.load(registry.unattended_versions()[-1]).manifest
        assert newest.data.orders == so_far["order"].n_unique()
        assert (newest.preset, newest.options) == ("fast", TrainingOptions(memory_gib=2, unattended=True))
        return newest.version

    good = next_night()
    assert (next_night(), outcome(settings)) == (registry.active(), "activated")

    fit_bundle = pipeline.fit_bundle
    with monkeypatch.context() as patch:
        # A person rolls back while a training is under way.
        patch.setattr(pipeline, "fit_bundle", lambda *arguments: registry.roll_back() and fit_bundle(*arguments))
        waiting = [next_night()]
    assert "after a rollback" in capsys.readouterr().out
    waiting += [next_night() for _ in range(KEPT_MODELS - 1)]
    assert (registry.active(), outcome(settings)) == (good, "not_activated")
    assert set(registry.versions()) == {by_hand, good, *waiting}

    # With no new orders, the model that is waiting is not made again.
    record_training(settings.models_dir, "failed")
    retraining.retrain(settings, Choices())
    assert (registry.unattended_versions()[-1], outcome(settings)) == (waiting[-1], "no_new_orders")

    # Another machine's trainer made this one, and a person has copied it in.
    copied = shutil.copytree(registry.folder / good, registry.folder / "20200101-000000-0000").name
    registry.activate(good)
    newest = next_night()
    assert registry.active() == newest
    assert set(registry.versions()) == {by_hand, copied, good, *waiting[1:], newest}


def test_an_edited_order_counts_as_new_and_given_options_win(lines, settings, tmp_path, monkeypatch):
    next(nightly_imports(lines, settings, tmp_path, 1))
    calls = []
    with Store(settings.database_url, tmp_path) as store:
        store.put("1", "edited", "2020-01-01T10:00", "1")
        training.train(settings, "fast", tuning_minutes=0.001, memory_gib=2)
        store.put("1", "edited", "2020-01-01T10:00", "1*2")
    monkeypatch.setattr(training, "train", lambda _, *options, unattended: calls.append(options))
    retraining.retrain(settings, Choices())
    retraining.retrain(settings, Choices(preset="default", memory_gib=3, activate=False))
    assert calls == [("fast", None, 0.001, 2, None), ("default", False, 0.001, 3, None)]


def test_a_start_of_run_is_a_retraining(lines, settings, tmp_path, monkeypatch):
    def start(preset=None):
        with retraining.trained_and_kept_current(settings, preset, None):
            return registry.load_active().manifest

    registry = ModelRegistry(settings.models_dir)
    next(nightly_imports(lines, settings, tmp_path, 1))
    first = start("fast")
    assert registry.unattended_versions() == [first.version]

    # This is what a kill just before the first activation leaves.
    (registry.folder / "active").unlink()
    retraining.retrain(settings, Choices(preset="fast", memory_gib=2))
    active = registry.active()

    # A restart trains with the active model's options, and serves that model if the training fails.
    calls = []
    monkeypatch.setattr(training, "train", lambda _, *options, unattended: calls.append((*options, unattended)))
    monkeypatch.setattr(retraining, "_attempt", lambda *arguments: bool(retraining.retrain(*arguments)))
    assert start().version == active
    assert calls == [("fast", None, 0, 2, None, True)]


def test_a_failure_is_recorded_on_a_full_disk(settings, monkeypatch):
    record_training(settings.models_dir, "not_activated")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    record_training(settings.models_dir, "failed")
    assert outcome(settings) == "failed"


def test_attempts_keep_their_time_of_day_and_failures_are_retried_sooner(settings, monkeypatch):
    results = iter([True, False, False, True, False])
    started_at = []
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)

    def attempt(*_):
        started_at.append(clock.now)
        clock.sleep(10)
        return next(results)

    monkeypatch.setattr(retraining, "time", clock)
    monkeypatch.setattr(retraining, "_attempt", attempt)
    with pytest.raises(StopIteration):
        retraining.keep_current(settings, 1_000, Choices())
    assert started_at == [0, 1_000, 1_070, 1_200, 2_000, 2_070]


DEAF_CHILD = """
import signal, time
from buyagain_cli import processes

def work():
    processes._STOP_SECONDS = 0.1
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("working", flush=True)
    time.sleep(60)
    print("outlived its parent")

if __name__ == "__main__":
    with processes.child_process(work) as child:
        child.join()
"""


def test_a_child_that_does_not_heed_sigterm_ends_with_its_parent(tmp_path):
    """It would otherwise keep the lock that every later training waits for."""
    (tmp_path / "parent.py").write_text(DEAF_CHILD)
    with subprocess.Popen([sys.executable, tmp_path / "parent.py"], stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "working\n"
        parent.kill()
        assert parent.stdout.read() == ""


def test_run_retrains_unasked_survives_a_killed_training_and_leaves_no_process(lines, tmp_path):
    lines.write_csv(tmp_path / "orders.csv")
    arguments = "orders.csv", "--preset", "fast", "--every", "1s"
    registry = ModelRegistry(tmp_path / "models")
    with Service(*arguments, program=(*BUYAGAIN, "run"), cwd=tmp_path) as service, Client(service.url) as client:
        first = registry.active()
        assert eventually(lambda: metric(client, "last_order_age_seconds")) > 365 * 86_400

        def kill_training():
            server = psutil.Process(service.process.pid)
            trainers = [process for child in server.children() for process in child.children()]
            for trainer in trainers:
                trainer.send_signal(signal.SIGKILL)
            return trainers

        eventually(kill_training, ignoring=[psutil.NoSuchProcess])
        eventually(lambda: metric(client, "last_training_outcome", outcome="failed"))
        (registry.folder / ".20200101-000000-0000.draft").mkdir()
        now = datetime.now(UTC)
        client.put_order("1", "new", now, ["1"])
        eventually(lambda: metric(client, "last_training_outcome", outcome="activated"), seconds=300, pause=0.2)
        eventually(lambda: client.health().model_version != first)
        assert registry.load_active().manifest.preset == "fast"
        assert not list(registry.folder.glob("*.draft"))
        for name in ("model", "last_order", "last_training"):
            assert 0 < metric(client, f"{name}_age_seconds") <= (datetime.now(UTC) - now).total_seconds() + 300
        registry.roll_back()
        eventually(lambda: metric(client, "model_rolled_back"))

        orphans = service.process_tree()[1:]
        service.process.kill()
        eventually(lambda: all(not orphan.is_running() or orphan.status() == "zombie" for orphan in orphans))
