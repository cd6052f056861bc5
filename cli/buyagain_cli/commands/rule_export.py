"""The `export --format rules` command, which writes the association rules as CSV."""

import sys
from pathlib import Path

import polars as pl

from buyagain.bundle.registry import ModelRegistry
from buyagain.files import replacing
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import NO_FILTERS, Predictor
from buyagain.inference.silence import read_silence
from buyagain.inference.suggestions import offer_now, rules_from
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_cli.output.csv_files import write_frames

_SCHEMA = pl.Schema(
    {
        "product_id": pl.String,
        "name": pl.String,
        "with_product_id": pl.String,
        "with_name": pl.String,
        "support": pl.Float64,
        "confidence": pl.Float64,
        "lift": pl.Float64,
        "with_price": pl.Float64,
        "with_url": pl.String,
        "with_image_url": pl.String,
    }
)


def export_rules(settings: Settings, out: Path) -> None:
    with open_database(settings.database_url) as database:
        bundle = ModelRegistry(settings.models_dir).load_active()
        predictor = Predictor(bundle, Catalogue(database.products()), None, read_silence(database))
    offer = offer_now(predictor, NO_FILTERS)
    rows = [
        (product.id, product.name, *(rule[name.removeprefix("with_")] for name in _SCHEMA.names()[2:]))
        for key, product in enumerate(predictor.catalogue.products)
        for rule in rules_from(predictor, offer, key, set())
    ]
    with replacing(out) as file:
        write_frames([pl.DataFrame(rows, _SCHEMA, orient="row")], file)
    print(f"Wrote {len(rows):,} rules to {out}.", file=sys.stderr)
