"""Times forest scoring, one customer at a time: our kernel against LightGBM, ONNX Runtime and tl2cgen."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import tl2cgen
import treelite
from onnxmltools.convert.common.data_types import FloatTensorType

from benchmarks.bench import Bench
from buyagain.bundle.lightgbm_text import parse_forest
from buyagain.bundle.registry import ModelRegistry
from buyagain.engine.kernel import Floats
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain.engine.reorder.features import candidate_features
from buyagain.engine.trees.forest import probabilities
from buyagain.inference.predictor import Predictor
from buyagain.store.opening import open_database
from buyagain_training.data.candidates import query_for
from buyagain_training.data.loading import read_dataset
from buyagain_training.data.splits import select_test_window

CUSTOMERS, ROUNDS = 1_000, 5

Scorer = Callable[[Floats], Any]


def other_scorers(booster: lightgbm.Booster, scratch: Path) -> dict[str, Scorer]:
    """Each runs on one thread, as it would in a serving worker."""
    inputs = [("x", FloatTensorType([None, booster.num_feature()]))]
    graph = onnxmltools.convert_lightgbm(booster, initial_types=inputs, zipmap=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    scorers: dict[str, Scorer] = {
        "LightGBM": lambda x: booster.predict(x, num_threads=1),
        "ONNX Runtime": lambda x: session.run(["probabilities"], {"x": x})[0][:, 1],
    }
    for name, quantize in (("tl2cgen", 0), ("tl2cgen, quantized", 1)):
        library = scratch / f"forest{quantize}.so"
        model = treelite.frontend.from_lightgbm(booster)
        tl2cgen.export_lib(model, "gcc", library, {"quantize": quantize, "parallel_comp": 2})
        compiled = tl2cgen.Predictor(library, nthread=1)
        scorers[name] = lambda x, compiled=compiled: compiled.predict(tl2cgen.DMatrix(x)).ravel()
    return scorers


def seconds_per_customer(scorer: Scorer, matrices: list[Floats]) -> float:
    started = time.perf_counter()
    for x in matrices:
        scorer(x)
    return (time.perf_counter() - started) / len(matrices)


def measure(bench: Bench) -> None:
    work = bench.work
    bundle = ModelRegistry(work / "models").load_active()
    booster = lightgbm.Booster(model_file=work / "models" / bundle.manifest.version / "reorder.txt")
    with open_database(bench.sqlite_url) as database:
        dataset = read_dataset(database)
    predictor = Predictor(bundle, dataset.catalogue, None)
    targets = select_test_window(dataset, bundle.manifest.split).targets[:CUSTOMERS]
    # Give every scorer only the forest's own columns, so that none is timed on selecting them.
    columns = [REORDER_NAMES.index(name) for name in booster.feature_name()]
    matrices = []
    for order in targets:
        _, features = candidate_features(*query_for(dataset, order, predictor.tables))
        matrices.append(features.take(columns, axis=1))
    forest = parse_forest(booster.model_to_string(), booster.feature_name())
    with tempfile.TemporaryDirectory() as scratch:
        scorers = {"buyagain": lambda x: probabilities(forest, x), **other_scorers(booster, Path(scratch))}
        errors = {
            name: max(np.abs(scorer(x) - scorers["LightGBM"](x)).max() for x in matrices)
            for name, scorer in scorers.items()
        }
        rounds = [
            {name: seconds_per_customer(scorer, matrices) for name, scorer in scorers.items()} for _ in range(ROUNDS)
        ]
    times = {name: np.median([timings[name] for timings in rounds]) for name in scorers}
    print(f"\n{booster.num_trees()} trees, {np.mean([len(x) for x in matrices]):.0f} candidates a customer")
    print(f"{'':20}{'µs':>8}{'times ours':>12}{'largest difference from LightGBM':>36}")
    for name, seconds in times.items():
        print(f"{name:20}{seconds * 1e6:8.0f}{seconds / times['buyagain']:12.1f}{errors[name]:36.1e}")
