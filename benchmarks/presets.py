"""Time and memory of each preset on Instacart. It leaves a Kaggle file of each in the scratch folder."""

from benchmarks.bench import Bench
from benchmarks.commands import timed


def measure(bench: Bench) -> None:
    for preset in ("fast", "default", "best"):
        own = {"models_dir": str(bench.work / f"models-{preset}")}
        timed(f"train --preset {preset}", bench.work, "train", "--preset", preset, "--activate", **own)
        timed("its Kaggle export", bench.work, "export", "--format", "kaggle", f"{preset}.csv", **own)
    timed(
        "the ensemble's Kaggle export", bench.work, "export", "--format", "kaggle", "--ensemble", "ensemble.csv", **own
    )
