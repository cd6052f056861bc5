"""The memory budget, and the sample of customers that keeps a large shop within it."""

import json

import pytest

from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_cli.commands import training
from buyagain_training.data.loading import read_dataset
from buyagain_training.presets import DEFAULT, FAST, PRESETS
from buyagain_training.runtime import memory
from buyagain_training.runtime.memory import GIB, MemoryBudget
from tests.support.processes import buyagain


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
@pytest.mark.parametrize("gib", [1.5, 4, 10, 64])
@pytest.mark.parametrize("history_bytes", [10**5, 10**8, 10**11])
def test_histories_and_rows_together_stay_within_the_budget(preset, gib, history_bytes):
    budget = MemoryBudget(gib)
    shrunk = budget.shrink(preset, history_bytes)
    history_gib = min(history_bytes, budget.history_bytes(preset)) * memory._BYTES_PER_HISTORY_BYTE / GIB
    rows_gib = preset.gib * shrunk.max_rows / preset.max_rows
    used = memory._FIXED_GIB + history_gib + rows_gib
    assert used <= gib + 1e-5
    assert shrunk.max_rows > 100_000
    assert shrunk == preset or used == pytest.approx(gib)


def test_a_sample_holds_whole_customers_and_a_larger_one_holds_them_too(trained):
    with open_database(trained.url) as database:
        total = database.history_bytes()
        small, large, whole = (read_dataset(database, int(total * share)) for share in (0.25, 0.5, 1))
    small, large, whole = (set(zip(sample.ids, sample.histories, strict=True)) for sample in (small, large, whole))
    assert small < large < whole
    assert sum(len(history) for _, history in whole) == total
    assert sum(len(history) for _, history in large) == pytest.approx(total / 2, rel=0.15)


def test_a_shop_past_the_budget_is_sampled_and_evaluated_on_the_same_sample(work, monkeypatch, capsys):
    settings = Settings(database_url=f"sqlite:///{work / 'buyagain.db'}", models_dir=work / "models")
    with open_database(settings.database_url) as database:
        max_bytes = database.history_bytes() * 2 // 3
    monkeypatch.setattr(MemoryBudget, "history_bytes", lambda *_: max_bytes)
    training.train(settings, FAST.name, activate=True)
    assert "a sample of" in capsys.readouterr().err
    assert json.loads(buyagain("evaluate", "--json", cwd=work).stdout)["same_data_as_training"]


def test_the_usual_budget_changes_nothing_for_a_shop_like_instacart():
    for preset in PRESETS.values():
        assert MemoryBudget(10).history_bytes(preset) > 90_000_000
        assert MemoryBudget(10).shrink(preset, 90_000_000) == preset
    assert MemoryBudget(4).shrink(DEFAULT, 90_000_000).max_rows < DEFAULT.max_rows
