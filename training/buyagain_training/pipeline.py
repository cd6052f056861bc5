"""Training, stage by stage: split, item features, training rows, fit, evaluate, refit, promote, write."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from buyagain.bundle.contents import Bundle, Items, forest_file, held_out_file, parse_model
from buyagain.bundle.last_training import record_training
from buyagain.bundle.lightgbm_text import columns_of
from buyagain.bundle.manifest import Manifest, Split, TrainingOptions
from buyagain.bundle.registry import ModelRegistry, new_version
from buyagain.clock import to_datetime
from buyagain.engine.reorder.model import Model
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import (
    Splits,
    known_to_all,
    split_after_all,
    split_dataset,
    trainable_orders,
    training_windows,
)
from buyagain_training.data.training_set import TrainingSet, check_enough_orders, check_enough_reorders, make_folds
from buyagain_training.due_stage import fit_due
from buyagain_training.evaluation.promotion import comparable_champion, objection, with_unbeaten_baselines
from buyagain_training.evaluation.scoring import EVALUATION_FILE, MODEL, EvaluatedModel, Evaluation, evaluate
from buyagain_training.item_features.item_graph import build_item_graph
from buyagain_training.item_features.snapshots import ItemSnapshot, item_snapshots
from buyagain_training.item_features.tables import ItemRelations, item_features, reads_relations
from buyagain_training.models.ensemble.teacher import Ensemble
from buyagain_training.models.forests import LOCAL_BACKEND, Forests, TrainingBackend, fit_forests, refit_forests
from buyagain_training.models.suggestions import fit_suggestions, latest_windows, suggestion_window
from buyagain_training.presets import DEFAULT, SMALL_SHOP_ROWS, EnsembleParams, Preset
from buyagain_training.runtime.memory import return_freed_memory


class Trained(NamedTuple):
    bundle: Bundle
    evaluation: Evaluation
    objection: str | None  # Why it does not take the place of the active model, if it does not.
    trials: int  # The number of tuning trials that finished.

    @property
    def promoted(self) -> bool:
        return self.objection is None


class _ItemFeatures(NamedTuple):
    """The item features that are slow to compute. Each has seen none of the orders that its stage predicts."""

    for_training: ItemRelations
    for_suggestions: ItemSnapshot
    for_test: ItemRelations
    for_serving: ItemSnapshot


class _Fitted(NamedTuple):
    forests: Forests
    ensemble: Ensemble | None = None
    refitted: dict[str, str] | None = None  # The forests' texts after a refit on all orders.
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
    options = options or TrainingOptions()
    trained.bundle.manifest.options = options
    registry.add(trained.bundle, options.unattended)
    if activate is not None:
        trained = trained._replace(objection=None if activate else "that was not wanted")
    if trained.promoted and not options.unattended:
        registry.activate(trained.bundle.name)
    elif trained.promoted and not registry.activate_unless_rolled_back(trained.bundle.name):
        trained = trained._replace(objection="after a rollback only a person activates a model")
    record_training(registry.folder, "activated" if trained.promoted else "not_activated")
    return trained


def fit_bundle(
    dataset: Dataset,
    preset: Preset = DEFAULT,
    champion: Bundle | None = None,
    tuning_seconds: float = 0,
    backend: TrainingBackend = LOCAL_BACKEND,
) -> Trained:
    """The forests are scored on test orders that they have not seen. With real dates, they then learn from those too.

    The tables that ship with them see every order.
    """
    trained_at = datetime.now(UTC)
    splits = split_dataset(dataset, preset.max_rows, champion.manifest.split if champion else None)
    check_enough_orders(dataset, splits.training)
    items = _item_features(dataset, splits, preset, champion)
    # The training rows take most of the memory, so nothing here keeps them past their fit.
    fitted = _fit(dataset, splits, items, preset.without_ensemble(), tuning_seconds, backend)
    return_freed_memory()
    if preset.ensemble:
        fitted = _fit_ensemble(dataset, splits, items, fitted, preset, preset.ensemble)
        return_freed_memory()
    evaluation = _evaluate(dataset, splits, items, fitted, champion)
    suggestion_forests = _fit_suggestions(dataset, splits, items, fitted.forests, preset)
    if splits.split.time:
        fitted = _refit(dataset, items, fitted, preset.without_ensemble(), backend)
    files, evaluation.due = fit_due(dataset, splits.split, preset.due)
    bundle = _assemble(dataset, items.for_serving, suggestion_forests, files, fitted, evaluation, preset, trained_at)
    return Trained(bundle, evaluation, objection(dataset, evaluation, champion), fitted.trials)


def _item_features(dataset: Dataset, splits: Splits, preset: Preset, champion: Bundle | None) -> _ItemFeatures:
    before_suggestions = known_to_all(latest_windows(dataset, splits.training, preset.suggestion_orders))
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
    dataset: Dataset, split: Split, items: _ItemFeatures, preset: Preset, backend: TrainingBackend
) -> TrainingSet:
    windows = training_windows(dataset, split, preset.max_rows)
    folds = make_folds(dataset, windows, trainable_orders(dataset, split), items.for_training, preset.columns)
    return backend.with_rows(folds, split)


def _fit(
    dataset: Dataset,
    splits: Splits,
    items: _ItemFeatures,
    preset: Preset,
    tuning_seconds: float,
    backend: TrainingBackend,
) -> _Fitted:
    if splits.split.time:
        # These forests will only be scored, and only a small shop's scores would suffer for lack of one fold.
        preset = preset._replace(refit_under=SMALL_SHOP_ROWS)
    training_set = _training_rows(dataset, splits.split, items, preset, backend)
    check_enough_reorders(training_set)
    fitted = _Fitted(fit_forests(training_set, preset, backend))
    return _tune(training_set, fitted, preset, tuning_seconds, backend) if tuning_seconds else fitted


def _fit_ensemble(
    dataset: Dataset, splits: Splits, items: _ItemFeatures, fitted: _Fitted, preset: Preset, params: EnsembleParams
) -> _Fitted:
    """Adds the ensemble. A student, which learns from its probabilities, replaces the forests only if it beats them."""
    training_set = _training_rows(dataset, splits.split, items, preset, LOCAL_BACKEND)
    ensemble = Ensemble.fit(training_set, params)
    fitted = fitted._replace(ensemble=ensemble)
    if splits.split.time:
        return fitted  # A student could not learn from the latest orders, which are worth more than its teacher.
    training_set.drop_rows()
    student = fit_forests(training_set.with_rows(ensemble.scorer), preset, LOCAL_BACKEND)
    models = {
        name: EvaluatedModel(parse_model(forests.texts), dataset.traits)
        for name, forests in {MODEL: student, "untaught": fitted.forests}.items()
    }
    scores = evaluate(dataset, splits.split, splits.test, items.for_test, models).scores.get("untaught", {})
    student_leads = all((scores.get(lead) or 0) > 0 for lead in ("f1_lead", "kaggle_f1_lead"))
    return fitted._replace(forests=student, tuned=None) if student_leads else fitted


def _refit(
    dataset: Dataset, items: _ItemFeatures, fitted: _Fitted, preset: Preset, backend: TrainingBackend
) -> _Fitted:
    """The test orders are the latest, and so the most like those to come. The served forests must not miss them."""
    training_set = _training_rows(dataset, split_after_all(dataset), items, preset, backend)
    return fitted._replace(refitted=refit_forests(fitted.forests, training_set, backend))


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
    champions = comparable_champion(champion, splits.split)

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
    recent = latest_windows(dataset, splits.training, preset.suggestion_orders)
    windows = [suggestion_window(dataset, window, items.for_suggestions, preset.columns) for window in recent]
    final_model = parse_model(forests.texts)

    def model_for(customer: int) -> Model:
        return forests.out_of_fold_models.get(customer, final_model)

    return fit_suggestions(dataset, windows, model_for, preset.carts_per_order)


def _assemble(
    dataset: Dataset,
    snapshot: ItemSnapshot,
    suggestion_forests: dict[str, str],
    due_files: dict[str, bytes],
    fitted: _Fitted,
    evaluation: Evaluation,
    preset: Preset,
    trained_at: datetime,
) -> Bundle:
    forests = (fitted.refitted or fitted.forests.texts) | suggestion_forests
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
        timezone=dataset.timezone,
        rule=evaluation.rule,
        always_none=evaluation.always_none,
        features={name: columns_of(text) for name, text in forests.items()},
        tables_as_of=items.features.as_of,
        most_history_bytes=dataset.sampling.max_bytes,
        search=snapshot.search,
        scores=evaluation.scores,
        left_out=dataset.left_out,
        refitted_until=to_datetime(items.features.as_of) if fitted.refitted else None,
    )
    files = {forest_file(name): text.encode() for name, text in forests.items()} | due_files
    files[EVALUATION_FILE] = json.dumps(evaluation.as_json()).encode()
    if fitted.refitted:
        files |= {held_out_file(name): text.encode() for name, text in fitted.forests.texts.items()}
    if fitted.ensemble:
        files |= fitted.ensemble.files()
    return Bundle(manifest, items, files)
