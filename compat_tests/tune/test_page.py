"""The page in a real Chromium, and its server's guards."""

import concurrent.futures
import shutil
import urllib.error
import urllib.request

import psutil
import pytest

from harness.tuning import Page, numbers, script, served, wait_for, write_pipeline

DISABLED = ("gpu", "quic", "background-networking", "component-update", "sync")
FLAGS = ["--no-first-run", *(f"--disable-{name}" for name in DISABLED)]
MARKUP = "<img src=x onerror=document.title='broken'><b>bold</b>"
# Puts each number under a lineage. It fails for 13, and waits in its last batches for as long as `hold` exists.
CLASSIFY = f"""[ "$1" != 13 ] || {{ echo "{MARKUP} unlucky" >&2; exit 2; }}
x=$(cat)
while [ -e hold ] && [ $(echo "$x" | wc -l) -gt 60 ]; do echo $$ > waiting; sleep 0.05; done
echo "$x" | awk -v n="$1" -v m="{MARKUP}" '{{ print $1 "\\tall;" ($1 % n ? "rest " $1 % n : m) }}'"""


@pytest.fixture
def server(tmp_path):
    (tmp_path / "in.txt").write_bytes(numbers(1000))
    script(tmp_path / "classify", CLASSIFY)
    stages = [
        {"name": "keep", "run": "awk -v n={least} '$1 >= n'", "params": {"least": {"default": 0, "range": [0, 900]}}},
        {"name": "classify", "run": "./classify {groups}", "params": {"groups": 3}},
    ]
    tables = [stage | {"split": "records"} for stage in stages]
    pipeline = write_pipeline(tmp_path, "in.txt", *tables, batch_size=400, result={"show": "taxa", "column": 2})
    with served(pipeline, "--sample", 200, "--workers", 2) as page:
        yield page


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def page(browser, server):
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    page.goto(server.url)
    shows(page, "#status", "v1 on 200 of 1,000 lines")
    yield page
    assert not page.locator("main img, .js-plotly-plot b").count() and page.title() != "broken"
    page.close()
    assert not faults


def shows(page, selector, text):
    from playwright.sync_api import expect

    expect(page.locator(selector)).to_contain_text(text)


def enter(page, name, value):
    page.fill(f'[id="{name}"]', value)
    page.keyboard.press("Enter")


def test_editing_going_back_and_comparing(page):
    shows(page, "#result .chart", MARKUP[:30])
    page.get_by_text("Pin as baseline").click()
    shows(page, "#history", "pinned")
    enter(page, "keep.least", "901")
    shows(page, "[data-stage=keep] .refusal", "at most 900")
    page.get_by_label("keep.least slider").fill("500")
    shows(page, "#history .current", "keep least 0 → 500")
    shows(page, "#result [data-figure=counted]", "vs v1")
    page.get_by_role("tab", name="Compare").click()
    page.click("#compare details[data-stage=keep] summary")
    page.locator("#compare .chip").first.click()
    shows(page, "#records [data-stage=keep]", "the name ends here")
    page.get_by_role("tab", name="Result").click()
    page.keyboard.press("Control+z")
    shows(page, "#status", "v1 on 200 of 1,000 lines · from the history")
    page.go_forward()
    page.reload()
    shows(page, "#status", "v2 on")
    page.get_by_text("Grow").click()
    shows(page, "#stages [data-stage=keep]", "ran 2 of 5 batches")
    page.get_by_text("Rings").click()
    shows(page, "#result .sunburstlayer", "all")
    with page.expect_download() as download:
        page.get_by_text("Krona text").click()
    assert f"\tall\t{MARKUP}\n" in download.value.path().read_text()
    page.click("[data-version='1'] > button")
    shows(page, "#status", "v1 on 400")
    page.get_by_role("tab", name="Provenance").click()
    shows(page, "#provenance", "./classify 3")


def test_a_failure_and_an_unfinished_run_never_pass_for_the_result(page, tmp_path):
    enter(page, "classify.groups", "13")
    shows(page, "#problem", f"{MARKUP} unlucky")
    shows(page, "#status", "No result · below, dimmed: v1")
    (tmp_path / "hold").touch()
    enter(page, "classify.groups", "5")
    shows(page, "#status", "So far: 100 of 200")
    shows(page, "#result [data-figure=taxa]", "5")
    (tmp_path / "hold").unlink()
    shows(page, "#status", "v2 on 200")


def test_a_sweep_and_then_everything(page, tmp_path):
    page.get_by_role("tab", name="Sweep").click()
    page.get_by_label("values 1").fill("0, 300")
    page.get_by_label("parameter 2").select_option("classify.groups")
    page.get_by_label("values 2").fill("2, 4")
    page.click("#sweep button.primary")
    page.get_by_role("button", name="Adopt").nth(3).click()
    shows(page, "#history .current", "keep least 0 → 300, classify groups 3 → 4")
    (tmp_path / "hold").touch()
    page.click("#everything")
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Resume").click()
    shows(page, "#full-status", "Running")
    page.reload()
    (tmp_path / "hold").unlink()
    page.get_by_role("tab", name="Everything").click()
    shows(page, "#full table", "700")
    with page.expect_download() as download:
        page.locator("#full").get_by_text("Download").click()
    assert [line.split("\t")[0] for line in download.value.path().read_text().splitlines()] == list(
        map(str, range(300, 1000))
    )


def test_an_edit_stops_the_run_before_it(server, tmp_path):
    (tmp_path / "hold").touch()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        first = threads.submit(Page(server.url).events, "run", sample=200, serial=1)
        waiting = int(wait_for(lambda: (tmp_path / "waiting").exists() and (tmp_path / "waiting").read_text()))
        second = server.events("run", settings={"classify.groups": 2}, sample=100, serial=2)
        assert first.result()[-1] == {"event": "stopped"} and not psutil.pid_exists(waiting)
    assert second[-1]["view"]["figures"]["taxa"] == 2
    assert all(len(event["view"]["tally"]) == 2 for event in second if event.get("view"))
    assert server.events("run", sample=100, serial=1) == [{"event": "stopped"}]


def test_the_server_admits_only_its_own_page(server):
    def status(path, data=None, **headers):
        request = urllib.request.Request(f"http://127.0.0.1:{server.connection.port}{path}", data, headers)
        try:
            with urllib.request.urlopen(request) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code

    run = f"/api/run?token={server.token}"
    assert [status("/"), status("/?token=wrong"), status("/output"), status("/api/run", b"{}")] == [403] * 4
    assert [status(run, b"{}", Origin="http://other.invalid"), status(run, b"{}", Host="other.invalid")] == [403] * 2
    assert [status(run, b"{}"), status(run, b"[")] == [200, 400]
    assert "unknown parameter" in server.events("run", settings={"keep.run": "true"})[-1]["message"]
    (process,) = (child for child in psutil.Process().children() if "serve" in child.cmdline())
    assert [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"] == ["127.0.0.1"]
