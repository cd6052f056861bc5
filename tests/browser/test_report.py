"""The report as a shop's manager reads it, on a laptop and on a phone."""

import json

import pytest
from playwright.sync_api import expect

from buyagain.bundle.registry import ModelRegistry
from buyagain.store.opening import open_database
from buyagain_training.data.loading import read_dataset
from buyagain_training.evaluation.scoring import EVALUATION_FILE
from buyagain_training.report.page import report
from tests.support import shop
from tests.support.processes import eventually

# Lists the texts that leave their chart, or lie on another text of it.
_UNREADABLE = """[...document.querySelectorAll("figure")].flatMap((figure) => {
    const frame = (figure.querySelector(".main-svg") ?? figure).getBoundingClientRect();
    const texts = [...figure.querySelectorAll("svg text, li span, li b")].filter((text) => text.textContent);
    const boxes = texts.map((text) => text.getBoundingClientRect());
    const leaves = (box) => box.left < frame.left - 1 || box.right > frame.right + 1;
    const overlap = (a, b) =>
        a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
    return texts
        .filter((_, i) => leaves(boxes[i]) || boxes.some((other, j) => j !== i && overlap(boxes[i], other)))
        .map((text) => `${figure.querySelector("h4").textContent}: ${text.textContent}`);
})"""


@pytest.fixture
def text_page(browser):
    """Runs no scripts, so a report loads without the time that its charts take."""
    with browser.new_context(java_script_enabled=False) as context:
        yield context.new_page()


def show(page, html, folder):
    (folder / "report.html").write_text(html, encoding="utf-8")
    page.goto((folder / "report.html").as_uri(), timeout=120_000)  # Drawing the charts is slow on a busy machine.


def test_every_label_can_be_read_on_a_laptop_and_a_phone(page, dated, tmp_path):
    """One customer's hundreds of orders give a histogram wide bins, and one product has a long name."""
    orders = [
        shop.Order(0, user, "prior", number + 1, number, 9, 1, [1 + number % 3])
        for user, count in enumerate([400, 150, 3], 1)
        for number in range(count)
    ]
    dataset = shop.dataset_of(orders, dated=True)
    long_name = "MIXERS(TONIC WTR/CLUB SODA)UNSWEETENED-AND-UNFLAVOURED, TWELVE CANS OF 330 ML"
    products = dataset.catalogue.products
    products[1] = products[1]._replace(name=long_name)
    page.set_viewport_size({"width": 1024, "height": 800})
    show(page, report(dataset, dated.bundle), tmp_path)
    expect(page.locator("figure:has(.main-svg)")).to_have_count(page.locator("[data-figure]").count())
    expect(page.get_by_text(long_name).first).to_be_visible()
    assert page.evaluate(_UNREADABLE) == []

    page.set_viewport_size({"width": 375, "height": 800})
    eventually(lambda: page.evaluate("document.documentElement.scrollWidth") <= 375)  # Plotly has drawn them again.
    assert page.evaluate(_UNREADABLE) == []

    reminders = page.locator("figure", has_text="Reminders that were right").locator("li")
    expect(reminders.first).to_have_text(f"buyagain{dated.scores['reminders']['precision_at_rule']['buyagain']:.0%}")


def test_it_leads_with_the_finding_and_counts_the_orders_that_were_scored(text_page, trained, tmp_path):
    bundle = ModelRegistry(trained.path / "models").load_active()
    with open_database(trained.url) as database:
        show(text_page, report(read_dataset(database), bundle), tmp_path)
    evaluation = json.loads(bundle.files[EVALUATION_FILE])
    assert evaluation["orders_with_a_reorder"] < evaluation["orders"]
    scored = text_page.locator("dl div", has_text="that were scored").locator("dd")
    expect(scored).to_have_text(f"{evaluation['orders_with_a_reorder']:,}")

    # `train` prints the same sentences first, and a shop without dates has nothing on who is due.
    finding = " ".join(trained.output.strip().split("\n\n")[0].split())
    expect(text_page.locator("section p").first).to_have_text(finding)
    expect(text_page.locator("h2")).to_have_text(["What customers buy again", "The shop", "For analysts"])
