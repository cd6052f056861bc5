"""Bundles on disk, and how a running service follows them."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from buyagain.bundle.registry import ModelRegistry
from buyagain.errors import BundleError
from buyagain_training import pipeline
from buyagain_training.evaluation import promotion
from buyagain_training.presets import FAST, DueParams
from tests.support import shop
from tests.support.checks import assert_refused
from tests.support.processes import Service, buyagain, eventually

BASKETS_ALONE = FAST._replace(suggestion_orders=0, due=DueParams(max_rows=1_000, scoring_moments=1))
UNDERTRAINED = BASKETS_ALONE._replace(max_rows=700)
OWN_FILES = "active", "rolled-back", "last-training.json"


def copy_of(registry, version):
    folder = shutil.copytree(registry.folder / registry.active(), registry.folder / version)
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": version}))
    return version


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:-9]), lambda path: path.unlink()])
def test_damage_to_any_file_is_found(work, damage):
    registry = ModelRegistry(work / "models")
    for path in sorted((registry.folder / registry.active()).iterdir()):
        intact = path.read_bytes()
        damage(path)
        with pytest.raises(BundleError, match=path.name):
            registry.load_active()
        path.write_bytes(intact)
    assert registry.load_active()


def test_a_later_format_is_refused(work):
    (path,) = work.glob("models/*/manifest.json")
    path.write_text(json.dumps({"format": 99}))
    with pytest.raises(BundleError, match="format 99"):
        ModelRegistry(work / "models").load_active()


def test_a_bundle_holds_no_customer_id(orders, tmp_path):
    renamed = [order._replace(user_id=f"someone-{order.user_id}") for order in orders]
    pipeline.train(shop.dataset_of(renamed, dated=False), ModelRegistry(tmp_path), FAST)
    files = list(tmp_path.glob("*/*"))
    assert files
    assert not any(b"someone" in path.read_bytes() for path in files)


def test_list_activate_roll_back_and_prune(work):
    registry = ModelRegistry(work / "models")
    first = registry.active()
    a, b, c, broken = (copy_of(registry, f"2999010{day}-000000-0000") for day in range(1, 5))
    (registry.folder / broken / "none.txt").write_text("")
    (registry.folder / "notes").mkdir()
    assert_refused(buyagain("models", "rollback", cwd=work), "no earlier model")
    assert_refused(buyagain("models", "activate", broken, cwd=work), "none.txt is damaged")
    registry.activate(b)
    assert buyagain("models", "activate", c, cwd=work).returncode == 0
    assert buyagain("models", "rollback", cwd=work).stdout == f"{b} is active.\n"
    listed = json.loads(buyagain("models", "--json", cwd=work).stdout)
    assert json.loads(buyagain("models", "--json", "list", cwd=work).stdout) == listed
    assert [(one["version"], one["active"], one["damaged"]) for one in listed] == [
        (one, one == b, one == broken) for one in (first, a, b, c, broken)
    ]
    assert buyagain("models", "prune", "--keep", "0", cwd=work).returncode == 0
    assert {path.name for path in registry.folder.iterdir()} == {first, b, "notes", *OWN_FILES}


def test_a_clearly_worse_model_is_not_activated_unasked(tmp_path):
    orders, registry = shop.simulate(1000), ModelRegistry(tmp_path)
    dataset = shop.dataset_of(orders, dated=True)
    good = pipeline.train(dataset, registry, BASKETS_ALONE)
    undertrained = pipeline.train(dataset, registry, UNDERTRAINED)
    assert undertrained.evaluation.scores[promotion.ACTIVE]["f1"] == good.evaluation.scores["buyagain"]["f1"]
    assert (undertrained.promoted, registry.active()) == (False, good.bundle.manifest.version)
    assert pipeline.train(dataset, registry, UNDERTRAINED, activate=True).bundle.manifest.version == registry.active()


def test_with_few_new_orders_a_model_must_beat_the_rules(orders):
    """Subscribers always take the same, so no model can beat their last order."""
    preset = BASKETS_ALONE
    champion = pipeline.fit_bundle(shop.dataset_of(orders, dated=True), preset).bundle
    last_day = max(order.day for order in orders)
    assert not champion.manifest.rule

    def subscribers_until(day):
        later = [(user, day - 7 * weeks) for user in range(1, 51) for weeks in range(9, -1, -1)]
        return shop.dataset_of([shop.Order(0, user, "", 0, day, 0, 7, [user]) for user, day in later], dated=True)

    few_new = pipeline.fit_bundle(subscribers_until(last_day + 7), preset, champion)
    assert "does not beat the rules" in few_new.objection
    assert pipeline.fit_bundle(subscribers_until(last_day + 70), preset, champion).promoted
    assert pipeline.fit_bundle(subscribers_until(last_day + 7), preset, few_new.bundle).promoted


def test_the_champion_is_not_scored_on_orders_that_it_was_fitted_on(orders):
    preset = BASKETS_ALONE
    champion = pipeline.fit_bundle(shop.dataset_of(orders, dated=True), preset).bundle
    earlier = shop.dataset_of([order for order in orders if order.day < 50], dated=True)
    assert promotion.ACTIVE not in pipeline.fit_bundle(earlier, preset, champion).evaluation.scores


def test_all_workers_swap_without_a_failed_request_and_refuse_damage(work):
    registry = ModelRegistry(work / "models")
    old = registry.active()
    new = copy_of(registry, "29990101-000000-0000")
    broken = copy_of(registry, "29990102-000000-0000")
    (registry.folder / broken / "vectors.npy").write_text("")
    done = threading.Event()
    with Service("--workers", 2, cwd=work) as service, ThreadPoolExecutor(2) as pool:

        def keep_asking():
            versions = set()
            with httpx.Client(headers={"Connection": "close"}) as http:
                while not done.is_set():
                    response = http.get(f"{service.url}/users/1/next-basket").raise_for_status()
                    versions.add(response.json()["model_version"])
            return versions

        eventually(lambda: service.log.count(f"Serving model {old}") == 2)
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            registry.activate(new)
            eventually(lambda: service.log.count(f"Serving model {new}") == 2)
            with (registry.folder / "active").open("a") as file:
                print(broken, file=file)
            eventually(lambda: service.log.count("vectors.npy is damaged") == 2)
        finally:
            done.set()
        assert set().union(*(asker.result() for asker in askers)) == {old, new}
        service.kill()
        service.start()
        assert service.http.get("/readyz").json()["model_version"] == new
