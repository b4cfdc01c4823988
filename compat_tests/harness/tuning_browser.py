"""A real Chromium for the tuning page and the report."""

import contextlib
import shutil

import pytest

_DISABLED = ("gpu", "quic", "background-networking", "component-update", "sync")
_FLAGS = ["--no-first-run", *(f"--disable-{name}" for name in _DISABLED)]


@contextlib.contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


@contextlib.contextmanager
def tab(browser, url, width=1400):
    """It fails on a script's error, on a request to another site, and on a tool's text that became markup."""
    page, faults = browser.new_page(viewport={"width": width, "height": 900}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: line.type == "error" and "net::" not in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(url.rpartition("/")[0]) or faults.append(request.url))
    page.goto(url)
    yield page
    assert not page.locator("main img, .js-plotly-plot b").count() and page.title() != "broken"
    page.close()
    assert not faults


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def shows(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def enter(page, name, value):
    page.fill(f'[id="{name}"]', str(value))
    page.keyboard.press("Enter")


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def downloaded(page, text="Download"):
    with page.expect_download() as download:
        page.get_by_text(text, exact=True).click()
    return download.value
