"""`ligate fs check`, on stores that have everything and on stores that lack one thing."""

import pytest

from ligate_fs.errors import InputError
from ligate_fs.operations.check import check_store


@pytest.mark.parametrize("kind", ["minio_store", "gcs_store"])
def test_a_complete_store_passes_and_is_left_clean(kind, request):
    store = request.getfixturevalue(kind)
    findings = check_store(store.url("out/"), store.options)
    assert ({finding.outcome for finding in findings}, len(findings) >= 10) == ({"ok"}, True)
    assert (store.keys(), store.uploads()) == ([], [])


@pytest.mark.parametrize(
    ("kind", "refused", "answer", "ability", "advice"),
    [
        ("strict", "Get", (403, "AccessDenied"), "read a range of an object", "s3:GetObject"),
        ("strict", "List", (403, "AccessDenied"), "list a folder", "s3:ListBucket"),
        ("strict", "ListUploads", (403, "AccessDenied"), "list unfinished uploads", "works without it"),
        ("strict", "DeleteObjects", (501, "NotImplemented"), "delete objects", "store=gcs"),
        ("strict_gcs", "Copy", (403, "forbidden"), "copy an object", "storage.objects.create"),
    ],
)
def test_what_is_missing_is_named_with_its_remedy(request, kind, refused, answer, ability, advice):
    strict = request.getfixturevalue(kind)
    strict.layer.fault = lambda call: answer if call.operation == refused else None
    (finding,) = (one for one in check_store(strict.plain.url("out"), strict.options) if one.outcome != "ok")
    assert (finding.ability, advice in str(finding), finding.is_fatal) == (ability, True, refused != "ListUploads")
    assert (strict.files(), strict.plain.uploads()) == ({}, [])


def test_a_store_that_cannot_copy_parts_is_told_from_one_that_can(strict):
    strict.layer.fault = lambda call: (501, "NotImplemented") if call.operation == "UploadPartCopy" else None
    (finding,) = (one for one in check_store(strict.plain.url(""), strict.options) if one.outcome != "ok")
    assert (finding.ability, finding.outcome) == ("copy parts of objects into an upload", "limited")


def test_a_store_that_ignores_conditions_is_found_out(strict):
    def ignore(call):
        call.headers = {name: value for name, value in call.headers.items() if not name.lower().startswith("if-")}
        call.headers["Authorization"] = "any"

    strict.layer.fault = lambda call: ignore(call) if call.operation == "Put" else None
    findings = [one for one in check_store(strict.plain.url(""), strict.options) if one.is_fatal]
    assert ["ignored the condition" in one.advice for one in findings] == [True, True]


def test_a_bucket_that_cannot_be_written_or_emptied(any_strict):
    url = any_strict.plain.url("out")
    any_strict.layer.fault = lambda call: (403, "AccessDenied") if call.operation == "Put" else None
    assert [one.outcome for one in check_store(url, any_strict.options)] == ["MISSING", "ok", "untried"]
    any_strict.layer.fault = lambda call: (403, "AccessDenied") if call.operation.startswith("Delete") else None
    assert f"Remove {url}/.ligate/check-" in check_store(url, any_strict.options)[-1].advice


def test_a_missing_bucket_or_a_local_folder_is_an_error(moto_store, tmp_path):
    with pytest.raises(FileNotFoundError, match="the bucket none does not exist"):
        check_store("s3://none/x", moto_store.options)
    with pytest.raises(InputError, match="s3:// or gs://"):
        check_store(tmp_path)
