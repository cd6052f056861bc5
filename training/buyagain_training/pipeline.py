"""Training, stage by stage: split, item features, training rows, fit, evaluate, promote, write."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from buyagain.bundle.contents import Bundle, Items, forest_file, parse_model
from buyagain.bundle.last_training import record_training
from buyagain.bundle.lightgbm_text import columns_of
from buyagain.bundle.manifest import Manifest, TrainingOptions
from buyagain.bundle.registry import ModelRegistry, new_version
from buyagain.engine.reorder.model import Model
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import Splits, known_to_all, split_dataset
from buyagain_training.data.training_set import TrainingSet, check_enough_orders, check_enough_reorders, make_folds
from buyagain_training.evaluation.promotion import ACTIVE, clearly_worse, with_unbeaten_baselines
from buyagain_training.evaluation.scoring import EVALUATION_FILE, MODEL, EvaluatedModel, Evaluation, evaluate
from buyagain_training.item_features.item_graph import build_item_graph
from buyagain_training.item_features.snapshots import ItemSnapshot, item_snapshots
from buyagain_training.item_features.tables import ItemRelations, item_features, reads_relations
from buyagain_training.models.ensemble.teacher import Ensemble
from buyagain_training.models.forests import LOCAL_BACKEND, Forests, TrainingBackend, fit_forests
from buyagain_training.models.suggestions import fit_suggestions, latest_windows, suggestion_window
from buyagain_training.presets import DEFAULT, Preset
from buyagain_training.runtime.memory import return_freed_memory


class Trained(NamedTuple):
    bundle: Bundle
    evaluation: Evaluation
    promoted: bool  # Whether it takes the place of the active model.
    trials: int  # The number of tuning trials that finished.


class _ItemFeatures(NamedTuple):
    """The item features that are slow to compute. Each has seen none of the orders that its stage predicts."""

    for_training: ItemRelations
    for_suggestions: ItemSnapshot
    for_test: ItemRelations
    for_serving: ItemSnapshot


class _Fitted(NamedTuple):
    forests: Forests
    ensemble: Ensemble | None
    tuned: dict[str, float] | None = None  # The settings that tuning found, if they beat the preset's.
    trials: int = 0


def train(
    dataset: Dataset,
    registry: ModelRegistry,
    preset: Preset = DEFAULT,
    activate: bool | None = None,
    tuning_seconds: float = 0,
    backend: TrainingBackend = LOCAL_BACKEND,
    options: TrainingOptions | None = None,
) -> Trained:
    """Adds a new model to the registry. Unless `activate` says otherwise, it is activated if it is promoted."""
    registry.check_writable()
    champion = registry.latest_loadable(registry.activated())
    trained = fit_bundle(dataset, preset, champion, tuning_seconds, backend)
    trained.bundle.manifest.options = options = options or TrainingOptions()
    registry.add(trained.bundle)
    if activate is not None:
        trained = trained._replace(promoted=activate)
    if trained.promoted and not options.unattended:
        registry.activate(trained.bundle.name)
    elif trained.promoted and not registry.activate_unless_rolled_back(trained.bundle.name):
        trained = trained._replace(promoted=False)
    record_training(registry.folder, "activated" if trained.promoted else "not_activated")
    return trained


def fit_bundle(
    dataset: Dataset,
    preset: Preset = DEFAULT,
    champion: Bundle | None = None,
    tuning_seconds: float = 0,
    backend: TrainingBackend = LOCAL_BACKEND,
) -> Trained:
    """The forests never see the test orders. The tables that ship with them see every order."""
    trained_at = datetime.now(UTC)
    splits = split_dataset(dataset, preset.max_rows, champion.manifest.split if champion else None)
    check_enough_orders(dataset, splits.training)
    items = _item_features(dataset, splits, preset, champion)
    # The training rows take most of the memory, so nothing here keeps them past the fit.
    fitted = _fit(_training_rows(dataset, splits, items, preset, backend), preset, tuning_seconds, backend)
    return_freed_memory()
    evaluation = _evaluate(dataset, splits, items, fitted, champion)
    forests = fitted.forests.texts | _fit_suggestions(dataset, splits, items, fitted.forests, preset)
    bundle = _assemble(dataset, items.for_serving, forests, fitted, evaluation, preset, trained_at)
    return Trained(bundle, evaluation, not clearly_worse(evaluation), fitted.trials)


def _item_features(dataset: Dataset, splits: Splits, preset: Preset, champion: Bundle | None) -> _ItemFeatures:
    before_suggestions = known_to_all(latest_windows(splits.training, preset.suggestion_orders))
    # Item relations take a minute to compute, so they come from no orders at all unless a model reads them.
    champion_columns = champion.manifest.features["reorder"] if champion else []
    uses_relations = reads_relations([*preset.columns, *champion_columns])
    before_training = known_to_all(splits.training) if uses_relations or preset.ensemble else dataset.no_orders
    before_test = splits.test.known if uses_relations else dataset.no_orders
    snapshots, relations = item_snapshots(
        dataset, [dataset.all_orders, before_suggestions], [before_training, before_test]
    )
    return_freed_memory()
    return _ItemFeatures(
        for_training=relations[0], for_suggestions=snapshots[1], for_test=relations[1], for_serving=snapshots[0]
    )


def _training_rows(
    dataset: Dataset, splits: Splits, items: _ItemFeatures, preset: Preset, backend: TrainingBackend
) -> TrainingSet:
    folds = make_folds(dataset, splits.training, splits.trainable, items.for_training, preset.columns)
    training_set = backend.with_rows(folds, splits.split)
    check_enough_reorders(training_set)
    return training_set


def _fit(training_set: TrainingSet, preset: Preset, tuning_seconds: float, backend: TrainingBackend) -> _Fitted:
    ensemble = None
    if preset.ensemble:
        # The forest that is served then learns from the ensemble's probabilities, in place of what was bought.
        ensemble = Ensemble.fit(training_set, preset.ensemble)
        training_set.drop_rows()
        training_set = training_set.with_rows(ensemble.scorer)
    fitted = _Fitted(fit_forests(training_set, preset, backend), ensemble)
    return _tune(training_set, fitted, preset, tuning_seconds, backend) if tuning_seconds else fitted


def _tune(
    training_set: TrainingSet, fitted: _Fitted, preset: Preset, seconds: float, backend: TrainingBackend
) -> _Fitted:
    from buyagain_training.models import tuning  # Optuna is slow to import.

    params, trials = tuning.search(training_set, preset.reorder_params, seconds)
    if params != preset.reorder_params:
        # The search went by log loss on a sample. Its settings must also win by F1 with all the rows.
        challenger = fit_forests(training_set, preset._replace(reorder_params=params), backend)
        if challenger.validation_f1 > fitted.forests.validation_f1:
            tuned = {name: getattr(params, name) for name in tuning.SEARCH_SPACE}
            fitted = fitted._replace(forests=challenger, tuned=tuned)
    return fitted._replace(trials=trials)


def _evaluate(
    dataset: Dataset, splits: Splits, items: _ItemFeatures, fitted: _Fitted, champion: Bundle | None
) -> Evaluation:
    """Scores the test orders. Where a baseline beats the model it is served, so the scores are then taken with it."""
    champions = {ACTIVE: EvaluatedModel.of(champion)} if champion else {}

    def score(model: EvaluatedModel) -> Evaluation:
        models = {MODEL: model, **champions}
        return evaluate(dataset, splits.split, splits.test, items.for_test, models, fitted.ensemble)

    new = EvaluatedModel(parse_model(fitted.forests.texts), dataset.traits)
    evaluation = score(new)
    served = with_unbeaten_baselines(new, evaluation.scores)
    return score(served) if served.rule or served.always_none else evaluation


def _fit_suggestions(
    dataset: Dataset, splits: Splits, items: _ItemFeatures, forests: Forests, preset: Preset
) -> dict[str, str]:
    if not preset.suggestion_orders:
        return {}
    recent = latest_windows(splits.training, preset.suggestion_orders)
    windows = [suggestion_window(dataset, window, items.for_suggestions, preset.columns) for window in recent]
    final_model = parse_model(forests.texts)

    def model_for(customer: int) -> Model:
        return forests.out_of_fold_models.get(customer, final_model)

    return fit_suggestions(dataset, windows, model_for, preset.carts_per_order)


def _assemble(
    dataset: Dataset,
    snapshot: ItemSnapshot,
    forests: dict[str, str],
    fitted: _Fitted,
    evaluation: Evaluation,
    preset: Preset,
    trained_at: datetime,
) -> Bundle:
    items = Items(
        product_ids=[product.id for product in dataset.catalogue.products],
        inferred=dataset.texts.inferred,
        features=item_features(dataset, dataset.all_orders, snapshot.relations),
        graph=build_item_graph(dataset, dataset.all_orders, snapshot.links),
        names=dataset.texts.names,
        neighbours=snapshot.neighbours,
    )
    manifest = Manifest(
        version=new_version(trained_at),
        trained_at=trained_at,
        preset=preset.name,
        tuned=fitted.tuned,
        data=dataset.summary(),
        split=evaluation.split,
        traits=dataset.traits,
        rule=evaluation.rule,
        always_none=evaluation.always_none,
        features={name: columns_of(text) for name, text in forests.items()},
        tables_as_of=items.features.as_of,
        most_history_bytes=dataset.sampling.max_bytes,
        search=snapshot.search,
        scores=evaluation.scores,
    )
    files = {forest_file(name): text.encode() for name, text in forests.items()}
    files[EVALUATION_FILE] = json.dumps(evaluation.as_json()).encode()
    if fitted.ensemble:
        files |= fitted.ensemble.files()
    return Bundle(manifest, items, files)
