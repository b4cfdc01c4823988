"""The fsspec API, and the libraries that reach it by its entry point."""

import asyncio
import contextlib
import gc
import itertools
import multiprocessing
import pickle
import random
import signal
import subprocess
import sys
import threading
import urllib.request

import fsspec
import pytest

from ligate_fs import LigateFileSystem, traffic
from ligate_fs.errors import FileChangedError, InputError
from ligate_fs.fsspec_api.filesystem import LigateGcsFileSystem

MIB = 1 << 20


def test_reads_by_range_are_slices(fs, root):
    data = bytes(range(100))
    fs.pipe({f"{root}/plain": data, f"{root}/empty": b""})
    fs.merge(f"{root}/joined", [f"{root}/empty", f"{root}/plain"], strategy="manifest")
    for start, end in [(None, None), (5, 9), (5, 5), (9, 5), (-7, None), (3, -3), (99, 500), (100, None), (None, 0)]:
        assert fs.cat_file(f"{root}/plain", start, end) == fs.cat_file(f"{root}/joined", start, end) == data[start:end]
    assert fs.cat_file(f"{root}/empty") == b""


def test_large_files_go_up_and_down_in_parts(minio_store, tmp_path):
    fs, path = LigateFileSystem(**minio_store.options), minio_store.url("big")
    data = random.Random(1).randbytes(35 * MIB + 1)
    (tmp_path / "up").write_bytes(data)
    fs.put(tmp_path / "up", path)
    fs.get(path, str(tmp_path / "down"))
    assert (tmp_path / "down").read_bytes() == fs.cat_file(path) == minio_store.get("big") == data
    with fs.open(path) as file:
        assert b"".join(file) == data
    assert minio_store.keys() == ["big"]


def test_text_append_exclusive_and_transactions(store, fs, root):
    path = f"{root}/f"
    for mode in ("a", "a"):
        with fs.open(path, mode) as file:
            file.write("line\n")
    with pytest.raises(FileExistsError):
        fs.open(path, "xb")
    with fs.transaction:
        with fs.open(f"{root}/late", "wb") as file:
            file.write(b"late")
        assert store.keys() == ["f"]
    with pytest.raises(KeyError), fs.open(path, "wb") as file:
        file.write(b"half")
        raise KeyError
    assert (store.get("f"), store.get("late")) == (b"line\nline\n", b"late")


def test_another_clients_writes_show_and_an_open_file_stays_pinned(store, fs, root):
    assert fs.ls(root) == []
    store.put("f", bytes(MIB))
    assert (fs.ls(root), fs.size(f"{root}/f")) == ([f"{root}/f"], MIB)
    with fs.open(f"{root}/f") as file:
        file.read(1)
        store.put("f", b"x" * MIB)
        with pytest.raises(FileChangedError):
            file.read()


def test_moving_never_removes_what_it_did_not_copy(store, fs, root):
    fs.pipe({f"{root}/d/a": b"a", f"{root}/d/b": b"b", f"{root}/keep": b"k"})
    fs.mv(f"{root}/d/*", f"{root}/d/")
    fs.mv(f"{root}/d/a", f"{root}/keep")
    fs.mv(f"{root}/d", f"{root}/e", recursive=True)
    fs.mv(f"{root}/e/*", f"{root}/f/")
    assert {key: store.get(key) for key in store.keys()} == {"f/b": b"b", "keep": b"a"}


def test_async_use_on_the_callers_loop(store, root):
    async def work():
        fs = LigateFileSystem(asynchronous=True, **store.options)
        async with await fs.open_async(f"{root}/a", "wb") as file:
            await file.write(b"one")
        await fs._pipe_file(f"{root}/b", b"two")
        await fs._concat(f"{root}/a", [f"{root}/b"])
        async with await fs.open_async(f"{root}/a") as file:
            return await file.read(), await fs._ls(root)

    assert asyncio.run(work()) == asyncio.run(work()) == (b"onetwo", [f"{root}/a"])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_instances_and_files_survive_pickle_and_fork(fs, root):
    fs.pipe(f"{root}/f", b"parent")
    file = fs.open(f"{root}/f")
    file.read(3)
    assert pickle.loads(pickle.dumps(file)).read() == b"ent"
    child = multiprocessing.get_context("fork").Process(target=lambda: fs.pipe(f"{root}/g", fs.cat(f"{root}/f")))
    child.start()
    child.join(60)
    assert pickle.loads(pickle.dumps(fs)).cat(f"{root}/g") == b"parent"
    assert "ligate-test" not in repr(fs) + repr(fs.settings)


def test_pandas_pyarrow_and_dask(moto_store, monkeypatch):
    import dask.dataframe
    import pandas
    import pyarrow.dataset

    options, url = moto_store.options, f"ligate://{moto_store.bucket}"
    frame = pandas.DataFrame({"x": range(6), "p": [0, 0, 1, 1, 2, 2]})
    frame.to_parquet(f"{url}/table", partition_cols=["p"], storage_options=options)
    frame.to_csv(f"{url}/t.csv.gz", index=False, storage_options=options)
    assert pandas.read_csv(f"{url}/t.csv.gz", storage_options=options).equals(frame)
    assert pandas.read_parquet(f"{url}/table", storage_options=options).x.tolist() == list(range(6))
    dataset = pyarrow.dataset.dataset(
        f"{moto_store.bucket}/table", filesystem=fsspec.filesystem("ligate", **options), partitioning="hive"
    )
    assert dataset.to_table(filter=pyarrow.dataset.field("p") == 1)["x"].to_pylist() == [2, 3]
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_store.endpoint_url)
    assert pyarrow.dataset.dataset(f"fsspec+{url}/table").count_rows() == 6
    dask.dataframe.from_pandas(frame, npartitions=2).to_parquet(f"{url}/dask", storage_options=options)
    assert dask.dataframe.read_parquet(f"{url}/dask", storage_options=options).x.sum().compute() == 15


def test_pandas_and_pyarrow_on_gcs(gcs_store, monkeypatch):
    import pandas
    import pyarrow.dataset

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_store.endpoint_url)
    fs, frame = LigateGcsFileSystem(), pandas.DataFrame({"x": range(4), "p": [0, 0, 1, 1]})
    frame.to_parquet(f"{gcs_store.bucket}/table", partition_cols=["p"], filesystem=fs)
    assert fs.ls(gcs_store.url("table")) == [f"{gcs_store.bucket}/table/p={p}" for p in "01"]
    assert pyarrow.dataset.dataset(f"{gcs_store.bucket}/table", filesystem=fs).count_rows() == 4


def test_register_takes_over_s3_urls(moto_store):
    moto_store.put("f", b"served")
    script = "import fsspec, ligate_fs, sys; ligate_fs.register('s3');"
    script += "f = fsspec.open(sys.argv[1]); print(type(f.fs).__module__, f.open().read())"
    done = subprocess.run(
        [sys.executable, "-c", script, moto_store.url("f")], env=moto_store.environ, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("ligate_fs.fsspec_api.filesystem b'served'\n", "")


def test_s3fs_options_reach_the_wire(strict, tmp_path, monkeypatch):
    encryption = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "my-key"}
    fs = LigateFileSystem(**strict.options, requester_pays=True, s3_additional_kwargs=encryption)
    fs.pipe(f"{strict.root}/small", b"x", ContentType="text/plain", Metadata={"who": "me"})
    fs.pipe(f"{strict.root}/large", bytes(500))
    fs.mv(f"{strict.root}/small", f"{strict.root}/moved")
    for call in strict.layer.calls:
        assert call.headers["x-amz-request-payer"] == "requester"
        creates = call.operation in ("Put", "Copy", "CreateUpload")
        assert call.headers.get("x-amz-server-side-encryption-aws-kms-key-id") == ("my-key" if creates else None)
    moved = strict.plain.client.head_object(Bucket=strict.root, Key="moved")
    assert (moved["ContentType"], moved["Metadata"]["who"]) == ("text/plain", "me")

    endpoint = strict.layer.endpoint_url
    LigateFileSystem(anon=True, endpoint_url=endpoint).ls(strict.root)
    assert "Authorization" not in strict.layer.calls[-1].headers
    (tmp_path / "config").write_text(
        "[profile lab]\naws_access_key_id=LAB\naws_secret_access_key=x\nregion=eu-west-2\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    LigateFileSystem(profile="lab", client_kwargs={"endpoint_url": endpoint}).ls(strict.root)
    assert "Credential=LAB/" in strict.layer.calls[-1].headers["Authorization"]
    assert "/eu-west-2/" in strict.layer.calls[-1].headers["Authorization"]
    with pytest.raises(InputError, match="endpoint_ulr"):
        LigateFileSystem(endpoint_ulr=endpoint)


def test_small_reads_and_writes_take_one_request_each(fs, root):
    before = traffic()
    fs.pipe_file(f"{root}/f", b"x")
    fs.cat_file(f"{root}/f")
    assert (traffic() - before).requests == {"PutObject": 1, "GetObject": 1}


def test_a_signed_url_needs_no_keys(minio_store):
    minio_store.put("a b", b"shared")
    url = LigateFileSystem(**minio_store.options).sign(minio_store.url("a b"))
    assert urllib.request.urlopen(url).read() == b"shared"


@pytest.mark.parametrize("compression", [None, "gzip", "bz2", "xz", "zip"])
@pytest.mark.parametrize(("mode", "data"), [("wb", b"new"), ("wt", "new")])
@pytest.mark.parametrize("by_url", [True, False])
def test_a_failed_block_publishes_nothing_however_the_file_is_wrapped(moto_store, by_url, mode, data, compression):
    def opened(mode):
        if by_url:
            return fsspec.open(f"ligate://{moto_store.bucket}/f", mode, compression, **moto_store.options)
        return LigateFileSystem(**moto_store.options).open(moto_store.url("f"), mode, compression=compression)

    with pytest.raises(KeyError), opened(mode) as file:
        file.write(data)
        raise KeyError
    del file
    gc.collect()
    assert moto_store.keys() == []
    with opened(mode) as file:
        file.write(data)
    with opened("rb") as written:
        assert written.read() == b"new"


def test_a_file_that_is_closed_on_purpose_is_published_during_an_error_too(moto_store):
    fs = LigateFileSystem(**moto_store.options)
    log = fs.open(moto_store.url("log"), "w")
    try:
        raise KeyError
    except KeyError:
        log.close()
        with fs.open(moto_store.url("note"), "w"):
            pass
    with pytest.raises(KeyError), contextlib.ExitStack() as stack:
        stack.callback(fs.write_text, moto_store.url("report"), "failed")
        raise KeyError
    with pytest.raises(SystemExit), fs.open(moto_store.url("done"), "w"):
        sys.exit(0)
    assert moto_store.keys() == ["done", "log", "note", "report"]


def test_a_rewritten_file_keeps_its_key_class_and_tags(moto_store):
    fs, root, plain = LigateFileSystem(**moto_store.options), moto_store.bucket, moto_store.client
    kept = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "mine", "StorageClass": "STANDARD_IA"}
    plain.put_object(Bucket=root, Key="d/f", Body=b"a", Tagging="a%20b=c%2Bd", **kept)
    with fs.open(f"{root}/d/f", "ab") as file:
        file.write(b"b")
    fs.mv(f"{root}/d/f", f"{root}/d/g")
    fs.mv(f"{root}/d", f"{root}/e", recursive=True)
    assert kept.items() <= plain.head_object(Bucket=root, Key="e/g").items()
    assert plain.get_object_tagging(Bucket=root, Key="e/g")["TagSet"] == [{"Key": "a b", "Value": "c+d"}]


def test_records_are_not_archived_with_the_file(strict):
    LigateFileSystem(**strict.options, s3_additional_kwargs={"StorageClass": "GLACIER"}).pipe(
        f"{strict.root}/f", bytes(500)
    )
    assert [call.operation for call in strict.layer.calls if "x-amz-storage-class" in call.headers] == ["CreateUpload"]


@pytest.mark.parametrize("mode", ["wb", "xb", "wt"])
def test_a_file_left_open_at_exit_is_reported_and_leaves_nothing(moto_store, mode):
    script = "import fsspec, sys; file = fsspec.filesystem('ligate').open(*sys.argv[1:]); data = 'x' * (9 << 20);"
    script += "file.write(data.encode() if 'b' in sys.argv[2] else data)"
    command = [sys.executable, "-c", script, moto_store.url("f"), mode]
    done = subprocess.run(command, env=moto_store.environ, capture_output=True, text=True, timeout=100)
    assert "/f was never closed" in done.stderr and "Traceback" not in done.stderr
    assert (moto_store.keys(), moto_store.uploads()) == ([], [])


def test_an_interrupted_put_stops_and_cleans_up(strict, tmp_path):
    (tmp_path / "f").write_bytes(bytes(3000))
    parts = itertools.count()

    def interrupt(call):
        if call.operation == "UploadPart" and next(parts) == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    strict.layer.fault = interrupt
    with pytest.raises(KeyboardInterrupt):
        strict.fs.put(tmp_path / "f", f"{strict.root}/f")
    signal.signal(signal.SIGUSR1, before)
    assert (strict.files(), strict.plain.uploads()) == ({}, [])


def test_a_name_that_is_not_text_is_refused(moto_store):
    with pytest.raises(InputError, match="UTF-8"):
        LigateFileSystem(**moto_store.options).pipe(moto_store.url("caf\udce9"), b"x")


def test_the_programs_own_close_publishes_while_a_block_fails(moto_store):
    @contextlib.contextmanager
    def logged():
        log = LigateFileSystem(**moto_store.options).open(moto_store.url("log"), "w")
        try:
            yield
        except KeyError:
            log.write("failed")
        finally:
            log.close()

    with logged():
        raise KeyError
    assert moto_store.get("log") == b"failed"


@pytest.mark.parametrize(
    ("sources", "destinations", "after"),
    [
        (["d"], ["e"], {"e/1": "d/1", "e/s/1": "d/s/1", "a1": "a1", "a[1]": "a[1]"}),
        (["a[1]"], ["x"], {"d/1": "d/1", "d/s/1": "d/s/1", "a1": "a1", "x": "a[1]"}),
        (["d"], "e/", None),
        (["d/1", "d/s/1"], "e/", None),
        (["a1", "d/1"], ["x"], None),
        (["a1", "d/1"], ["x", "x"], None),
        (["a1", "d/1"], ["d/1", "x"], None),
    ],
)
def test_a_move_of_lists_loses_nothing(moto_store, sources, destinations, after):
    store, before = moto_store, {key: key for key in ("d/1", "d/s/1", "a1", "a[1]")}
    for key in before:
        store.put(key, key)
    places = store.url(destinations) if isinstance(destinations, str) else [*map(store.url, destinations)]
    with contextlib.nullcontext() if after else pytest.raises(InputError):
        LigateFileSystem(**store.options).mv([*map(store.url, sources)], places, recursive=True)
    assert {key: store.get(key).decode() for key in store.keys()} == (after or before)
