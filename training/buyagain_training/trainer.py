"""From the orders in the database to a bundle in the models folder."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from buyagain.bundle.contents import Contents, parse_model, write_bundle
from buyagain.bundle.lightgbm_text import columns_of
from buyagain.bundle.manifest import Manifest, Split
from buyagain.bundle.shelf import Shelf, new_version
from buyagain_training.budget import return_freed_memory
from buyagain_training.course import Course, check_enough, prepare, with_enough_reorders
from buyagain_training.cuts import choose_split, held_out, known_to_all, not_held_out, training_layers
from buyagain_training.ensemble import Ensemble
from buyagain_training.evaluation import EVALUATION_FILE, MODEL, Contender, Evaluation, evaluate
from buyagain_training.fitting import HERE, Fitter, Forests, fit_forests
from buyagain_training.presets import DEFAULT, Preset
from buyagain_training.sales import Sales
from buyagain_training.suggestions.fitting import fit_suggestions, latest_layers
from buyagain_training.suggestions.markets import market_of
from buyagain_training.surveys import stage_of, survey
from buyagain_training.tables import product_facts, reads_relations
from buyagain_training.verdicts import ACTIVE, clearly_worse, with_unbeaten_rules


class Trained(NamedTuple):
    manifest: Manifest
    evaluation: Evaluation
    activated: bool
    trials: int


class _Fitted(NamedTuple):
    forests: Forests
    ensemble: Ensemble | None
    tuned: dict[str, float] | None = None
    trials: int = 0


def train(
    sales: Sales,
    shelf: Shelf,
    preset: Preset = DEFAULT,
    activate: bool | None = None,
    tuning_seconds: float = 0,
    fitter: Fitter = HERE,
) -> Trained:
    """The forests never see the held-out orders. The tables that ship with them see every order.

    Unless `activate` says otherwise, the new model is activated if it is not clearly worse than the active one.
    """
    active = shelf.last_sound(shelf.activated())
    rivals = {ACTIVE: Contender.of(active)} if active else {}
    split = choose_split(sales, active.manifest.split if active else None)
    layers, unseen = training_layers(sales, split, preset.most_rows), held_out(sales, split)
    check_enough(sales, layers)
    trained_at = datetime.now(UTC)
    version = new_version(trained_at)
    with shelf.adding(version) as folder:
        everything, recent = unseen.known | True, latest_layers(layers, preset.suggestion_orders)
        # Relations are slow to find, so models that read none get those of no orders.
        read = reads_relations([*preset.columns, *(active.manifest.features["reorder"] if active else ())])
        (whole, before_recent), (earliest, before_held_out) = survey(
            sales,
            [everything, known_to_all(recent)],
            [known_to_all(layers) & bool(read or preset.teachers), unseen.known & read],
        )
        return_freed_memory()
        (forests, _, strangers), ensemble, tuned, trials = _fit(
            prepare(sales, layers, not_held_out(sales, split), earliest, preset.columns),
            split,
            preset,
            tuning_seconds,
            fitter,
        )
        return_freed_memory()
        new = Contender(parse_model(forests), sales.traits)
        evaluation = evaluate(sales, split, unseen, before_held_out, {MODEL: new, **rivals}, ensemble)
        served = with_unbeaten_rules(new, evaluation.scores)
        if served.rule or served.always_none:
            evaluation = evaluate(sales, split, unseen, before_held_out, {MODEL: served, **rivals}, ensemble)
        stages = [stage_of(sales, layer, before_recent, preset.columns) for layer in recent]
        forests |= fit_suggestions(sales, stages, lambda one: strangers.get(one, new.model), preset.cart_cuts)
        facts, market = product_facts(sales, everything, whole.relations), market_of(sales, everything, whole.links)
        manifest = Manifest(
            version=version,
            trained_at=trained_at,
            preset=preset.name,
            tuned=tuned,
            data=sales.summary(),
            split=split,
            traits=sales.traits,
            rule=served.rule,
            always_none=served.always_none,
            features={name: columns_of(text) for name, text in forests.items()},
            tables_as_of=facts.as_of,
            most_history_bytes=sales.most_bytes,
            search=whole.search,
            scores=evaluation.scores,
        )
        product_ids = [product.id for product in sales.catalogue.products]
        others = {EVALUATION_FILE: json.dumps(evaluation.as_json()).encode()} | (ensemble.files() if ensemble else {})
        contents = Contents(forests, product_ids, sales.guessed, facts, market, sales.names, whole.neighbours, others)
        manifest = write_bundle(folder, manifest, contents)
    if activate is None:
        activate = not clearly_worse(evaluation)
    if activate:
        shelf.activate(version)
    return Trained(manifest, evaluation, activate, trials)


def _fit(course: Course, split: Split, preset: Preset, tuning_seconds: float, fitter: Fitter) -> _Fitted:
    course, ensemble = with_enough_reorders(fitter.with_rows(course, split)), None
    if preset.teachers:
        ensemble = Ensemble.fit(course, preset.teachers)
        course.drop_rows()
        course = course.with_rows(ensemble.scorer)
    forests = fit_forests(course, preset, fitter)
    if not tuning_seconds:
        return _Fitted(forests, ensemble)
    from buyagain_training import tuning

    trees, trials = tuning.search(course, preset.trees, tuning_seconds)
    # The search went by log loss on a sample. Its settings must also win by f1 with all the rows.
    if trees != preset.trees and (rival := fit_forests(course, preset._replace(trees=trees), fitter)).f1 > forests.f1:
        return _Fitted(rival, ensemble, {name: getattr(trees, name) for name in tuning.SEARCHED}, trials)
    return _Fitted(forests, ensemble, None, trials)
