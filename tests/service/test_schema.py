"""Fuzzes the API with Schemathesis, which generates valid and invalid requests from the OpenAPI schema."""

import subprocess
import sys
from pathlib import Path

from tests.support.processes import Service
from tests.support.store import import_folder


def test_no_request_gets_a_5xx(trained, folder, database_url, tmp_path):
    import_folder(folder, database_url)
    with Service(cwd=trained.path, database_url=database_url) as service:
        options = "--checks not_a_server_error,response_schema_conformance --max-examples 10 --seed 1"
        if database_url.startswith("sqlite"):
            options += " --phases examples,fuzzing"  # Postgres refuses more values, so it alone gets every phase.
        program = Path(sys.executable).with_name("schemathesis")
        command = [program, "run", f"{service.url}/openapi.json", *options.split()]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout[-4000:]
        assert '"route":"put_order","status":200' in service.log
