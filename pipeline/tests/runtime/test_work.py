import dataclasses
import functools
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import ligate_fs
from ligate.runtime import checkpoints
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.fingerprints import fingerprint
from ligate.runtime.work import Work


def resumed(folder, workers=1):
    engine = LocalEngine(1)
    engine.workers = workers
    return Work(engine, ligate_fs.Job.start(folder / "out", "key"))


def stopped(folder, *stages):
    work = resumed(folder)
    results = [list(work.map("stage", task, items)) for task, items in stages]
    work.job.release()
    return results


def test_a_resumed_job_runs_only_what_is_left_and_keeps_its_worker_count(tmp_path):
    stopped(tmp_path, (np.arange, [0, 1]))
    work = resumed(tmp_path, workers=8)
    assert [result.tolist() for result in work.map("stage", np.arange, range(4))] == [[], [0], [0, 1], [0, 1, 2]]
    assert (work.stages[0].resumed_tasks, work.workers) == (2, 1)
    work.job.finish()
    assert list(tmp_path.iterdir()) == []


def test_a_result_is_found_by_its_task_and_item_and_not_by_its_turn(tmp_path):
    square, cube = (functools.partial(pow, exp=power) for power in (2, 3))
    stopped(tmp_path, (square, [2, 3]), (cube, [2, 3]))
    work = resumed(tmp_path)
    assert list(work.map("stage", cube, [3, 4])) == [27, 64]
    assert list(work.map("stage", functools.partial(pow, exp=4), [2, 3])) == [16, 81]
    assert [stage.resumed_tasks for stage in work.stages] == [1, 0]
    work.job.finish()


def test_damage_to_any_byte_of_a_saved_result_is_seen(tmp_path):
    job = ligate_fs.Job.start(tmp_path / "out")
    saved = checkpoints.dumps([1, 2.5, "three"])
    for at in range(len(saved)):
        job.put("result", saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :])
        assert checkpoints.load(job, "result") is None
    job.put("result", saved)
    assert checkpoints.load(job, "result") == ([1, 2.5, "three"],)
    job.finish()


def stage_file(job, number):
    return job.put(os.urandom(8).hex(), b"%d" % number)


def test_work_is_repeated_if_a_file_that_it_staged_has_changed_or_gone(tmp_path):
    work = resumed(tmp_path)
    kept, changed, gone = work.map("stage", functools.partial(stage_file, work.job), range(3))
    work.job.release()
    Path(changed.url).write_bytes(b"other")
    Path(gone.url).unlink()
    work = resumed(tmp_path)
    pieces = list(work.map("stage", functools.partial(stage_file, work.job), range(3)))
    assert [Path(piece.url).read_bytes() for piece in pieces] == [b"0", b"1", b"2"] and pieces[0] == kept
    work.job.finish()


def test_a_checkpoint_holds_data_only(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir is not plain data"):
        checkpoints.loads(checkpoints.dumps(MakesFolder()))
    assert list(tmp_path.iterdir()) == []


@dataclasses.dataclass
class Record:
    value: object


class Plain:
    def __init__(self, value):
        self.value = value

    @functools.cached_property
    def derived(self):
        return [self.value]


HOLDERS = [
    Record,
    Plain,
    lambda value: Plain(value).__init__,
    lambda value: lambda: value,
    lambda value: functools.partial(max, default=value),
    lambda value: {"key": {value}},
    lambda value: np.array([value]),
    lambda value: range(value),
]


@pytest.mark.parametrize("holding", HOLDERS)
def test_a_fingerprint_follows_whatever_an_object_holds(holding):
    assert fingerprint(holding(1)) == fingerprint(holding(1)) != fingerprint(holding(2))


def test_a_fingerprint_ignores_sharing_and_cached_values():
    shared, used = [1], Plain(1)
    assert used.derived
    assert fingerprint([shared, shared, used]) == fingerprint([[1], [1], Plain(1)])
