"""Files on web servers, honest or not, and in fsspec's packages."""

import itertools
import pickle
import random
import zipfile
from email.utils import formatdate

import fsspec
import pytest

from harness.stores_scripted import file_answer, scripted
from ligate_fs import paths
from ligate_fs.errors import FileChangedError, InputError, path_error, redact
from ligate_fs.loop import each, run
from ligate_fs.stores import routing
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.urls import web

DATA = random.Random(2).randbytes(300_000)
SIGNED = "/a%2Fb.bam?X-Amz-Credential=k%2Fs3&X-Amz-Signature=SECRET"
SERVERS = {
    "etag": lambda data, request: file_answer(data, request, etag=f'"{data[0]}"'),
    "date": lambda data, request: file_answer(data, request, etag=None, **{"last-modified": formatdate(data[0] + 1)}),
    "no version": lambda data, request: file_answer(data, request, etag=None, **{"last-modified": None}),
    "no ranges": lambda data, request: (200, {}, data),
    "no length": lambda data, request: (200, {"content-length": None}, data),
}

pytestmark = pytest.mark.usefixtures("no_pauses")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(routing, "_opened", {})
    return routing.open_store(Settings())


def as_in_a_worker(store):
    routing._opened.clear()
    return pickle.loads(pickle.dumps(store))


@pytest.mark.parametrize("server", SERVERS)
def test_every_range_is_right_and_of_one_version(store, server):
    served = [DATA]
    with scripted(lambda request: SERVERS[server](served[0], request)) as (endpoint, heard):
        path = paths.from_url(endpoint + SIGNED)
        etag = run(store.head(path)).etag
        store = as_in_a_worker(store)
        ranges = [(0, 5), (70_000, 299_999), (299_990, 400_000), (300_000, 300_005)]
        read = run(each(lambda pair: store.get(path, start=pair[0], end=pair[1], etag=etag), ranges))
        assert [data for data, _ in read] == [DATA[start:end] for start, end in ranges]
        assert sum("range" not in request.headers for request in heard) == (0 if server in ("etag", "date") else 2)
        served[0] = DATA[::-1]
        store = as_in_a_worker(store)
        with pytest.raises(FileChangedError):
            run(store.get(path, start=5, end=9, etag=etag))
    assert {(request.method, request.target) for request in heard} == {("GET", SIGNED)}


def test_a_file_that_changes_within_the_second_of_its_date_is_noticed(store):
    served = [DATA, formatdate()]
    with scripted(lambda request: file_answer(served[0], request, etag=None, **{"last-modified": served[1]})) as (
        url,
        _,
    ):
        etag = run(store.head(url)).etag
        served[:] = DATA[::-1], formatdate()
        with pytest.raises(FileChangedError):
            run(store.get(url, start=5, end=9, etag=etag))


def test_a_cache_that_ignores_range_now_and_then_and_fails_now_and_then(store):
    turns = itertools.cycle(["etag", "busy", "broken", "whole"])

    def answer(request):
        faults = {
            "busy": (503, {}, b""),
            "broken": (200, {"content-length": len(DATA)}, DATA[:9]),
            "whole": (200, {}, DATA),
        }
        return faults.get(next(turns)) or file_answer(DATA, request)

    with scripted(answer) as (url, _):
        etag = run(store.head(url)).etag
        assert run(store.get(url, start=5, end=9, etag=etag))[0] == DATA[5:9]


def test_an_empty_file_and_a_redirect(store):
    def answer(request):
        return (302, {"location": SIGNED}, b"") if request.target == "/" else file_answer(b"", request)

    with scripted(answer) as (url, heard):
        assert run(store.get(url, end=10))[0] == b""
    assert heard[-1].target == SIGNED


def test_a_file_too_large_for_every_worker_to_download_is_refused(store, monkeypatch):
    monkeypatch.setattr(web, "LARGEST_DOWNLOAD", 1000)
    with scripted(lambda _: (200, {}, DATA)) as (url, _), pytest.raises(InputError, match="ignores Range"):
        run(store.head(url))


@pytest.mark.parametrize("status", [403, 404, 418, 503, "loop", "closed"])
def test_no_error_or_log_shows_a_signature(store, status, caplog):
    caplog.set_level("INFO")
    with scripted(lambda _: (302, {"location": SIGNED}, b"") if status == "loop" else (status, {}, b"")) as (url, _):
        url = "http://127.0.0.1:9" if status == "closed" else url
        with pytest.raises((OSError, InputError), match=r"b\.bam") as caught:
            run(store.get(paths.from_url(url.replace("//", "//me:SECRET@") + "/c d" + SIGNED)))
    assert "SECRET" not in f"{caught.value} {pickle.loads(pickle.dumps(caught.value))!r} {caplog.text}"


def test_urls_are_shown_without_signatures_and_keys_are_left_alone():
    url = "https://host/a.bam?sig=SECRET"
    assert (paths.shown(url), paths.with_ending(url, ".bai", ".bam")) == (
        "https://host/a.bam",
        url.replace("bam", "bai"),
    )
    assert str(InputError(f"{url}: bad ({url})")) == "https://host/a.bam: bad (https://host/a.bam)"
    assert path_error(2, url).filename == "https://host/a.bam"
    for text in (
        "s3://b/a.bam?X-Amz-Signature=SECRET",
        "https:/h/a?sv=1&sig=SECRET",
        "https://SECRET@h/a",
        "ftp://me:SECRET@h/a",
    ):
        assert "SECRET" not in paths.shown(text) + redact(f"-I {text} -O x")
    for name in "abfs://container@account/f", "s3://b/what?.bam", "gs://b/what?.bam", "/data/what?.bam":
        assert paths.shown(name) == redact(name) == paths.to_url(paths.from_url(name)) == name


def test_whatever_an_fsspec_package_reads(store, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("f", DATA)
    memory = fsspec.filesystem("memory")
    memory.pipe("/ligate-test/f", DATA)
    for url in f"zip://f::file://{tmp_path}/a.zip", "memory://ligate-test/f":
        etag = run(store.head(url)).etag
        assert run(store.get(url, start=299_990, end=400_000, etag=etag))[0] == DATA[299_990:]
    memory.pipe("/ligate-test/f", DATA[::-1])
    with pytest.raises(FileChangedError):
        run(store.get(url, end=5, etag=etag))
    memory.rm("/ligate-test/f")
    assert run(store.head(url)) is None
    with pytest.raises(InputError, match="nosuch"):
        run(store.head("nosuch://b/f"))
    with pytest.raises(OSError, match="cannot be written"):
        run(store.put(url, []))
