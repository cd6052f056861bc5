"""From the orders in the database to a bundle in the models folder."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from buyagain.bundle.contents import Contents, parse_model, write_bundle
from buyagain.bundle.lightgbm_text import columns_of
from buyagain.bundle.manifest import Manifest, Split
from buyagain.bundle.registry import ModelRegistry, new_version
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import (
    choose_split,
    known_to_all,
    select_test_window,
    trainable_orders,
    training_windows,
)
from buyagain_training.data.training_set import TrainingSet, check_enough, prepare, with_enough_reorders
from buyagain_training.evaluation.promotion import ACTIVE, clearly_worse, with_unbeaten_rules
from buyagain_training.evaluation.scoring import EVALUATION_FILE, MODEL, EvaluatedModel, Evaluation, evaluate
from buyagain_training.item_features.item_graph import item_graph_of
from buyagain_training.item_features.snapshots import item_snapshots, suggestion_window
from buyagain_training.item_features.tables import item_features, reads_relations
from buyagain_training.models.ensemble.teacher import Ensemble
from buyagain_training.models.forests import LOCAL_BACKEND, Forests, TrainingBackend, fit_forests
from buyagain_training.models.suggestions import fit_suggestions, latest_windows
from buyagain_training.presets import DEFAULT, Preset
from buyagain_training.runtime.memory import return_freed_memory


class Trained(NamedTuple):
    manifest: Manifest
    evaluation: Evaluation
    activated: bool
    trials: int


class _Fitted(NamedTuple):
    forests: Forests
    ensemble: Ensemble | None
    tuned: dict[str, float] | None = None
    trials: int = 0


def train(
    dataset: Dataset,
    registry: ModelRegistry,
    preset: Preset = DEFAULT,
    activate: bool | None = None,
    tuning_seconds: float = 0,
    backend: TrainingBackend = LOCAL_BACKEND,
) -> Trained:
    """The forests never see the held-out orders. The tables that ship with them see every order.

    Unless `activate` says otherwise, the new model is activated if it is not clearly worse than the active one.
    """
    active = registry.latest_loadable(registry.activated())
    champions = {ACTIVE: EvaluatedModel.of(active)} if active else {}
    split = choose_split(dataset, active.manifest.split if active else None)
    windows, test = training_windows(dataset, split, preset.max_rows), select_test_window(dataset, split)
    check_enough(dataset, windows)
    trained_at = datetime.now(UTC)
    version = new_version(trained_at)
    with registry.adding(version) as folder:
        everything, recent = test.known | True, latest_windows(windows, preset.suggestion_orders)
        # Relations are slow to find, so models that read none get those of no orders.
        read = reads_relations([*preset.columns, *(active.manifest.features["reorder"] if active else ())])
        (whole, before_recent), (earliest, before_test) = item_snapshots(
            dataset,
            [everything, known_to_all(recent)],
            [known_to_all(windows) & bool(read or preset.ensemble), test.known & read],
        )
        return_freed_memory()
        (forests, _, out_of_fold_models), ensemble, tuned, trials = _fit(
            prepare(dataset, windows, trainable_orders(dataset, split), earliest, preset.columns),
            split,
            preset,
            tuning_seconds,
            backend,
        )
        return_freed_memory()
        new = EvaluatedModel(parse_model(forests), dataset.traits)
        evaluation = evaluate(dataset, split, test, before_test, {MODEL: new, **champions}, ensemble)
        served = with_unbeaten_rules(new, evaluation.scores)
        if served.rule or served.always_none:
            evaluation = evaluate(dataset, split, test, before_test, {MODEL: served, **champions}, ensemble)
        suggestion_windows = [suggestion_window(dataset, window, before_recent, preset.columns) for window in recent]
        forests |= fit_suggestions(
            dataset, suggestion_windows, lambda one: out_of_fold_models.get(one, new.model), preset.carts_per_order
        )
        facts, graph = (
            item_features(dataset, everything, whole.relations),
            item_graph_of(dataset, everything, whole.links),
        )
        manifest = Manifest(
            version=version,
            trained_at=trained_at,
            preset=preset.name,
            tuned=tuned,
            data=dataset.summary(),
            split=split,
            traits=dataset.traits,
            rule=served.rule,
            always_none=served.always_none,
            features={name: columns_of(text) for name, text in forests.items()},
            tables_as_of=facts.as_of,
            most_history_bytes=dataset.max_bytes,
            search=whole.search,
            scores=evaluation.scores,
        )
        product_ids = [product.id for product in dataset.catalogue.products]
        others = {EVALUATION_FILE: json.dumps(evaluation.as_json()).encode()} | (ensemble.files() if ensemble else {})
        contents = Contents(
            forests, product_ids, dataset.guessed, facts, graph, dataset.names, whole.neighbours, others
        )
        manifest = write_bundle(folder, manifest, contents)
    if activate is None:
        activate = not clearly_worse(evaluation)
    if activate:
        registry.activate(version)
    return Trained(manifest, evaluation, activate, trials)


def _fit(
    training_set: TrainingSet, split: Split, preset: Preset, tuning_seconds: float, backend: TrainingBackend
) -> _Fitted:
    training_set, ensemble = with_enough_reorders(backend.with_rows(training_set, split)), None
    if preset.ensemble:
        ensemble = Ensemble.fit(training_set, preset.ensemble)
        training_set.drop_rows()
        training_set = training_set.with_rows(ensemble.scorer)
    forests = fit_forests(training_set, preset, backend)
    if not tuning_seconds:
        return _Fitted(forests, ensemble)
    from buyagain_training.models import tuning

    trees, trials = tuning.search(training_set, preset.trees, tuning_seconds)
    # The search went by log loss on a sample. Its settings must also win by f1 with all the rows.
    if (
        trees != preset.trees
        and (champion := fit_forests(training_set, preset._replace(trees=trees), backend)).f1 > forests.f1
    ):
        return _Fitted(champion, ensemble, {name: getattr(trees, name) for name in tuning.SEARCHED}, trials)
    return _Fitted(forests, ensemble, None, trials)
