"""The `train` and `evaluate` commands."""

import json
from contextlib import ExitStack
from dataclasses import asdict

from pydantic import TypeAdapter, ValidationError

from buyagain.bundle.contents import SUGGESTION_FORESTS
from buyagain.bundle.manifest import Manifest, TrainingOptions
from buyagain.bundle.registry import ModelRegistry
from buyagain.errors import InputError
from buyagain.schemas import Time, describe_validation_error
from buyagain.settings import Settings
from buyagain.store.opening import Address, open_database
from buyagain_cli.output import notices
from buyagain_cli.output.due_scores import print_due_limits
from buyagain_cli.output.scores import print_brief_scores, print_findings, print_scores
from buyagain_cli.output.words import one_of
from buyagain_training import pipeline
from buyagain_training.data.loading import read_dataset
from buyagain_training.distributed import open_cluster
from buyagain_training.evaluation.backtest import backtest_at, cutoff_split
from buyagain_training.evaluation.scoring import ENSEMBLE, evaluate_bundle
from buyagain_training.models.ensemble.teacher import has_ensemble
from buyagain_training.models.forests import LOCAL_BACKEND, TrainingBackend
from buyagain_training.presets import BEST, PRESETS, check_installed
from buyagain_training.runtime.memory import MemoryBudget
from buyagain_training.runtime.progress import note


def train(
    settings: Settings,
    preset_name: str,
    activate: bool | None = None,
    tuning_minutes: float = 0,
    memory_gib: float | None = None,
    scheduler: str | None = None,
    unattended: bool = False,
) -> None:
    """If `activate` is None, the new model is activated unless the gate objects."""
    preset = PRESETS[preset_name]
    budget = MemoryBudget(memory_gib) if memory_gib else MemoryBudget.default()
    options = TrainingOptions(tuning_minutes=tuning_minutes, memory_gib=memory_gib, unattended=unattended)
    if scheduler and preset.ensemble:
        raise InputError(f"--preset {preset_name} trains its ensemble on one machine, so it cannot go with --scheduler")
    check_installed(preset_name)
    with open_database(settings.database_url) as database, ExitStack() as stack:
        backend: TrainingBackend = LOCAL_BACKEND
        if scheduler:
            cluster = stack.enter_context(open_cluster(scheduler))
            from buyagain_training.distributed.backend import DaskBackend

            backend = DaskBackend(cluster, Address.of(database))
        dataset = read_dataset(database, budget.history_bytes(preset))
        stale_data_end = notices.stale_data_end(database)
        history_bytes = sum(map(len, dataset.histories))
        limited = budget.shrink(preset, history_bytes)
        limited = limited._replace(max_rows=backend.max_rows(limited))
        if limited.max_rows < preset.max_rows:
            note(f"Memory leaves room for {limited.max_rows:,} training rows, of the preset's {preset.max_rows:,}.")
        bundle, evaluation, objection, trials = pipeline.train(
            dataset, ModelRegistry(settings.models_dir), limited, activate, 60 * tuning_minutes, backend, options
        )
    manifest = bundle.manifest
    print_findings(evaluation)
    if objection is None:
        state = "It is now the active model."
    else:
        reason = f", because {objection}" if activate is not False else ""
        state = f"It is NOT active{reason}.\nTo serve it, run `buyagain models activate {manifest.version}`."
    print(f"Wrote {settings.models_dir / manifest.version}. {state}")
    if tuning_minutes:
        tuned = ", ".join(f"{name} {value:.3g}" for name, value in (manifest.tuned or {}).items())
        outcome = f"chose {tuned}" if tuned else "none beat the preset"
        print(f"Tuning finished {trials} trials, and {outcome}.")
    for level, inferred_names in zip(("category", "department"), dataset.texts.inferred, strict=True):
        if inferred_count := sum(map(bool, inferred_names)):
            print(f"{inferred_count:,} products have no {level}, and the model infers one from their names.")
    _print_model_limits(manifest)
    print_due_limits(bundle.due)
    if stale_data_end:
        print(notices.stale_data_notice(stale_data_end))
    print_brief_scores(evaluation)
    _print_refit(manifest)
    print("For charts, run `buyagain report report.html`. For every score, run `buyagain evaluate`.", flush=True)


def _print_refit(manifest: Manifest) -> None:
    if manifest.refitted_until:
        print("The model was scored before it saw the held-out orders, and has since learnt from them too.")


def _print_model_limits(manifest: Manifest) -> None:
    """Tells the user which features and suggestion models the data could not support."""
    if missing := notices.missing_traits(manifest.traits):
        print(f"The orders have no {one_of(missing)}, so those features are off.")
    for forest in SUGGESTION_FORESTS:
        if forest not in manifest.features:
            print(f"There is too little to fit a {forest} model on, so its probabilities are rough guesses.")


def evaluate(settings: Settings, as_json: bool, k: int) -> None:
    with open_database(settings.database_url) as database:
        bundle = ModelRegistry(settings.models_dir).load_active()
        dataset = read_dataset(database, bundle.manifest.most_history_bytes, bundle.manifest.left_out)
    evaluation = evaluate_bundle(dataset, bundle, k)
    manifest = bundle.manifest
    same_data = dataset.summary() == manifest.data
    if as_json:
        about = {"model_version": manifest.version, "same_data_as_training": same_data}
        print(json.dumps(about | evaluation.as_json(), indent=2))
        return
    print(f"Model {manifest.version}." + ("" if same_data else " The orders have changed since it was trained."))
    if has_ensemble(bundle) and evaluation.orders and ENSEMBLE not in evaluation.scores:
        print("Its ensemble is left out: that needs PyTorch, and the database that it was trained on.")
    print_scores(evaluation)
    print(f"Annoy, the index of related products, finds {manifest.search.recall:.1%} of the true ten nearest.")
    _print_refit(manifest)


def backtest(settings: Settings, cutoffs: list[str], preset_name: str | None, as_json: bool, k: int) -> None:
    """The preset defaults to the active model's, so that the scores show what to expect of that model."""
    try:
        times = TypeAdapter(list[Time]).validate_python(cutoffs)
    except ValidationError as error:
        _, _, reason = describe_validation_error(error.errors()).partition(
            ": "
        )  # The part before it is an index into the list.
        raise InputError(f"--cutoff {reason}") from None
    registry = ModelRegistry(settings.models_dir)
    active = registry.latest_loadable(registry.activated())
    default_preset_name = active.manifest.preset if active else "default"
    preset = PRESETS[preset_name or default_preset_name]
    budget = MemoryBudget.default()
    check_installed(preset.name)
    with open_database(settings.database_url) as database:
        dataset = read_dataset(database, budget.history_bytes(preset))
        zone = database.shop().zone
    splits = [cutoff_split(dataset, time, zone) for time in times]
    history_bytes = sum(map(len, dataset.histories))
    preset = budget.shrink(preset, history_bytes)
    evaluations = [backtest_at(dataset, split, preset, k) for split in splits]
    if as_json:
        results = [{"preset": preset.name} | evaluation.as_json() for evaluation in evaluations]
        print(json.dumps(results[0] if len(results) == 1 else results, indent=2))
        return
    for evaluation in evaluations:
        print(f"A {preset.name} model, trained for this on the orders before {evaluation.split.time:%Y-%m-%d}.")
        print_scores(evaluation)


def compare(settings: Settings, only: list[str], as_json: bool, k: int) -> None:
    from buyagain_cli.output.comparisons import print_comparison
    from buyagain_training.evaluation.comparison import running

    names = running.chosen_methods(only)
    with open_database(settings.database_url) as database:
        dataset = read_dataset(database, MemoryBudget.default().history_bytes(BEST))
    comparison = running.compare(dataset, names, k)
    if as_json:
        print(json.dumps(asdict(comparison) | {"split": comparison.split.model_dump(mode="json")}, indent=2))
    else:
        print_comparison(comparison)
