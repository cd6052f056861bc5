"""`train` and `evaluate`."""

import json
from contextlib import ExitStack
from dataclasses import asdict

from buyagain.bundle.contents import SUGGESTION_FORESTS
from buyagain.bundle.shelf import Shelf
from buyagain.errors import InputError
from buyagain.settings import Settings
from buyagain.store.opening import Address, open_database
from buyagain_cli import notices
from buyagain_cli.reading import read_sales
from buyagain_cli.scores import print_scores
from buyagain_training import trainer
from buyagain_training.budget import Budget
from buyagain_training.cluster import open_cluster
from buyagain_training.ensemble import has_ensemble
from buyagain_training.evaluation import ENSEMBLE, evaluate_bundle
from buyagain_training.extras import require
from buyagain_training.fitting import HERE, Fitter
from buyagain_training.presets import BEST, PRESETS
from buyagain_training.progress import note


def check_installed(preset: str) -> None:
    if PRESETS[preset].teachers:
        require("torch", f"the preset {preset}")


def train(
    settings: Settings,
    name: str,
    activate: bool | None = None,
    tuning_minutes: float = 0,
    gib: float | None = None,
    scheduler: str | None = None,
) -> None:
    preset, budget = PRESETS[name], Budget(gib) if gib else Budget.usual()
    if scheduler and preset.teachers:
        raise InputError(f"--preset {name} trains its ensemble on one machine, so it cannot go with --scheduler")
    check_installed(name)
    with open_database(settings.database_url) as database, ExitStack() as stack:
        fitter: Fitter = HERE
        if scheduler:
            cluster = stack.enter_context(open_cluster(scheduler))
            from buyagain_training.cluster.training import ClusterFitter

            fitter = ClusterFitter(cluster, Address.of(database))
        sales, old_end = read_sales(database, budget.history_bytes(preset)), notices.end_of_old_data(database)
        fitting = budget.shrink(preset, sum(map(len, sales.histories)))
        fitting = fitting._replace(most_rows=fitter.most_rows(fitting))
        if fitting.most_rows < preset.most_rows:
            note(f"Memory leaves room for {fitting.most_rows:,} training rows, of the preset's {preset.most_rows:,}.")
        manifest, evaluation, activated, trials = trainer.train(
            sales, Shelf(settings.models_dir), fitting, activate, 60 * tuning_minutes, fitter
        )
    state = "It is now the active model."
    if not activated:
        why = ", because it is clearly worse than the active one" if activate is None else ""
        state = f"It is NOT active{why}.\nTo serve it, run `buyagain models activate {manifest.version}`."
    print(f"Wrote {settings.models_dir / manifest.version}. {state}")
    print(f"Annoy finds {manifest.search.recall:.1%} of the 10 nearest products that exact search does.")
    if tuning_minutes:
        found = ", ".join(f"{name} {value:.3g}" for name, value in (manifest.tuned or {}).items())
        print(f"Tuning finished {trials} trials, and " + (f"chose {found}." if found else "none beat the preset."))
    for level, guesses in zip(("category", "department"), sales.guessed, strict=True):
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
        bundle = Shelf(settings.models_dir).load_active()
        sales = read_sales(database, bundle.manifest.most_history_bytes)
    evaluation, manifest = evaluate_bundle(sales, bundle, k), bundle.manifest
    same_data = sales.summary() == manifest.data
    if as_json:
        about = {"model_version": manifest.version, "same_data_as_training": same_data}
        print(json.dumps(about | evaluation.as_json(), indent=2))
        return
    print(f"Model {manifest.version}." + ("" if same_data else " The orders have changed since it was trained."))
    if has_ensemble(bundle) and evaluation.orders and ENSEMBLE not in evaluation.scores:
        print("Its ensemble is left out: that needs PyTorch, and the database that it was trained on.")
    print_scores(evaluation, in_full=True)


def compare(settings: Settings, only: list[str], as_json: bool, k: int) -> None:
    from buyagain_cli.comparisons import print_comparison
    from buyagain_training.comparison import running

    names = running.chosen_methods(only)
    with open_database(settings.database_url) as database:
        sales = read_sales(database, Budget.usual().history_bytes(BEST))
    comparison = running.compare(sales, names, k)
    if as_json:
        print(json.dumps(asdict(comparison) | {"split": comparison.split.model_dump(mode="json")}, indent=2))
    else:
        print_comparison(comparison)
