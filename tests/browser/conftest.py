import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from buyagain.client import Client
from tests.support import shop
from tests.support.console import HOSTILE
from tests.support.processes import Service

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def store(tmp_path_factory, trained):
    """A running service without real dates, in which some products have HTML and scripts in their names."""
    path = shutil.copytree(trained.path, tmp_path_factory.mktemp("store") / "work")
    with Service(cwd=path) as service, Client(service.url) as client:
        hostile = range(2, shop.PRODUCTS, 8)
        client.put_products({"product_id": one, "name": f"{HOSTILE} {one}", "category": HOSTILE} for one in hostile)
        yield SimpleNamespace(path=path, url=service.url, client=client, log=lambda: service.log)


@pytest.fixture(scope="package")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed: no chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, the content security policy is violated, or a product's name runs as code."""
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.requests = []
        errors = []

        def record_policy_violation(message):
            if "Security Policy" in message.text:
                errors.append(message.text)

        page.on("request", lambda request: page.requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", record_policy_violation)
        yield page
        assert errors == []
        assert page.evaluate("window.ran") is None
