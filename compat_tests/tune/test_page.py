"""The page in a real Chromium: its figures are right, belong to one version, and no work is lost or done unasked."""

import contextlib
import gzip
import signal

import pytest

from harness.commands import LIGATE, tool
from harness.tuning import Server, numbers, script, shell, wait_for, write_pipeline
from harness.tuning_browser import chromium, downloaded, enter, expect, open_tab, press, shows, tab
from ligate.simulation import simulate

MARKUP = "<img src=x onerror=document.title='broken'><b>bold</b>"
# Puts each number under a lineage. Its later batches fail for 13, and wait for as long as `hold` exists.
CLASSIFY = f"""x=$(cat)
if [ $(echo "$x" | wc -l) -gt 60 ]; then
  while [ -e hold ]; do echo $$ > waiting; sleep 0.05; done
  [ "$1" != 13 ] || {{ printf '\\033[31m%s\\033[0m\\n' "{MARKUP} unlucky" >&2; exit 2; }}
fi
echo "$x" | awk -v n="$1" -v m="{MARKUP}" '{{ print $1 "\\tall;" ($1 % n ? "rest " $1 % n : m) }}'"""
KEEP = {"name": "keep", "run": "awk -v n={least} '$1 >= n'", "params": {"least": {"default": 0, "range": [0, 900]}}}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def pipeline(tmp_path):
    (tmp_path / "in.txt").write_bytes(numbers(1000))
    script(tmp_path / "classify", CLASSIFY)
    stages = [KEEP, {"name": "classify", "run": "./classify {groups}", "params": {"groups": 3}}]
    tables = [stage | {"split": "records"} for stage in stages]
    return write_pipeline(tmp_path, "in.txt", *tables, batch_size=400, result={"show": "taxa", "column": 2})


@pytest.fixture
def server(pipeline):
    with Server(pipeline, "--sample", 200, "--workers", 2) as started:
        yield started


@pytest.fixture
def page(browser, server):
    with tab(browser, server.url) as opened:
        shows(opened, "#status", "v1 on 200 of 1,000 lines")
        yield opened


@contextlib.contextmanager
def opened(browser, pipeline, *arguments, environ=None):
    with Server(pipeline, *arguments, environ=environ) as server, tab(browser, server.url) as page:
        shows(page, "#status", "v1 on")
        yield page


def edit(pipeline, old, new):
    assert old in pipeline.read_text()
    pipeline.write_text(pipeline.read_text().replace(old, new))


def first_column(download):
    return [int(line.split("\t")[0]) for line in download.path().read_text().splitlines()]


def test_editing_going_back_and_comparing(page):
    shows(page, "#result .chart", MARKUP[:30])
    press(page, "Pin as baseline")
    shows(page, "#history", "pinned")
    enter(page, "keep.least", 901)
    shows(page, "[data-stage=keep] .refusal", "at most 900")
    page.get_by_label("keep.least slider").fill("500")
    shows(page, "#history .current", "keep: least 0 → 500")
    shows(page, "#result [data-figure=counted]", "vs v1")
    open_tab(page, "Compare")
    page.click("#compare details[data-stage=keep] summary")
    page.locator("#compare .chip").first.click()
    shows(page, "#records [data-version='1'] [data-stage=keep]", "1 record")
    shows(page, "#records [data-version='2'] [data-stage=keep]", "the name ends here")
    open_tab(page, "Result")

    enter(page, "keep.least", 600)
    shows(page, "#status", "v3 on")
    page.keyboard.press("Control+z")
    shows(page, "#status", "v2 on 200 of 1,000 lines · from the history")
    expect(page.locator('[id="keep.least"]')).to_have_value("500")
    page.go_forward()
    page.reload()
    shows(page, "#status", "v3 on")
    page.get_by_text("Grow").click()
    shows(page, "#stages [data-stage=keep]", "ran 2 of 5 batches")
    press(page, "Rings")
    shows(page, "#result .sunburstlayer", "all")
    assert f"\tall\t{MARKUP}\n" in downloaded(page, "Krona text").path().read_text()

    page.get_by_text("Name and note").click()
    page.get_by_label("Name", exact=True).fill("strict")
    page.keyboard.press("Tab")
    page.keyboard.type("for the paper", delay=20)
    page.keyboard.press("Enter")
    shows(page, "[data-version='3'] > button", "v3 strict")
    shows(page, "[data-version='3'] > button", "for the paper")


def test_what_is_shown_belongs_to_one_version(page, pipeline, tmp_path):
    (tmp_path / "hold").touch()
    enter(page, "classify.groups", 13)
    shows(page, "#status", "So far: 100 of 200")
    shows(page, "#result [data-figure=taxa]", "13")
    (tmp_path / "hold").unlink()
    shows(page, "#problem pre >> nth=0", f"{MARKUP} unlucky")
    assert "[31m" not in page.inner_text("#problem")
    shows(page, "#status", "No result · below, dimmed: v1")
    expect(page.locator("#result [data-figure=taxa] b")).to_have_text("3")

    enter(page, "classify.groups", 3)
    shows(page, "#status", "v1 on")
    first = downloaded(page).path().read_bytes()
    open_tab(page, "Provenance")
    (elsewhere := tmp_path / "saved").mkdir()
    downloaded(page, "Shell script").save_as(elsewhere / "v1.sh")
    downloaded(page, "Pipeline file").save_as(elsewhere / "v1.toml")
    assert shell("bash v1.sh", folder=elsewhere) == shell(f"{LIGATE} tune run v1.toml -O -", folder=elsewhere) == first

    page.click("#everything")
    shows(page, "#full-status", "Done: v1 on everything")
    edit(pipeline, "default = 0", "default = 800")
    script(tmp_path / "classify", "sed 's/$/\tother/'")
    assert first_column(downloaded(page)) == list(range(1000))

    page.reload()
    shows(page, "#status", "v2 on")
    page.click("[data-version='1'] > button")
    shows(page, "#status", "v1 on 200 of 1,000 lines · as it was stored")
    shows(page, "#result .notice", "./classify changed")
    assert downloaded(page).path().read_bytes() == first and page.locator(".version").count() == 2


def test_a_sweep_goes_past_a_failure_and_says_when_it_is_out_of_date(page):
    open_tab(page, "Sweep")
    page.get_by_label("parameter 1").select_option("classify.groups")
    assert "classify.groups" not in page.get_by_label("parameter 2").inner_text()
    page.get_by_label("values 1").fill("3, 13, 4")
    page.click("#sweep button.primary")
    expect(page.locator("#sweep td:last-child")).to_contain_text(["current", "failed", "Adopt"])
    enter(page, "keep.least", 300)
    shows(page, "#sweep .notice", "Out of date")
    expect(page.locator("#sweep td:last-child")).to_contain_text(["Adopt", "failed", "Adopt"])
    page.get_by_role("button", name="Adopt").nth(1).click()
    shows(page, "#history .current", "classify: groups 3 → 4")
    expect(page.locator('[id="keep.least"]')).to_have_value("300")
    expect(page.locator("#problem")).to_have_text("")


def test_no_work_is_lost_and_none_is_done_unasked(browser, server, pipeline, tmp_path):
    with tab(browser, server.url) as page:
        press(page, "Pin as baseline")
        enter(page, "keep.least", 300)
        shows(page, "#status", "v2 on")
        (tmp_path / "hold").touch()
        open_tab(page, "Everything")
        page.get_by_label("Output").fill("out.txt")
        press(page, "Start")
        press(page, "Pause")
        shows(page, "#full-status", "Paused")

    with tab(browser, server.url) as page:
        expect(page.locator('[id="keep.least"]')).to_have_value("300")
        page.get_by_text("Paused on everything").click()
        press(page, "Resume")
        shows(page, "#full-status", "Running")
        address = server.url
        server.close(signal.SIGKILL)
        shows(page, "#problem", "The server does not answer")
        shows(page, "#full-status", "Paused")
        (tmp_path / "hold").unlink()
        server.start()
        assert server.url == address
        press(page, "Resume")
        shows(page, "#full-status", f"Written to {tmp_path}/out.txt")
        written = (tmp_path / "out.txt").read_text()
        assert len(written.splitlines()) == 700

        open_tab(page, "Compare")
        shows(page, "#compare [data-stage=keep]", "lost")
        expect(page.get_by_label("records")).to_have_text("a sample of 200, seed 0")

        enter(page, "keep.least", 900)
        shows(page, "#history .current", "v3")
        page.click("#everything")
        shows(page, "#full-status", "Done: v3")
        page.get_by_label("Output").fill("in.txt")
        press(page, "Start")
        shows(page, "#problem", "is also an input")
        page.get_by_label("Output").fill("out.txt")
        press(page, "Start")
        shows(page, "#full .notice", "out.txt exists")
        assert (tmp_path / "out.txt").read_text() == written
        press(page, "Replace it")
        wait_for(lambda: len((tmp_path / "out.txt").read_text().splitlines()) == 100)

        edit(pipeline, "least", "lowest")
        page.reload()
        shows(page, "#problem", "no parameter keep.least any more")
        shows(page, "#status", "v4 on")


def test_figures_equal_those_of_the_outside_tools(browser, tmp_path):
    (tmp_path / "in.bed").write_text("".join(f"chr{n % 3}\t{n}\t{n + 9}\tx\t{n * 7 % 1000}\n" for n in range(3000)))
    stages = [
        {"name": "keep", "run": "awk -v m={m} '$5 >= m'", "params": {"m": 0}, "split": "records"},
        {
            "name": "count",
            "run": "sh -c 'cut -d{by} -f1 | cut -f1 | sort | uniq -c'",
            "params": {"by": {"choices": [",", "r"]}},
        },
        {"name": "pack", "run": "gzip -n"},
    ]
    with opened(browser, write_pipeline(tmp_path, "in.bed", *stages), "--sample", 1000) as page:
        shows(page, "#result table", "chr2")
        assert (download := downloaded(page)).suggested_filename == "v1.txt.gz"
        assert gzip.decompress(download.path().read_bytes()).count(b"\n") == 3
        page.click("#everything")
        expect(page.locator("#full td >> nth=2")).to_have_text("")
        enter(page, "sample", "all")
        enter(page, "keep.m", 274)
        shows(page, "#history .current", "v2")
        open_tab(page, "Compare")
        lost = int(shell("awk '$5 >= 274' in.bed | diff in.bed - | grep -c '^<'", folder=tmp_path))
        expect(page.locator("#compare [data-stage=keep] summary")).to_have_text(f"keep: {lost} lost")
        shows(page, "#compare [data-stage=keep]", f"The first 200 of {lost}")
        open_tab(page, "Sweep")
        page.get_by_label("parameter 1").select_option("count.by")
        page.click("#sweep button.primary")
        expect(page.locator("#sweep td:first-child")).to_have_text([",", "r"])


def test_missed_variants_can_be_followed(browser, tmp_path):
    simulate(tmp_path, length=30_000, depth=20, seed=5)
    strict = {"name": "strict", "run": "awk -v q={qual} '/^#/ || $6 >= q'", "params": {"qual": 0}, "split": "records"}
    call = {"name": "call", "builtin": "call", "params": {"stand_call_conf": 30}}
    top = {"reference": "ref.fa", "region_size": 5000, "result": {"truth": "truth.vcf.gz"}}
    file = write_pipeline(tmp_path, "reads.bam", call, strict, **top)
    with opened(browser, file, "--sample", 3, "--workers", 1) as page:
        stats = tool("bcftools", "stats", downloaded(page).path())
        for figure, title in (("variants", "records"), ("SNVs", "SNPs"), ("indels", "indels")):
            count = stats.partition(f"number of {title}:\t")[2].split()[0]
            expect(page.locator(f"[data-figure={figure}] b")).to_have_text(count)
        enter(page, "strict.qual", 100000)
        shows(page, "#status", "v2 on")
        expect(page.locator("[data-figure=precision] b")).to_have_text("\N{EN DASH}")
        page.click("[data-examples=missed] summary")
        page.locator("[data-examples=missed] .chip").first.click()
        page.get_by_label("beside").select_option("1")
        shows(page, "#records [data-version='1']", "It is in the result")
        shows(page, "#records [data-version='2']", "Stage strict removed it")
        enter(page, "call.stand_call_conf", 100000)
        shows(page, "#history .current", "v3")
        page.get_by_label("beside").select_option("1")
        for version, kind in ((1, "verdict called"), (3, "verdict")):
            expect(page.frame_locator(f"[data-version='{version}'] iframe").locator(".verdict")).to_have_class(kind)
        shows(page, "#records [data-version='3'] .verdict", "QUAL")


def test_with_the_input_the_store_and_the_output_in_a_bucket(browser, tmp_path, moto_store):
    moto_store.put("in.txt", numbers(1000))
    moto_store.put("out.txt", b"older")
    file = write_pipeline(tmp_path, moto_store.url("in.txt"), KEEP | {"split": "records"})
    with opened(browser, file, "--store", moto_store.url("cache"), "--sample", 100, environ=moto_store.environ) as page:
        enter(page, "keep.least", 700)
        shows(page, "#status", "v2 on 100 of 1,000 lines")
        open_tab(page, "Everything")
        page.get_by_label("Output").fill(moto_store.url("out.txt"))
        press(page, "Start")
        press(page, "Replace it")
        shows(page, "#full-status", "Written to s3://")
        assert first_column(downloaded(page)) == list(range(700, 1000))
    assert moto_store.get("out.txt") == shell("tail -300", numbers(1000))


@pytest.mark.slow
def test_a_full_run_on_spark(browser, pipeline):
    with opened(browser, pipeline, "--sample", 50, "--spark-master", "local[2]") as page:
        page.click("#everything")
        shows(page, "#full-status", "Done: v1 on everything")
        assert first_column(downloaded(page)) == list(range(1000))


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_an_input_of_a_gigabyte(browser, tmp_path):
    block = b"".join(b">%d\n%s\n" % (length, b"A" * length) for length in range(1000, 5000))
    with (tmp_path / "in.fa").open("wb") as file:
        file.writelines(block for _ in range(90))
    keep = {"name": "keep", "run": "seqkit seq -w 0 -m {least}", "params": {"least": 4000}, "split": "records"}
    with opened(browser, write_pipeline(tmp_path, "in.fa", keep)) as page:
        shows(page, "#status", "2,000 of 360,000 sequences")
        page.click("#everything")
        shows(page, "#full-status", "Done: v1 on everything")
        expect(page.locator("#full td:last-child")).to_have_text(["90,000", "4,499.5"])
        assert downloaded(page).path().stat().st_size == 90 * (len(block) - block.index(b">4000\n"))
