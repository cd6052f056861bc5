"""The `models list` command."""

import json

from buyagain.bundle.last_training import read_last_training
from buyagain.bundle.registry import ModelRegistry
from buyagain.errors import BundleError
from buyagain.inference.predictor import Json


def list_models(registry: ModelRegistry, as_json: bool) -> None:
    activated = registry.activated()
    active = activated[-1] if activated else None
    models = [
        {"version": version, "active": version == active, **_describe(registry, version)}
        for version in registry.versions()
    ]
    if as_json:
        print(json.dumps(models, indent=2))
    elif not models:
        print(f"There is no model in {registry.folder}. Run `buyagain train`.")
    else:
        print(f"{'version':<24}{'preset':<9}{'orders':>12}{'f1':>8}{'kaggle_f1':>11}")
        for model in models:
            orders = _cell(model.get("orders"), ",")
            f1 = _cell(model.get("f1"), ".4f")
            kaggle_f1 = _cell(model.get("kaggle_f1"), ".4f")
            notes = "".join(f"  {note}" for note in ("active", "damaged") if model[note])
            print(f"{model['version']:<24}{model.get('preset', '-'):<9}{orders:>12}{f1:>8}{kaggle_f1:>11}{notes}")
        if last := read_last_training(registry.folder):
            print(f"The last training ended at {last.ended_at:%Y-%m-%d %H:%M} UTC: {last.outcome.replace('_', ' ')}.")
        if registry.is_rolled_back():
            print("After the rollback, `train --every` activates nothing until you run `buyagain models activate`.")


def _cell(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)


def _describe(registry: ModelRegistry, version: str) -> Json:
    try:
        manifest = registry.load(version).manifest
    except BundleError:
        return {"damaged": True}
    scores = manifest.scores.get("buyagain", {})
    return {
        "damaged": False,
        "trained_at": manifest.trained_at.isoformat(),
        "preset": manifest.preset,
        "orders": manifest.data.orders,
        "f1": scores.get("f1"),
        "kaggle_f1": scores.get("kaggle_f1"),
    }
