"""`train` and `evaluate`."""

import json
from contextlib import ExitStack
from dataclasses import asdict

from pydantic import TypeAdapter, ValidationError

from buyagain.bundle.contents import SUGGESTION_FORESTS
from buyagain.bundle.registry import ModelRegistry
from buyagain.errors import InputError
from buyagain.schemas import Time, first_mistake
from buyagain.settings import Settings
from buyagain.store.opening import Address, open_database
from buyagain_cli.output import notices
from buyagain_cli.output.scores import print_scores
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
    name: str,
    activate: bool | None = None,
    tuning_minutes: float = 0,
    gib: float | None = None,
    scheduler: str | None = None,
) -> None:
    preset, budget = PRESETS[name], MemoryBudget(gib) if gib else MemoryBudget.usual()
    if scheduler and preset.ensemble:
        raise InputError(f"--preset {name} trains its ensemble on one machine, so it cannot go with --scheduler")
    check_installed(name)
    with open_database(settings.database_url) as database, ExitStack() as stack:
        backend: TrainingBackend = LOCAL_BACKEND
        if scheduler:
            cluster = stack.enter_context(open_cluster(scheduler))
            from buyagain_training.distributed.backend import DaskBackend

            backend = DaskBackend(cluster, Address.of(database))
        dataset, old_end = read_dataset(database, budget.history_bytes(preset)), notices.end_of_old_data(database)
        fitting = budget.shrink(preset, sum(map(len, dataset.histories)))
        fitting = fitting._replace(max_rows=backend.max_rows(fitting))
        if fitting.max_rows < preset.max_rows:
            note(f"Memory leaves room for {fitting.max_rows:,} training rows, of the preset's {preset.max_rows:,}.")
        bundle, evaluation, activated, trials = pipeline.train(
            dataset, ModelRegistry(settings.models_dir), fitting, activate, 60 * tuning_minutes, backend
        )
    manifest = bundle.manifest
    state = "It is now the active model."
    if not activated:
        why = ", because it is clearly worse than the active one" if activate is None else ""
        state = f"It is NOT active{why}.\nTo serve it, run `buyagain models activate {manifest.version}`."
    print(f"Wrote {settings.models_dir / manifest.version}. {state}")
    print(f"Annoy finds {manifest.search.recall:.1%} of the 10 nearest products that exact search does.")
    if tuning_minutes:
        found = ", ".join(f"{name} {value:.3g}" for name, value in (manifest.tuned or {}).items())
        print(f"Tuning finished {trials} trials, and " + (f"chose {found}." if found else "none beat the preset."))
    for level, guesses in zip(("category", "department"), dataset.texts.inferred, strict=True):
        if inferred := sum(map(bool, guesses)):
            print(f"{inferred:,} products have no {level}, and the model infers one from their names.")
    if missing := notices.missing_traits(manifest.traits):
        print(f"The orders have no {', '.join(missing)}, so those features are off.")
    for forest in SUGGESTION_FORESTS:
        if forest not in manifest.features:
            print(f"There is too little to fit a {forest} model on, so its probabilities are rough guesses.")
    if old_end:
        print(notices.old_data_in_words(old_end))
    print_scores(evaluation, in_full=False)


def evaluate(settings: Settings, as_json: bool, k: int) -> None:
    with open_database(settings.database_url) as database:
        bundle = ModelRegistry(settings.models_dir).load_active()
        dataset = read_dataset(database, bundle.manifest.most_history_bytes)
    evaluation, manifest = evaluate_bundle(dataset, bundle, k), bundle.manifest
    same_data = dataset.summary() == manifest.data
    if as_json:
        about = {"model_version": manifest.version, "same_data_as_training": same_data}
        print(json.dumps(about | evaluation.as_json(), indent=2))
        return
    print(f"Model {manifest.version}." + ("" if same_data else " The orders have changed since it was trained."))
    if has_ensemble(bundle) and evaluation.orders and ENSEMBLE not in evaluation.scores:
        print("Its ensemble is left out: that needs PyTorch, and the database that it was trained on.")
    print_scores(evaluation, in_full=True)


def backtest(settings: Settings, cutoffs: list[str], name: str | None, as_json: bool, k: int) -> None:
    """Without a preset's `name` it takes the active model's, so that the scores are those to expect of that."""
    try:
        times = TypeAdapter(list[Time]).validate_python(cutoffs)
    except ValidationError as error:
        raise InputError(f"--cutoff {first_mistake(error.errors()).partition(': ')[2]}") from None
    registry = ModelRegistry(settings.models_dir)
    active = registry.latest_loadable(registry.activated())
    preset, budget = PRESETS[name or (active.manifest.preset if active else "default")], MemoryBudget.usual()
    check_installed(preset.name)
    with open_database(settings.database_url) as database:
        dataset, zone = read_dataset(database, budget.history_bytes(preset)), database.shop().zone
    splits = [cutoff_split(dataset, time, zone) for time in times]
    preset = budget.shrink(preset, sum(map(len, dataset.histories)))
    evaluations = [backtest_at(dataset, split, preset, k) for split in splits]
    if as_json:
        results = [{"preset": preset.name} | evaluation.as_json() for evaluation in evaluations]
        print(json.dumps(results[0] if len(results) == 1 else results, indent=2))
        return
    for evaluation in evaluations:
        print(f"A {preset.name} model, trained for this on the orders before {evaluation.split.time:%Y-%m-%d}.")
        print_scores(evaluation, in_full=True)


def compare(settings: Settings, only: list[str], as_json: bool, k: int) -> None:
    from buyagain_cli.output.comparisons import print_comparison
    from buyagain_training.evaluation.comparison import running

    names = running.chosen_methods(only)
    with open_database(settings.database_url) as database:
        dataset = read_dataset(database, MemoryBudget.usual().history_bytes(BEST))
    comparison = running.compare(dataset, names, k)
    if as_json:
        print(json.dumps(asdict(comparison) | {"split": comparison.split.model_dump(mode="json")}, indent=2))
    else:
        print_comparison(comparison)
