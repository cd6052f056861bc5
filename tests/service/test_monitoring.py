"""Metrics, logs and live accuracy."""

import json
import sqlite3
from datetime import UTC, datetime

import httpx
import pytest

from buyagain.client import Client
from tests.support.checks import metric
from tests.support.processes import Service, eventually


def test_metrics_add_up_across_workers_and_survive_a_workers_death(trained):
    with Service("--workers", 2, cwd=trained.path) as service, Client(service.url) as client:
        eventually(lambda: service.log.count("Serving model") == 2)
        pids = [json.loads(line)["pid"] for line in service.log.splitlines() if "Serving model" in line]
        workers = [process for process in service.process_tree() if process.pid in pids]
        for frozen in workers:  # Freeze each worker in turn, so that the other one must answer.
            frozen.suspend()
            with httpx.Client() as http:
                for _ in range(10):
                    http.get(f"{service.url}/users/1/next-basket").raise_for_status()
            frozen.resume()
        eventually(lambda: metric(client, "requests_total", route="next_basket", status="200") == 20)
        workers[0].kill()
        assert metric(client, "request_seconds_count", route="next_basket") == 20
        assert metric(client, "model_info") == 1
        eventually(lambda: service.log.count("Serving model") == 3)
        # The workers must stop by themselves when their supervisor is killed.
        orphans = service.process_tree()[1:]
        service.process.kill()
        eventually(lambda: all(not orphan.is_running() or orphan.status() == "zombie" for orphan in orphans))


def test_live_accuracy_scores_the_basket_that_would_have_been_served(work):
    now = datetime.now(UTC)
    with Service(cwd=work) as service, Client(service.url) as client:
        predicted = [item.product_id for item in client.next_basket("2", at=now).items]
        for _ in range(2):  # A repeated PUT is scored only once.
            client.put_order("2", "new", now, [predicted[0], "never bought"])
        client.put_order("newcomer", "first", now, ["1"])
        client.put_order("3", "nothing again", now, ["never bought"])
        eventually(lambda: metric(client, "live_kaggle_f1_count") == 2)
        assert metric(client, "live_f1_count") == 1
        assert metric(client, "live_f1_sum") == pytest.approx(2 / (len(predicted) + 1))


def test_logs_are_json_with_request_ids_and_no_customer_data(work):
    with Service(cwd=work) as service, Client(service.url) as client:
        client.put_order("secret-user", "secret-order", datetime.now(UTC), ["secret-product"])
        service.http.get("/secret-path?secret=1", headers={"X-Request-ID": "secret\tid"})
        with sqlite3.connect(work / "buyagain.db") as database:  # Corrupt the history, so that a read fails with 500.
            database.execute("UPDATE orders SET packed = x'00' WHERE customer_id = 'secret-user'")
        failed = service.http.get("/users/secret-user/next-basket", headers={"X-Request-ID": "trace-7"})
        assert (failed.status_code, failed.headers["X-Request-ID"]) == (500, "trace-7")
        assert failed.json()["error"]["code"] == "internal_error"
        eventually(lambda: '"status":500' in service.log)
        lines = [json.loads(line) for line in service.log.splitlines() if line.startswith("{")]
        error, request = (line for line in lines if line.get("request_id") == "trace-7")
        assert (error["error"], request["route"]) == ("ValueError", "next_basket")
        assert "secret" not in service.log + client.metrics()
