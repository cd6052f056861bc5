"""Times `train` and `export` on a local Dask cluster of two workers, and compares their results with local ones."""

import filecmp
import json
import shutil
import sys

from benchmarks.bench import Bench
from benchmarks.commands import timed
from buyagain.bundle.registry import ModelRegistry
from tests.support.processes import Dask


def measure(bench: Bench) -> None:
    work = bench.work
    settings = bench.production
    models_dir = work / "models-cluster"
    shutil.rmtree(models_dir, ignore_errors=True)
    # With the locally trained model active, `train` scores both models on the same orders.
    shutil.copytree(work / "models", models_dir)
    with Dask() as dask:
        export = "export", "--format", "kaggle"
        on_cluster = "--scheduler", dask.address
        timed("Kaggle export", work, *export, "here.csv", **settings)
        timed("Kaggle export, on the cluster", work, *export, "there.csv", *on_cluster, **settings)
        if not filecmp.cmp(work / "here.csv", work / "there.csv", shallow=False):
            sys.exit("the exports differ")
        timed("train, on the cluster", work, "train", "--activate", *on_cluster, models_dir=models_dir, **settings)
    manifest = models_dir / ModelRegistry(models_dir).active() / "manifest.json"
    against_local = json.loads(manifest.read_text())["scores"]["active model"]
    for metric in ("f1", "kaggle_f1"):
        delta = against_local[f"{metric}_lead"]
        error = against_local[f"{metric}_lead_error"]
        print(f"{metric}: the cluster's model leads by {delta:+.4f} ± {error:.4f}")
