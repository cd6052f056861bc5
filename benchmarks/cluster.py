"""`train` and `export` on a local Dask cluster of two worker processes, against the same without it."""

import filecmp
import json
import shutil
import sys

from benchmarks.bench import Bench
from benchmarks.commands import timed
from buyagain.bundle.registry import ModelRegistry
from tests.support.processes import Dask


def measure(bench: Bench) -> None:
    work, settings, registry = bench.work, bench.production, bench.work / "models-cluster"
    shutil.rmtree(registry, ignore_errors=True)
    shutil.copytree(work / "models", registry)  # so that `train` scores both on the same orders
    with Dask() as dask:
        there = "--scheduler", dask.address
        timed("Kaggle export", work, "export", "--format", "kaggle", "here.csv", **settings)
        timed("Kaggle export, on the cluster", work, "export", "--format", "kaggle", "there.csv", *there, **settings)
        if not filecmp.cmp(work / "here.csv", work / "there.csv", shallow=False):
            sys.exit("the exports differ")
        timed("train, on the cluster", work, "train", "--activate", *there, models_dir=registry, **settings)
    manifest = registry / ModelRegistry(registry).active() / "manifest.json"
    local = json.loads(manifest.read_text())["scores"]["active model"]
    for name in ("f1", "kaggle_f1"):
        print(f"{name}: the cluster's model leads by {local[f'{name}_lead']:+.4f} ± {local[f'{name}_lead_error']:.4f}")
