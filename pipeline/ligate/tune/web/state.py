"""The one state that every open page shows, and the background jobs that change it."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from ligate.tune.errors import NotStored, SettingError, Stopped, ToolError
from ligate_fs.errors import InputError, LigateError, redact

T = TypeVar("T")
Json = dict[str, Any]

logger = logging.getLogger(__name__)


class State:
    """JSON values by name. A value is replaced, never changed in place, and pages fetch those that are new to them."""

    def __init__(self, values: Json) -> None:
        self.lock = threading.Condition()
        self._revision = time.time_ns() // 1000  # so that all of a restarted server's values are new to a page
        self._values = {name: (self._revision, value) for name, value in values.items()}
        self.jobs: dict[str, Job] = {}

    def __getitem__(self, name: str) -> Any:
        return self._values[name][1]

    def update(self, **values: Any) -> None:
        with self.lock:
            self._revision += 1
            self._values |= {name: (self._revision, value) for name, value in values.items()}
            self.lock.notify_all()

    def since(self, revision: int, seconds: float = 0) -> Json:
        """What has changed after a revision. It waits this long for a change."""
        with self.lock:
            self.lock.wait_for(lambda: self._revision != revision, seconds)
            changed = {name: value for name, (at, value) in self._values.items() if at > revision}
            return {"revision": self._revision, "changes": changed}

    def start(self, name: str, about: Json, work: Callable[["Job"], None], ended: Callable[[], None]) -> None:
        """The value `name` follows the job: its `phase` is running, then done, stopped or failed.

        An earlier job of that name is stopped, and nothing more of it is shown.
        """
        with self.lock:
            self.stop(name)
            self.jobs[name] = job = Job(self, name, work, ended)
            self.update(**{name: about | {"phase": "running", "error": None}})
            job.start()

    def stop(self, name: str) -> None:
        if name in self.jobs:
            self.jobs[name].cancel.set()

    def close(self) -> None:
        for name in list(self.jobs):
            self.stop(name)
        for job in threading.enumerate():
            if isinstance(job, Job):
                job.join()


class Job(threading.Thread):
    def __init__(self, state: State, name: str, work: Callable[["Job"], None], ended: Callable[[], None]) -> None:
        super().__init__(name=name)
        self._state, self._work, self._ended = state, work, ended
        self.cancel = threading.Event()

    def publish(self, news: Json, **others: Any) -> None:
        """Add `news` to this job's value, and set other values in the same revision."""
        with self._state.lock:
            if self._state.jobs[self.name] is self and self._state[self.name]["phase"] == "running":
                self._state.update(**{self.name: self._state[self.name] | news}, **others)

    def run(self) -> None:
        try:
            self._work(self)
            self.publish({"phase": "done"})
        except (Stopped, NotStored):
            self.publish({"phase": "stopped"})
        except Exception as error:
            self.publish({"phase": "failed", "error": failure(error)})
        self._ended()


def field(body: object, name: str, default: T) -> T:
    """A value that the page has sent. It must have the default's type."""
    if (value := body.get(name) if isinstance(body, dict) else None) is None:
        return default
    if not isinstance(value, type(default)):
        raise InputError(f"{name} must be of type {type(default).__name__}, not {value!r}")
    return value


def failure(error: Exception) -> Json:
    if isinstance(error, ToolError):
        stage, what, lines, command = error.args[:4]
        notes = getattr(error, "__notes__", [])
        return {"message": f"Stage {stage} {what}", "stage": stage, "lines": lines, "command": command, "notes": notes}
    if isinstance(error, SettingError):
        return {"message": str(error), "parameter": error.args[0], "reason": error.args[1]}
    if isinstance(error, OSError) and error.filename:
        return {"message": redact(f"{error.filename}: {error.strerror}")}
    if isinstance(error, LigateError | OSError):
        return {"message": redact(str(error))}
    logger.error("internal error", exc_info=error)
    return {"message": redact(f"internal error: {error!r}")}
