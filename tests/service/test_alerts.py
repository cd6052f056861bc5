"""The alert rules in docs/monitoring.md, in Prometheus's own checker."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import eventually, program_path

DOCS = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
RULES, PROMETHEUS_CONFIG = re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL)
DAY = 86_400
AGES = "buyagain_last_order_age_seconds", "buyagain_model_age_seconds"
FAILED = 'buyagain_last_training_outcome{outcome="failed"}'
# Each series is a start and a step a minute.
HEALTHY = {
    'up{job="buyagain"}': "1+0",
    "buyagain_database_up": "1+0",
    "buyagain_failed_writes_total": "3+0",
    "buyagain_cache_up": "1+0",
    "buyagain_last_order_age_seconds": "60+0",
    "buyagain_model_age_seconds": "0+60",
    "buyagain_model_rolled_back": "0+0",
    FAILED: "0+0",
}
# What differs from a healthy service, by the one alert that must fire then.
TROUBLES = {
    "BuyagainDown": {'up{job="buyagain"}': "0+0"},
    "BuyagainDatabaseDown": {"buyagain_database_up": "0+0"},
    "BuyagainWritesFail": {"buyagain_failed_writes_total": "3+1"},
    "BuyagainCacheOff": {"buyagain_cache_up": "0+0"},
    "BuyagainOrdersStopped": dict.fromkeys(AGES, f"{8 * DAY}+60"),
    "BuyagainTrainingFails": {FAILED: "1+0"},
    "BuyagainModelOld": {"buyagain_model_age_seconds": f"{7 * DAY}+60"},
    "BuyagainRolledBack": {"buyagain_model_rolled_back": "1+0"},
}


@pytest.fixture
def promtool(tmp_path):
    (tmp_path / "buyagain.rules.yml").write_text(RULES)

    def run(*arguments, text=None):
        command = [program_path("promtool"), *arguments]
        result = subprocess.run(command, cwd=tmp_path, input=text, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def scenario(changes, alert):
    series = [{"series": name, "values": f"{values}x1500"} for name, values in (HEALTHY | changes).items()]
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "25h", "exp_samples": firing}
    return {"interval": "1m", "input_series": series, "promql_expr_test": [query]}


def test_each_alert_fires_on_its_own_trouble_alone(promtool, tmp_path):
    assert set(re.findall(r"alert: (\w+)", RULES)) == set(TROUBLES)
    tests = [scenario({}, None), *(scenario(changes, alert) for alert, changes in TROUBLES.items())]
    suite = {"rule_files": ["buyagain.rules.yml"], "evaluation_interval": "5m", "tests": tests}
    (tmp_path / "test.yml").write_text(json.dumps(suite))
    (tmp_path / "prometheus.yml").write_text(PROMETHEUS_CONFIG)
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "test.yml")


def test_the_service_has_the_metrics_that_the_rules_use_and_the_docs_list(promtool, service):
    eventually(lambda: "last_order_age" in service.http.get("/metrics").text)
    text = service.http.get("/metrics").text
    promtool("check", "metrics", text=text)
    served = set(re.findall(r"^# TYPE buyagain_(\w+)", text, re.MULTILINE)) | {"cache_up"}  # SQLite has no cache.
    assert set(re.findall(r"buyagain_(\w+)", RULES)) <= served
    assert {name for name in served if f"`{name}" not in DOCS} == set()
    assert f"{FAILED} 0" in text
