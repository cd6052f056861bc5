"""Bundles on disk, and how a running service follows them."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from buyagain.bundle.shelf import Shelf
from buyagain.errors import BundleError
from buyagain_training import trainer, verdicts
from buyagain_training.presets import FAST
from tests import shop
from tests.conftest import assert_refused
from tests.processes import Service, buyagain, eventually

STARVED = FAST._replace(most_rows=700)


def copy_of(shelf, version):
    folder = shutil.copytree(shelf.folder / shelf.active(), shelf.folder / version)
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": version}))
    return version


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:-9]), lambda path: path.unlink()])
def test_damage_to_any_file_is_found(work, damage):
    shelf = Shelf(work / "models")
    for path in sorted((shelf.folder / shelf.active()).iterdir()):
        sound = path.read_bytes()
        damage(path)
        with pytest.raises(BundleError, match=path.name):
            shelf.load_active()
        path.write_bytes(sound)
    assert shelf.load_active()


def test_a_later_format_is_refused(work):
    (path,) = work.glob("models/*/manifest.json")
    path.write_text(json.dumps({"format": 99}))
    with pytest.raises(BundleError, match="format 99"):
        Shelf(work / "models").load_active()


def test_a_bundle_holds_no_customer_id(orders, tmp_path):
    trainer.train(
        shop.sales_of([o._replace(user_id=f"someone-{o.user_id}") for o in orders], False), Shelf(tmp_path), FAST
    )
    files = list(tmp_path.glob("*/*"))
    assert files
    assert not any(b"someone" in path.read_bytes() for path in files)


def test_list_activate_roll_back_and_prune(work):
    shelf = Shelf(work / "models")
    first, (a, b, c, broken) = shelf.active(), [copy_of(shelf, f"2999010{day}-000000-0000") for day in range(1, 5)]
    (shelf.folder / broken / "none.txt").write_text("")
    (shelf.folder / "notes").mkdir()
    assert_refused(buyagain("models", "rollback", cwd=work), "no earlier model")
    assert_refused(buyagain("models", "activate", broken, cwd=work), "none.txt is damaged")
    shelf.activate(b)
    assert buyagain("models", "activate", c, cwd=work).returncode == 0
    assert buyagain("models", "rollback", cwd=work).stdout == f"{b} is active.\n"
    listed = json.loads(buyagain("models", "--json", cwd=work).stdout)
    assert json.loads(buyagain("models", "--json", "list", cwd=work).stdout) == listed
    assert [(one["version"], one["active"], one["damaged"]) for one in listed] == [
        (one, one == b, one == broken) for one in (first, a, b, c, broken)
    ]
    assert buyagain("models", "prune", "--keep", "0", cwd=work).returncode == 0
    assert {path.name for path in shelf.folder.iterdir()} == {first, b, "active", "notes"}


def test_a_clearly_worse_model_is_not_activated_unasked(tmp_path):
    orders, shelf = shop.simulate(1000), Shelf(tmp_path)
    sales = shop.sales_of(orders, dated=True)
    good = trainer.train(sales, shelf, FAST)
    starved = trainer.train(sales, shelf, STARVED)
    assert starved.evaluation.scores[verdicts.ACTIVE]["f1"] == good.evaluation.scores["buyagain"]["f1"]
    assert (starved.activated, shelf.active()) == (False, good.manifest.version)
    assert trainer.train(sales, shelf, FAST).activated
    assert trainer.train(sales, shelf, STARVED, activate=True).manifest.version == shelf.active()


def test_all_workers_swap_without_a_failed_request_and_refuse_damage(work):
    shelf = Shelf(work / "models")
    old, new, broken = shelf.active(), copy_of(shelf, "29990101-000000-0000"), copy_of(shelf, "29990102-000000-0000")
    (shelf.folder / broken / "vectors.npy").write_text("")
    done = threading.Event()
    with Service("--workers", 2, cwd=work) as service, ThreadPoolExecutor(2) as pool:

        def keep_asking():
            versions = set()
            with httpx.Client(headers={"Connection": "close"}) as http:
                while not done.is_set():
                    versions.add(
                        http.get(f"{service.url}/users/1/next-basket").raise_for_status().json()["model_version"]
                    )
            return versions

        eventually(lambda: service.log.count(f"Serving model {old}") == 2)
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            shelf.activate(new)
            eventually(lambda: service.log.count(f"Serving model {new}") == 2)
            with (shelf.folder / "active").open("a") as file:
                print(broken, file=file)
            eventually(lambda: service.log.count("vectors.npy is damaged") == 2)
        finally:
            done.set()
        assert set().union(*(asker.result() for asker in askers)) == {old, new}
        service.kill()
        service.start()
        assert service.http.get("/readyz").json()["model_version"] == new
