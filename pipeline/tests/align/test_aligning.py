import contextlib
import shlex
import sys

import numpy as np
import psutil
import pytest

import ligate
from harness.alignment import aligned, fastq_files, lines
from ligate.align import aligning, fastq_lanes, minibwa_aligner
from ligate.runtime.engines.local import LocalEngine
from ligate_fs.errors import InputError


@pytest.fixture(scope="module")
def expected(sample, pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return lines(aligned(fastq_files(folder, *pairs), sample.reference, folder))


@pytest.fixture
def reads(pairs, tmp_path, monkeypatch):
    """In four batches."""
    monkeypatch.setattr(fastq_lanes, "_TEXT_AT_ONCE", 20_000)
    monkeypatch.setattr(minibwa_aligner, "_SMALLEST_BATCH", 50_000)
    return fastq_files(tmp_path, *pairs)


def servers():
    """The index servers that this process has started, without the copies that they fork for each request."""

    def serves(process):
        return "index_server import main; main() serve" in " ".join(process.cmdline())

    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process] if serves(process) and not serves(process.parent()) else []
    return found


def test_workers_share_one_index_and_outlive_its_server(sample, pairs, reads, expected, tmp_path):
    for left_by_another_test in servers():
        left_by_another_test.kill()
    with LocalEngine(2) as engine:
        assert lines(aligned(reads, sample.reference, tmp_path, ligate.Settings(engine=engine))) == expected
        [server] = servers()
        server.kill()
        assert lines(aligned(reads, sample.reference, tmp_path, ligate.Settings(engine=engine))) == expected
        [server] = servers()
        with pytest.raises(InputError, match="out of step: record 501"):
            faulty = fastq_files(tmp_path, pairs[0], pairs[1][:500] + pairs[1][501:])
            aligned(faulty, sample.reference, tmp_path, ligate.Settings(engine=engine))
    psutil.wait_procs([server], 5)
    assert not server.is_running() or server.status() == psutil.STATUS_ZOMBIE


def test_a_stopped_run_aligns_no_batch_twice(sample, reads, expected, tmp_path, monkeypatch):
    align, sizes = minibwa_aligner.Minibwa.align, []

    def stopping_once(self, lane, batch):
        sizes.append(len(batch.flag))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return align(self, lane, batch)

    monkeypatch.setattr(minibwa_aligner.Minibwa, "align", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        aligned(reads, sample.reference, tmp_path)
    assert lines(aligned(reads, sample.reference, tmp_path)) == expected
    assert len(sizes) == 5 and sum(sizes) - sizes[2] == sample.read_count


def test_a_batch_that_never_comes_is_read_from_the_input(sample, reads, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(aligning._Stage, "_read", lambda self, lane: None)
    monkeypatch.setattr(aligning, "_PATIENCE_SECONDS", 0.02)
    engine = LocalEngine(1)
    engine.workers = 2  # It still runs its tasks in this process.
    assert lines(aligned(reads, sample.reference, tmp_path, ligate.Settings(engine=engine))) == expected
    for server in servers():
        server.kill()


def test_the_insert_size_comes_from_the_reads():
    sizes = np.append(np.random.default_rng(1).normal(1500, 100, 2000).astype(int), [9000] * 50)
    assert minibwa_aligner._insert_size(sizes) == pytest.approx((1500, 100, 1030, 1970), abs=25)


def printing(text):
    return shlex.join([sys.executable, "-S", "-c", f"import sys; print({text})"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-aligner -", "no-such-aligner cannot be run"),
        (printing("sys.exit('no index')"), "failed with status 1: no index"),
        (printing("'hello'"), "must write SAM"),
        (printing(r"'@SQ\tSN:chr1\tLN:5'"), "of another reference"),
        (printing(r"'@SQ\tSN:chr1\tLN:10000'"), "one primary record for each read.* wrote 0 for SIM"),
        (printing(r"input()[1:] + '\t4\t*\t0\t0\t*\t*\t0\t0\tA\tI'"), "matches no read.* -p"),
    ],
    ids=range(6),
)
def test_an_aligner_that_fails_or_loses_reads_is_refused(command, message, sample, reads, tmp_path):
    with pytest.raises(InputError, match=message):
        aligned(reads, sample.reference, tmp_path, command=command)
