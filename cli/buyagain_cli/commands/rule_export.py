"""`export --format rules`: the association rules as CSV."""

import sys
from pathlib import Path

import polars as pl

from buyagain.bundle.registry import ModelRegistry
from buyagain.files import replacing
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import Predictor
from buyagain.inference.suggestions import rules_from
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_cli.output.csv_files import write_frames

_TEXTS, _MEASURES = ["product_id", "name", "with_product_id", "with_name"], ["support", "confidence", "lift"]
_COLUMNS = pl.Schema({name: pl.String if name in _TEXTS else pl.Float64 for name in _TEXTS + _MEASURES})


def export_rules(settings: Settings, out: Path) -> None:
    with open_database(settings.database_url) as database:
        predictor = Predictor(ModelRegistry(settings.models_dir).load_active(), Catalogue(database.products()), None)
    rows = [
        (product.id, product.name, *rule.values())
        for key, product in enumerate(predictor.catalogue.products)
        for rule in rules_from(predictor, key, set())
    ]
    with replacing(out) as file:
        write_frames([pl.DataFrame(rows, _COLUMNS, orient="row")], file)
    print(f"Wrote {len(rows):,} rules to {out}.", file=sys.stderr)
