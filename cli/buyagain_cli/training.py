"""`train` and `evaluate`."""

import json
from dataclasses import asdict

from buyagain.bundle.shelf import Shelf
from buyagain.settings import Settings
from buyagain.store.database import Database
from buyagain.store.opening import open_database
from buyagain_cli import notices
from buyagain_cli.scores import print_scores
from buyagain_training import trainer
from buyagain_training.evaluation import evaluate_bundle
from buyagain_training.progress import step
from buyagain_training.sales import Sales


def train(settings: Settings, activate: bool | None = None, most_rows: int = trainer.MOST_ROWS) -> None:
    with open_database(settings.database_url) as database:
        sales, old_end = _read(database), notices.end_of_old_data(database)
    manifest, evaluation, activated = trainer.train(sales, Shelf(settings.models_dir), activate, most_rows)
    state = "It is now the active model."
    if not activated:
        why = ", because it is clearly worse than the active one" if activate is None else ""
        state = f"It is NOT active{why}.\nTo serve it, run `buyagain models activate {manifest.version}`."
    print(f"Wrote {settings.models_dir / manifest.version}. {state}")
    print(f"Annoy finds {manifest.search.recall:.1%} of the 10 nearest products that exact search does.")
    if missing := notices.missing_traits(manifest.traits):
        print(f"The orders have no {', '.join(missing)}, so those features are off.")
    if old_end:
        print(notices.old_data_in_words(old_end))
    print_scores(evaluation, in_full=False)


def evaluate(settings: Settings, as_json: bool, k: int) -> None:
    with open_database(settings.database_url) as database:
        bundle = Shelf(settings.models_dir).load_active()
        sales = _read(database)
    evaluation, manifest = evaluate_bundle(sales, bundle, k), bundle.manifest
    same_data = sales.summary() == manifest.data
    if as_json:
        about = {"model_version": manifest.version, "same_data_as_training": same_data}
        print(json.dumps(about | asdict(evaluation) | {"split": evaluation.split.model_dump(mode="json")}, indent=2))
        return
    print(f"Model {manifest.version}." + ("" if same_data else " The orders have changed since it was trained."))
    print_scores(evaluation, in_full=True)


def _read(database: Database) -> Sales:
    with step("Reading orders"):
        return Sales.read(database)
