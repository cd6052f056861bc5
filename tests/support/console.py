"""What the console's tests share."""

from playwright.sync_api import expect

HOSTILE = "<script>window.ran=1</script><img src=x onerror=ran=1><b>&amp;"
PHONE = {"width": 360, "height": 700}


def names(page, panel):
    return page.locator(f"#{panel} li .name")


def ids(page, panel):
    return page.locator(f"#{panel} .id")


def open_customer(page, url, customer="1", more=""):
    page.goto(f"{url}/#customer={customer}{more}")
    expect(page.locator("#history table")).to_be_visible()


def open_view(page, title):
    page.get_by_role("navigation").get_by_role("link", name=title).click()


def assert_fits_a_phone(page):
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
