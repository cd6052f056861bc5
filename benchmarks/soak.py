"""A soak test: ten minutes of Locust on one worker, with a change of model half way."""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.bench import Bench
from buyagain.bundle.registry import ModelRegistry
from tests.support.processes import Service

MINUTES, USERS = 10, 16
SECOND_MODEL = "29990101-000000-soak"


def registry_with_second_model(work: Path) -> ModelRegistry:
    """Copies the registry, and adds a copy of its active model under another version."""
    folder = work / "soak-models"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(work / "models", folder)
    registry = ModelRegistry(folder)
    shutil.copytree(folder / registry.active(), folder / SECOND_MODEL)
    manifest = folder / SECOND_MODEL / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": SECOND_MODEL}))
    return registry


def measure(bench: Bench) -> None:
    registry = registry_with_second_model(bench.work)
    memory = []
    with Service(models_dir=registry.folder, **bench.production) as service:
        bench.warm(service)
        command = [sys.executable, "-m", "locust", "-f", Path(__file__).with_name("locustfile.py"), "--headless"]
        command += ["--host", service.url, "--customers", bench.ids, "--csv", bench.work / "soak", "--only-summary"]
        command += [f"-u{USERS}", f"-r{USERS}", f"-t{MINUTES}m", "--loglevel", "ERROR"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as locust:
            for minute in range(1, MINUTES + 1):
                time.sleep(60)
                memory.append(service.process_tree()[0].memory_info().rss // 2**20)
                if minute == MINUTES // 2:
                    registry.activate(SECOND_MODEL)
        swapped = service.http.get("/readyz").json()["model_version"] == SECOND_MODEL
    with (bench.work / "soak_stats.csv").open() as file:
        for row in csv.DictReader(file):
            print(f"{row['Name']:12}{int(row['Request Count']):>12,} requests, {row['Failure Count']} failed")
    print("MiB at each minute:", *memory)
    if locust.returncode or not swapped:
        sys.exit("requests failed, or the model did not change")
