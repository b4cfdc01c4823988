"""Documented habits of AWS, Ceph, R2, SeaweedFS and Google Cloud Storage, added to an emulator."""

import gzip
import random
import time
from contextlib import nullcontext
from dataclasses import replace

import pytest

from harness import stores
from harness.stores_strict import SMALL
from ligate_fs import paths, traffic
from ligate_fs.errors import FileChangedError, NoSuchUploadError, StoreError
from ligate_fs.loop import each, run
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.rules import STORE_RULES
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import ABSENT, Piece, list_objects, with_token

A, B = (random.Random(size).randbytes(size) for size in (150, 120))


def store_of(strict, **options):
    return open_store(Settings.parse({**strict.options, **options}))


def written(store, path, data, **options):
    return Piece(paths.to_url(path), run(store.put(path, [data], **options)), 0, len(data))


def begin(store, path):
    return path, run(store.create_upload(path, with_token(None, "mine")))[0]


def concatenate(store, path, pieces, expect=None):
    upload = begin(store, path)
    receipts = run(each(lambda item: store.copy_part(*upload, *item), enumerate(pieces, 1)))
    return run(store.complete_upload(*upload, receipts, "mine", expect))


@pytest.mark.parametrize("expect", [None, ABSENT])
def test_an_upload_that_a_delete_defeated_is_never_reported_as_written(strict, expect):
    store = store_of(strict)
    upload = begin(store, written(store, f"{strict.root}/f", A).path)
    receipt = run(store.upload_part(*upload, 1, [B]))
    run(store.delete([upload[0]]))
    with pytest.raises(NoSuchUploadError):
        run(store.complete_upload(*upload, [receipt], "mine", expect))


def test_a_conflict_is_a_lost_race_if_somebody_won_it_and_is_tried_again_if_not(strict):
    store, conflict = store_of(strict), (409, "ConditionalRequestConflict")
    strict.layer.fault = lambda call: conflict if len(strict.layer.calls) < 3 else None
    source = written(store, f"{strict.root}/a", A, expect=ABSENT)
    strict.layer.fault = lambda call: strict.plain.put("f", B) or conflict if call.operation == "Complete" else None
    with pytest.raises(FileExistsError):
        concatenate(store, f"{strict.root}/f", [source], ABSENT)


def test_a_late_attempt_with_other_bytes_fails_the_upload(minio_store):
    store = store_of(minio_store)
    upload = begin(store, f"{minio_store.root}/f")
    receipts = [run(store.upload_part(*upload, 1, [data])) for data in (A, A[::-1])]
    with pytest.raises(StoreError, match="InvalidPart"):
        run(store.complete_upload(*upload, receipts[:1], "mine", None))


def test_ceph_which_refuses_a_quoted_if_match_still_takes_conditions(strict):
    def ceph(call):
        if call.operation in ("Put", "Complete") and (condition := call.headers.get("If-Match")):
            call.headers = call.headers.copy()
            call.headers["If-Match"] = f'"{condition}"'
            return (412, "PreconditionFailed") if '"' in condition else None
        return None

    store, strict.layer.fault = store_of(strict), ceph
    first = written(store, f"{strict.root}/f", A)
    second = written(store, first.path, B, expect=first.version)
    with pytest.raises(FileChangedError):
        written(store, first.path, A, expect=first.version)
    concatenate(store, first.path, [second, second], second.version)
    assert strict.files() == {"f": B + B}


@pytest.mark.parametrize("service", ["r2", "r2 under another name", "seaweedfs"])
@pytest.mark.parametrize("replaced", [False, True])
def test_a_store_that_cannot_pin_a_parts_source_still_copies_one_version(strict, service, replaced):
    def fault(call):
        if "x-amz-copy-source-if-match" in call.headers:
            assert service != "r2"
            return (412, "PreconditionFailed") if service == "seaweedfs" else (501, "NotImplemented")
        return strict.plain.put("a", A[::-1]) if replaced and call.operation == "UploadPartCopy" else None

    strict.renew(
        rules=replace(SMALL, pinned_part_copy=STORE_RULES["r2" if service == "r2" else "aws"].pinned_part_copy)
    )
    store = store_of(strict)
    etag = concatenate(store, f"{strict.root}/a", [written(store, f"{strict.root}/first", A)])
    strict.layer.fault, before = fault, traffic()
    with pytest.raises(FileChangedError) if replaced else nullcontext():
        concatenate(store, f"{strict.root}/b", [Piece(strict.plain.url("a"), etag, 0, len(A))])
    assert (strict.files().get("b"), (traffic() - before).bytes_copied) == ((None, 0) if replaced else (A, len(A)))


def test_r2_gets_the_condition_of_a_copy_under_its_own_name(strict):
    strict.renew(rules=replace(SMALL, copy_condition_prefix=STORE_RULES["r2"].copy_condition_prefix))
    store = store_of(strict)
    with pytest.raises(FileExistsError):
        run(
            store.copy(
                written(store, f"{strict.root}/a", A), written(store, f"{strict.root}/b", B).path, exclusive=True
            )
        )


def test_a_copy_across_regions_that_a_vpc_endpoint_denies_passes_through_the_client(strict, strict_servers):
    store, far = store_of(strict), stores.new_bucket(strict_servers[1])
    source = written(store, f"{far.root}/a", A, attributes={"ContentType": "a/b"})
    strict.layer.fault = lambda call: (403, "AccessDenied") if "x-amz-copy-source" in call.headers else None
    run(store.copy(source, f"{strict.root}/whole"))
    concatenate(store, f"{strict.root}/parts", [source, source.cut(3, 110)])
    assert strict.files() == {"whole": A, "parts": A + A[3:113]}
    assert run(store.head(f"{strict.root}/whole")).attributes["ContentType"] == "a/b"


def test_more_objects_than_one_compose_takes_become_a_tree_and_none_is_read(strict_gcs):
    store, data = store_of(strict_gcs), [bytes([number]) * (number + 1) for number in range(5)]
    pieces = [written(store, f"{strict_gcs.root}/{number}", one) for number, one in enumerate(data)]
    strict_gcs.layer.calls.clear()
    concatenate(store, f"{strict_gcs.root}/all", pieces * 14)
    operations = [call.operation for call in strict_gcs.layer.calls]
    assert (operations.count("Complete"), {"Get", "Put"} & set(operations)) == (4, set())
    assert (strict_gcs.plain.get("all"), strict_gcs.plain.uploads()) == (b"".join(data) * 14, [])


def test_sources_in_other_storage_classes_and_buckets_are_composed_too(strict_gcs):
    store, far = store_of(strict_gcs), strict_gcs.root + "-far"
    run(store.create_bucket(far))
    cold = written(store, f"{strict_gcs.root}/cold", A, attributes={"StorageClass": "NEARLINE"})
    concatenate(store, f"{strict_gcs.root}/all", [cold, written(store, f"{far}/b", B)])
    assert (strict_gcs.plain.get("all"), strict_gcs.plain.uploads()) == (A + B, [])
    assert (strict_gcs.layer.refused, far in run(store.buckets("gs:"))) == (["invalid"], True)


def test_a_name_takes_one_write_a_second(strict_gcs):
    store, strict_gcs.layer.write_interval, started = store_of(strict_gcs), 0.3, time.monotonic()
    written(store, f"{strict_gcs.root}/f", B, expect=written(store, f"{strict_gcs.root}/f", A).version)
    assert (strict_gcs.files(), time.monotonic() - started > 0.3) == ({"f": B}, True)


@pytest.mark.parametrize("first_fault", [None, (503, "backendError")], ids=["fast path", "library"])
def test_an_object_marked_as_gzip_is_read_as_it_is_stored(strict_gcs, first_fault):
    store, data = store_of(strict_gcs), gzip.compress(A)
    piece = written(store, f"{strict_gcs.root}/a.gz", data, attributes={"ContentEncoding": "gzip"})
    faults = [first_fault]
    strict_gcs.layer.fault = lambda call: faults.pop() if faults else None
    assert run(store.get(piece.path, start=2, end=50, etag=piece.version))[0] == data[2:50]


def test_default_credentials_and_the_paying_project_go_with_every_request(strict_gcs, monkeypatch):
    from google.auth.credentials import Credentials

    class Renewed(Credentials):
        def refresh(self, request):
            self.token = "dummy"

    monkeypatch.setattr("google.auth.default", lambda **_: (Renewed(), None))
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    monkeypatch.setattr("google.cloud.storage.client._get_api_endpoint_override", lambda: strict_gcs.layer.endpoint_url)
    strict_gcs.layer.fault = lambda call: (
        None if "userProject" in call.query else (400, "It is a requester pays bucket")
    )
    with pytest.raises(PermissionError, match="project=NAME"):
        run(store_of(strict_gcs, gcs_emulator=None).head(f"{strict_gcs.root}/f"))
    strict_gcs.layer.calls.clear()
    store = store_of(strict_gcs, gcs_emulator=None, requester_pays=True, project="mine")
    assert run(list_objects(store, f"{strict_gcs.root}/")) == []
    piece = written(store, f"{strict_gcs.root}/f", A)
    concatenate(store, f"{strict_gcs.root}/g", [piece])
    run(store.get(piece.path))
    run(store.delete([piece.path]))
    sent = {(call.headers["Authorization"], call.query["userProject"]) for call in strict_gcs.layer.calls}
    assert sent == {("Bearer dummy", "mine")}


def test_with_no_google_credentials_the_message_names_the_option_that_reads_a_public_bucket(gcs_store, monkeypatch):
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/missing.json")
    monkeypatch.setattr("google.cloud.storage.client._get_api_endpoint_override", lambda: gcs_store.endpoint_url)
    with pytest.raises(PermissionError, match="--no-sign-request"):
        run(open_store(Settings.parse(None)).head(f"{gcs_store.root}/f"))
    assert run(open_store(Settings.parse({"anon": True})).head(f"{gcs_store.root}/f")) is None
