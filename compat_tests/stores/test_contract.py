"""What every store that can be written promises, through the interface alone."""

import pickle
import random

import pytest

from harness import stores
from ligate_fs.errors import FileChangedError, NoSuchBucketError, NoSuchUploadError
from ligate_fs.loop import each, run
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import ABSENT, Piece, list_objects, token_in, with_token

A, B = (random.Random(size).randbytes(size) for size in (150, 120))


@pytest.fixture
def store(any_strict):
    return pickle.loads(pickle.dumps(open_store(Settings.parse(any_strict.options))))


@pytest.fixture
def root(any_strict):
    return any_strict.root


def piece(store, path, data, **options):
    run(store.put(path, [data], **options))
    return Piece.whole(run(store.head(path)))


@pytest.mark.parametrize("name", ["f", "a b+c/100%25 é?#&=~"])
def test_ranges_are_slices_of_one_version(store, root, name):
    path = f"{root}/{name}"
    etag = run(store.put(path, [A[:7], memoryview(A)[7:]]))
    for start, end in [(0, None), (3, 9), (149, 400), (150, 160), (900, None)]:
        data, stored = run(store.get(path, start=start, end=end, etag=etag))
        assert (data, stored.size, stored.etag) == (A[start:end], len(A), etag)
    memory = memoryview(bytearray(5))
    run(store.get(path, start=2, end=7, into=lambda _: memory))
    assert memory == A[2:7]
    assert [stored[:4] for stored in run(list_objects(store, root + "/"))] == [run(store.head(path))[:4]]
    run(store.put(path, []))
    assert run(store.get(path, end=10))[0] == b""
    with pytest.raises(FileChangedError):
        run(store.get(path, end=10, etag=etag))


def test_what_is_missing(store, root):
    assert run(store.head(f"{root}/none")) is None
    run(store.delete([f"{root}/none"]))
    with pytest.raises(FileNotFoundError):
        run(store.get(f"{root}/none"))
    with pytest.raises(NoSuchBucketError):
        run(list_objects(store, f"{root}x/"))
    with pytest.raises(NoSuchBucketError):
        run(store.put(f"{root}x/f", [A]))


def test_writes_can_depend_on_what_is_there(store, root):
    first = run(store.put(f"{root}/f", [A], expect=ABSENT))
    with pytest.raises(FileExistsError):
        run(store.put(f"{root}/f", [B], expect=ABSENT))
    run(store.put(f"{root}/f", [B], expect=first))
    with pytest.raises(FileChangedError):
        run(store.put(f"{root}/f", [A], expect=first))
    assert run(store.get(f"{root}/f"))[0] == B


def test_listings_page_and_fold(store, root):
    run(each(lambda name: store.put(f"{root}/{name}", []), ["a", "b", "c", "d/e", "d/f/g"]))

    async def listed(prefix, **how):
        pages = [page async for page in store.pages(f"{root}/{prefix}", **how)]
        found = {name for page in pages for name in [one.path for one in page.objects] + page.directories}
        return sorted(name.partition("/")[2] for name in found), len(pages)

    assert run(listed("", shallow=True)) == (["a", "b", "c", "d"], 1)
    assert run(listed("d/", shallow=True)) == (["d/e", "d/f"], 1)
    assert run(listed("", after=f"{root}/b", limit=2)) == (["c", "d/e", "d/f/g"], 2)
    run(store.delete([f"{root}/{name}" for name in ("a", "b", "d/e", "never")]))
    assert run(listed("")) == (["c", "d/f/g"], 1)


def test_a_copy_keeps_attributes_and_is_pinned(store, root):
    attributes = {"ContentType": "text/x-vcf", "Metadata": {"sample": "one"}}
    source = piece(store, f"{root}/a", A, attributes=with_token(attributes, "mine"))
    run(store.copy(source, f"{root}/b", exclusive=True))
    assert run(store.inherited(run(store.get(f"{root}/b"))[1], False)) == attributes
    with pytest.raises(FileExistsError):
        run(store.copy(source, f"{root}/b", exclusive=True))
    run(store.put(source.path, [B]))
    with pytest.raises(FileChangedError, match="/a"):
        run(store.copy(source, f"{root}/c"))


def test_an_upload_concatenates_sent_and_copied_parts_and_can_be_completed_twice(store, root, any_strict):
    source, path = piece(store, f"{root}/a", A), f"{root}/d/out"
    upload, _ = run(store.create_upload(path, with_token({"ContentType": "a/b"}, "mine")))
    receipts = [
        run(store.copy_part(path, upload, 1, source)),
        run(store.upload_part(path, upload, 2, [B])),
        run(store.copy_part(path, upload, 3, source.cut(5, 20))),
    ]
    assert run(list_objects(store, f"{root}/d/")) == []
    etags = {run(store.complete_upload(path, upload, receipts, "mine", ABSENT)) for _ in range(2)}
    stored = run(store.head(path))
    assert (etags, token_in(stored.attributes), stored.attributes["ContentType"]) == ({stored.etag}, "mine", "a/b")
    assert (any_strict.files(), any_strict.plain.uploads()) == ({"a": A, "d/out": A + B + A[5:25]}, [])


def test_an_aborted_upload_leaves_nothing_and_cannot_be_completed(store, root, any_strict):
    upload, _ = run(store.create_upload(f"{root}/f", with_token(None, "mine")))
    receipt = run(store.upload_part(f"{root}/f", upload, 1, [A]))
    for _ in range(2):
        run(store.abort_upload(f"{root}/f", upload))
    with pytest.raises(NoSuchUploadError):
        run(store.complete_upload(f"{root}/f", upload, [receipt], "mine", None))
    assert (any_strict.files(), any_strict.plain.uploads()) == ({}, [])


def test_a_part_is_never_made_from_another_version(store, root):
    source, path = piece(store, f"{root}/a", A), f"{root}/out"
    upload, _ = run(store.create_upload(path, with_token(None, "mine")))
    run(store.put(source.path, [A[::-1]]))
    with pytest.raises(FileChangedError, match="/a"):
        run(store.complete_upload(path, upload, [run(store.copy_part(path, upload, 1, source))], "mine", None))
    assert run(store.head(path)) is None


@pytest.mark.parametrize("fault", [(503, "SlowDown"), "lose answer", "reset"], ids=str)
def test_every_operation_outlasts_a_fault_and_logs_it(store, root, any_strict, fault, caplog):
    caplog.set_level("INFO", "ligate_fs")
    any_strict.layer.fault = lambda call: fault if len(any_strict.layer.calls) % 3 else None
    source = piece(store, f"{root}/a", A, expect=ABSENT)
    run(store.copy(source, f"{root}/b", exclusive=True, attributes=with_token(None, "mine")))
    assert run(store.get(f"{root}/b", start=1, end=99))[0] == A[1:99]
    run(store.delete([source.path]))
    assert [stored.path for stored in run(list_objects(store, root + "/"))] == [f"{root}/b"]
    assert "GetObject of " in caplog.text and "is repeated after" in caplog.text


def test_copies_between_clouds_and_identities_pass_through_the_client(moto_store, gcs_store, tmp_path):
    other = stores.new_bucket(moto_store)
    options = {**moto_store.options, **gcs_store.options, "buckets": {other.bucket: {"key": "other", "secret": "s"}}}
    store = open_store(Settings.parse(options))
    source = piece(store, str(tmp_path / "f"), A)
    for bucket in moto_store, gcs_store, other, moto_store:
        assert not store.can_copy(source, f"{bucket.root}/f")
        run(store.copy(source, f"{bucket.root}/f"))
        source = Piece.whole(run(store.head(f"{bucket.root}/f")))
        assert bucket.get("f") == A
