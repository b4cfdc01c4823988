import os
import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import ligate_fs
from harness.spark import spark_session
from ligate.runtime import checkpoints
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.engines.spark import SparkEngine
from ligate.runtime.work import Work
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


def test_a_resumed_job_runs_only_what_is_left_and_keeps_its_worker_count(tmp_path):
    ran = []

    def task(number):
        if number == 2 and 2 not in ran:
            ran.append(2)
            raise KeyboardInterrupt
        ran.append(number)
        return np.arange(number)

    job = ligate_fs.Job.start(tmp_path / "out", "key")
    with pytest.raises(KeyboardInterrupt):
        list(Work(LocalEngine(1), job).map("stage", task, range(4)))
    job.release()

    job, larger = ligate_fs.Job.start(tmp_path / "out", "key"), LocalEngine(1)
    larger.workers = 8
    work = Work(larger, job)
    assert [result.tolist() for result in work.map("stage", task, range(4))] == [[], [0], [0, 1], [0, 1, 2]]
    assert (ran, work.stages[0].resumed_tasks, work.workers) == ([0, 1, 2, 2, 3], 2, 1)
    job.finish()
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_holds_data_only(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    job = ligate_fs.Job.start(tmp_path / "out")
    checkpoints.save(job, "call", MakesFolder())
    job.put("newer", b"ligate-checkpoint 2\n" + pickle.dumps(1))
    with pytest.raises(LigateError, match="mkdir is not plain data"):
        checkpoints.load(job, "call")
    with pytest.raises(LigateError, match="not a checkpoint of this version"):
        checkpoints.load(job, "newer")
    job.finish()
    assert list(tmp_path.iterdir()) == []
