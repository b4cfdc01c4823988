"""Hadoop's FileSystem specification, unchanged on moto, MinIO and fake-gcs-server."""

import errno
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.connector import on_s3
from ligate_fs import traffic
from ligate_fs.errors import FileChangedError, InputError

MIB = 1 << 20


@pytest.fixture
def write(hadoop, root):
    def write(name, data=b"data"):
        with hadoop.create(f"{root}/{name}") as stream:
            stream.write(data)
        return f"{root}/{name}"

    return write


def names(statuses):
    return [status.path.removeprefix("gs://").partition("/")[2] for status in statuses]


def test_status_and_listing_agree(store, hadoop, root, write):
    file = write("d/f")
    write("d/.hidden", b"")
    write("d/sub/deep/g")
    listed = hadoop.list_status(store.url("/d/./"))
    assert names(listed) == ["d/.hidden", "d/f", "d/sub"]
    assert listed == [hadoop.get_file_status(status.path) for status in listed]
    assert [(status.length, status.is_directory) for status in listed] == [(0, False), (4, False), (0, True)]
    assert hadoop.list_status(file) == list(hadoop.list_files(file, recursive=True)) == [listed[1]]
    assert names(hadoop.list_files(root, recursive=True)) == ["d/.hidden", "d/f", "d/sub/deep/g"]
    assert names(hadoop.list_files(f"{root}/d")) == ["d/.hidden", "d/f"]
    assert hadoop.get_content_summary(f"{root}/d") == (8, 3, 3)
    assert hadoop.get_content_summary(file) == (4, 1, 0)
    assert (hadoop.is_file(file), hadoop.is_directory(file), hadoop.is_directory(root)) == (True, False, True)


def test_a_missing_path_is_refused_at_once(hadoop, root, write):
    write("absent-not")
    missing = f"{root}/absent"
    for call in (hadoop.get_file_status, hadoop.list_status, hadoop.open, hadoop.append, hadoop.get_content_summary):
        with pytest.raises(FileNotFoundError, match="absent"):
            call(missing)
    with pytest.raises(FileNotFoundError):
        hadoop.list_files(missing, recursive=True)
    with pytest.raises(FileNotFoundError):
        hadoop.rename(missing, f"{root}/other")
    assert (hadoop.exists(missing), hadoop.delete(missing), hadoop.exists(f"{root}-absent/x")) == (False, False, False)


def test_a_directory_is_found_among_many_similar_names(fs, hadoop, root):
    fs.pipe({f"{root}/d-{number}": b"" for number in range(45)} | {f"{root}/d/f": b"x"})
    assert hadoop.is_directory(f"{root}/d")
    fs.rm(f"{root}/d/f")
    assert not hadoop.exists(f"{root}/d")
    fs.merge(f"{root}/d", [f"{root}/d-1"], strategy="manifest")
    assert hadoop.is_file(f"{root}/d")


def test_directories_last(hadoop, root, write):
    assert hadoop.mkdirs(f"{root}/a/b") and hadoop.mkdirs(f"{root}/a/b")
    assert hadoop.list_status(f"{root}/a/b") == []
    assert hadoop.delete(f"{root}/a/b")
    hadoop.delete(write("deleted/f"))
    hadoop.rename(write("moved/f"), f"{root}/f")
    assert names(hadoop.list_status(root)) == ["a", "deleted", "f", "moved"]


def test_nothing_is_made_over_or_under_the_wrong_kind(hadoop, root, write):
    file = write("f")
    hadoop.mkdirs(f"{root}/d")
    for call, path, error in [
        (hadoop.mkdirs, file, FileExistsError),
        (hadoop.mkdirs, f"{file}/a/b", NotADirectoryError),
        (hadoop.create, f"{file}/a/b/c/d/e/f/g", NotADirectoryError),
        (hadoop.create, f"{root}/d", IsADirectoryError),
        (hadoop.create, root, IsADirectoryError),
        (hadoop.open, f"{root}/d", IsADirectoryError),
        (hadoop.append, f"{root}/d", IsADirectoryError),
        (hadoop.create_non_recursive, f"{root}/absent/f", FileNotFoundError),
        (lambda path: hadoop.create(path, overwrite=False), file, FileExistsError),
    ]:
        with pytest.raises(error):
            call(path)


@pytest.mark.parametrize("size", [1, 9 * MIB])
@on_s3
def test_only_one_of_two_exclusive_creates_wins(store, hadoop, root, size):
    first, second = (hadoop.create(f"{root}/f", overwrite=False) for _ in range(2))
    first.write(b"1" * size)
    second.write(b"2" * size)
    first.close()
    with pytest.raises(FileExistsError):
        second.close()
    assert (store.keys(), store.uploads(), store.get("f")) == (["f"], [], b"1" * size)


def test_a_failed_write_leaves_the_old_file(store, hadoop, write):
    file = write("f", b"old")
    with pytest.raises(ZeroDivisionError), hadoop.create(file) as stream:
        stream.write(bytes(9 * MIB))
        raise ZeroDivisionError
    assert (store.keys(), store.uploads(), store.get("f")) == (["f"], [], b"old")


def test_seeks_and_positioned_reads(hadoop, write):
    data = random.Random(1).randbytes(2 * MIB)
    with hadoop.open(write("f", data)) as stream:
        assert (stream.read(3), stream.pread(MIB, 5), stream.tell()) == (data[:3], data[MIB : MIB + 5], 3)
        assert b"".join(iter(lambda: stream.read(70_001), b"")) == data[3:]
        stream.seek(10)
        assert stream.read(2) == data[10:12]
        assert stream.pread(len(data) - 1, 9) == data[-1:]
        ranges = [(MIB, 10), (99_000, 4), (99_002, 100), (len(data), 0)]
        before = traffic()
        assert stream.read_vectored(ranges) == [data[start : start + length] for start, length in ranges]
        assert (traffic() - before).requests.total() == 2
        with ThreadPoolExecutor(4) as pool:
            assert b"".join(pool.map(lambda start: stream.read_fully(start, 9), range(0, 72, 9))) == data[:72]
        for beyond in (
            lambda: stream.seek(-1),
            lambda: stream.seek(len(data) + 1),
            lambda: stream.read_fully(1, len(data)),
        ):
            with pytest.raises(EOFError):
                beyond()
    with pytest.raises(OSError, match="closed"):
        stream.read(1)


@pytest.mark.parametrize("size", [0, 10, 6 * MIB])
def test_append_and_truncate(store, hadoop, write, size):
    data = random.Random(2).randbytes(size)
    file = write("f", data)
    with hadoop.append(file) as stream:
        assert stream.tell() == size
        stream.write(b"more")
    assert hadoop.truncate(file, size + 2)
    assert (store.get("f"), store.keys()) == (data + b"mo", ["f"])
    with pytest.raises(InputError):
        hadoop.truncate(file, size + 3)


@on_s3
def test_an_append_never_loses_another_clients_write(store, hadoop, write):
    stream = hadoop.append(write("f"))
    stream.write(b"mine")
    store.put("f", b"theirs")
    with pytest.raises(FileChangedError):
        stream.close()
    assert store.get("f") == b"theirs"


def test_delete(hadoop, root, write):
    write("d/sub/f")
    write("d2")
    with pytest.raises(OSError) as caught:
        hadoop.delete(f"{root}/d")
    assert caught.value.errno == errno.ENOTEMPTY
    assert not hadoop.delete(root, True)
    assert hadoop.delete(f"{root}/d", True)
    assert names(hadoop.list_status(root)) == ["d2"]


def test_rename(store, hadoop, root, write):
    file, other = write("f", b"F"), write("other")
    write("tree/a/b", b"B")
    hadoop.mkdirs(f"{root}/tree/empty")
    hadoop.mkdirs(f"{root}/into")
    assert hadoop.rename(file, file)
    for source, destination, number in [
        (file, other, errno.EEXIST),
        (f"{root}/tree", other, errno.EEXIST),
        (file, f"{other}/x", errno.ENOTDIR),
        (f"{root}/tree", f"{root}/tree/a/inside", errno.EINVAL),
        (root, f"{root}/x", errno.EINVAL),
    ]:
        with pytest.raises(OSError) as caught:
            hadoop.rename(source, destination)
        assert caught.value.errno == number
    hadoop.rename(file, f"{root}/into")
    hadoop.rename(f"{root}/tree", f"{root}/tree2")
    hadoop.rename(f"{root}/tree2", f"{root}/into")
    assert store.keys() == ["into/", "into/f", "into/tree2/a/b", "into/tree2/empty/", "other"]
    assert (store.get("into/f"), store.get("into/tree2/a/b")) == (b"F", b"B")


@pytest.mark.parametrize("strategy", ["copy", "manifest"])
def test_concat(hadoop, root, write, strategy):
    target, first, second, far = write("d/t", b"T"), write("d/1", b"one"), write("d/2", b""), write("far")
    for sources in ([], [first, first], [target], [far]):
        with pytest.raises(InputError):
            hadoop.concat(target, sources, strategy)
    for path, sources in [(f"{root}/d/absent", [first]), (target, [first, f"{root}/d/absent"])]:
        with pytest.raises(FileNotFoundError, match="absent"):
            hadoop.concat(path, sources, strategy)
    for _ in range(2):
        hadoop.concat(target, [write("d/1", b"one"), write("d/2", b"")], strategy)
    assert (hadoop.open(target).read(), names(hadoop.list_status(f"{root}/d"))) == (b"Toneone", ["d/t"])
    assert not hadoop.exists(second)


def test_glob(hadoop, root, write):
    for name in ("a/x1", "a/x2", "b/x1", "b/c/x1", "b/st*r"):
        write(name)
    for pattern, expected in {
        "*/x1": ["a/x1", "b/x1"],
        "{a,b/c}/x[^2]": ["a/x1", "b/c/x1"],
        "?/x[0-9]": ["a/x1", "a/x2", "b/x1"],
        r"b/st\*r": ["b/st*r"],
        "z*": [],
    }.items():
        assert names(hadoop.glob_status(f"{root}/{pattern}")) == expected
    assert hadoop.glob_status(f"{root}/z") is None
    with pytest.raises(InputError, match="unfinished"):
        hadoop.glob_status(f"{root}/{{a")


def test_awkward_names(store, hadoop, root, write):
    awkward = sorted(["a b+c", "100%25", "q?x=1&y#z", "<&>'\"", "ünï-字", "tab\there", "a=b;c,d@e:f"])
    for name in awkward:
        write(f"{name}/{name}", name.encode())
        hadoop.rename(f"{root}/{name}", f"{root}/moved/{name}")
    assert [hadoop.open(status.path).read().decode() for status in hadoop.list_files(root, recursive=True)] == awkward
    hadoop.delete(f"{root}/moved", True)
    assert store.keys() == []


def test_a_deep_tree_costs_few_requests(hadoop, root, write):
    write("top/" + "d/" * 100 + "f")
    before = traffic()
    hadoop.rename(f"{root}/top", f"{root}/new")
    assert hadoop.get_content_summary(f"{root}/new") == (4, 1, 101)
    assert (traffic() - before).requests.total() <= 15
