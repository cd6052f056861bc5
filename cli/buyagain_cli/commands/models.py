"""`models`."""

import json

from buyagain.bundle.registry import ModelRegistry
from buyagain.errors import BundleError
from buyagain.inference.predictor import Json


def list_models(registry: ModelRegistry, as_json: bool) -> None:
    active = registry.activated()[-1:]
    models = [{"version": one, "active": [one] == active, **_facts(registry, one)} for one in registry.versions()]
    if as_json:
        print(json.dumps(models, indent=2))
    elif not models:
        print(f"There is no model in {registry.folder}. Run `buyagain train`.")
    else:
        print(f"{'version':<24}{'preset':<9}{'orders':>12}{'f1':>8}{'kaggle_f1':>11}")
        for model in models:
            orders, f1, kaggle_f1 = (
                "-" if model.get(name) is None else format(model[name], style)
                for name, style in (("orders", ","), ("f1", ".4f"), ("kaggle_f1", ".4f"))
            )
            notes = "".join(f"  {note}" for note in ("active", "damaged") if model[note])
            print(f"{model['version']:<24}{model.get('preset', '-'):<9}{orders:>12}{f1:>8}{kaggle_f1:>11}{notes}")


def _facts(registry: ModelRegistry, version: str) -> Json:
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
