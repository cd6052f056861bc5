"""Measures each preset's time and memory on Instacart, and leaves each one's Kaggle file in the scratch folder."""

from benchmarks.bench import Bench
from benchmarks.commands import timed


def measure(bench: Bench) -> None:
    work = bench.work
    export = "export", "--format", "kaggle"
    for preset in ("fast", "default", "best"):
        models_dir = work / f"models-{preset}"
        timed(f"train --preset {preset}", work, "train", "--preset", preset, "--activate", models_dir=models_dir)
        timed("its Kaggle export", work, *export, f"{preset}.csv", models_dir=models_dir)
    timed("the ensemble's Kaggle export", work, *export, "--ensemble", "ensemble.csv", models_dir=work / "models-best")
