"""The `report` command."""

from pathlib import Path

from buyagain.bundle.registry import ModelRegistry
from buyagain.files import replacing
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_training.data.loading import read_dataset
from buyagain_training.report.page import report
from buyagain_training.runtime.memory import MemoryBudget


def write_report(settings: Settings, out: Path) -> None:
    registry = ModelRegistry(settings.models_dir)
    with open_database(settings.database_url) as database, replacing(out) as file:
        bundle = registry.load_active() if registry.activated() else None
        max_history_bytes = bundle.manifest.most_history_bytes if bundle else MemoryBudget.default().history_bytes()
        dataset = read_dataset(database, max_history_bytes)
        file.write(report(dataset, bundle).encode())
    print(f"Wrote {out}." + ("" if bundle else " No model is active, so it covers only the shop."))
