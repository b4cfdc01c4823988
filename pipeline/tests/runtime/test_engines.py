import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from harness.spark import spark_session
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.engines.spark import SparkEngine
from ligate_fs.errors import InputError, LigateError


@pytest.fixture(scope="module", params=["inline", "processes", "spark"])
def engine(request):
    if request.param == "spark":
        with spark_session() as session:
            yield SparkEngine(session)
    else:
        with LocalEngine(1 if request.param == "inline" else 2) as local:
            yield local


def test_results_come_in_the_order_of_items(engine):
    assert list(engine.map(lambda n: time.sleep(0.2 * (n == 0)) or n * n, range(70))) == [n * n for n in range(70)]
    assert list(engine.map(abs, [])) == []


def test_shuffle_brings_each_chunk_to_its_partition(engine):
    def scatter(item):
        yield from ((value % 3, b"%d" % value) for value in range(item, 12, 4))

    gathered = engine.shuffle(scatter, range(4), lambda number, chunks: (number, sorted(map(int, chunks))), 4)
    assert list(gathered) == [(0, [0, 3, 6, 9]), (1, [1, 4, 7, 10]), (2, [2, 5, 8, 11]), (3, [])]


@pytest.mark.parametrize("error", [InputError("a.bam is cut short"), FileNotFoundError(2, "No such file", "s3://b/a")])
def test_a_users_error_arrives_as_it_was_raised(engine, error):
    def fail(_):
        raise error

    with pytest.raises(type(error)) as caught:
        list(engine.map(fail, [1, 2]))
    assert str(caught.value) == str(error)


def test_a_failed_task_ends_the_work_without_noise(capfd, tmp_path):
    def task(number):
        (tmp_path / str(number)).touch()
        time.sleep(0.5 * number)
        return 1 / number

    with LocalEngine(2) as engine, pytest.raises(ZeroDivisionError):
        list(engine.map(task, range(100)))
    assert len(list(tmp_path.iterdir())) < 10
    assert "Traceback" not in capfd.readouterr().err


def test_a_dead_worker_is_a_clear_error():
    with LocalEngine(2) as engine, pytest.raises(LigateError, match="worker process died"):
        list(engine.map(lambda _: os.kill(os.getpid(), signal.SIGKILL), [1]))


def test_workers_end_when_their_driver_is_killed():
    script = "import os, time\nfrom ligate.runtime.engines.local import LocalEngine\n"
    script += "print(*LocalEngine(2).map(lambda _: os.getpid(), [1]), flush=True); time.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as driver:
        worker = psutil.Process(int(driver.stdout.readline()))
        driver.kill()
    for _ in range(300):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    pytest.fail("the worker outlived its driver")


def test_a_worker_that_keeps_much_memory_is_not_restarted():
    def keep(megabytes):
        sys.kept = b"x" * (megabytes << 20)
        time.sleep(0.6)
        return os.getpid()

    with LocalEngine(2) as engine:
        assert len(set(engine.map(keep, [0, 0, *[400] * 8]))) == 2


def test_the_next_run_removes_what_a_killed_sort_left_and_spares_a_running_one(tmp_path, monkeypatch):
    script = "import time\nfrom ligate.runtime.engines.local import LocalEngine\n"
    script += "list(LocalEngine(1).shuffle(lambda _: [(0, b'reads')], [0], lambda *_: print() or time.sleep(60), 1))"
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE, env=environment) as sort:
        sort.stdout.readline()
        LocalEngine(1)
        spilled = [file.read_bytes() for file in tmp_path.glob("ligate-shuffle-*/0")]
        sort.kill()
    LocalEngine(1)
    assert (spilled, list(tmp_path.iterdir())) == ([b"reads"], [])
