"""The history, in SQLite: a tree of configurations per pipeline file, and the summary of every finished run."""

import contextlib
import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ligate.tune.data.datasets import key_of
from ligate.tune.errors import unknown
from ligate.tune.run.results import Result
from ligate_fs.errors import InputError, LigateError

HISTORY_VERSION = 1

_SCHEMA = """
CREATE TABLE IF NOT EXISTS versions (
    pipeline TEXT, number INTEGER, key TEXT, parent INTEGER, created REAL, text TEXT, provenance TEXT,
    name TEXT DEFAULT '', note TEXT DEFAULT '', pinned INTEGER DEFAULT 0,
    PRIMARY KEY (pipeline, number), UNIQUE (pipeline, key));
CREATE TABLE IF NOT EXISTS runs (
    pipeline TEXT, number INTEGER, sample INTEGER, seed INTEGER, result TEXT, headline TEXT, used REAL,
    PRIMARY KEY (pipeline, number, sample, seed));
CREATE INDEX IF NOT EXISTS runs_by_time ON runs (pipeline, used);
CREATE INDEX IF NOT EXISTS runs_by_result ON runs (result);
CREATE TABLE IF NOT EXISTS memory (name TEXT PRIMARY KEY, signature TEXT, value TEXT);
"""


@dataclass(frozen=True)
class Run:
    sample: int | None
    seed: int
    result: str
    headline: str
    used: float


@dataclass(frozen=True)
class Version:
    number: int
    parent: int | None
    created: float
    text: str  # the pipeline file as it was
    provenance: dict[str, Any]
    name: str
    note: str
    pinned: bool
    runs: list[Run]  # the latest first


class History:
    """Safe to use from several threads and processes."""

    def __init__(self, file: str, pipeline: str) -> None:
        self._file, self._pipeline = file, pipeline
        self._lock = threading.RLock()
        with self._locked():
            self._database = sqlite3.connect(file, timeout=60, isolation_level=None, check_same_thread=False)
            self._database.execute("PRAGMA synchronous = NORMAL")
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > HISTORY_VERSION:
                raise InputError(f"{file} was made by a newer ligate (history version {version}): upgrade")
            if version < HISTORY_VERSION:
                self._create()

    def close(self) -> None:
        with self._locked():
            self._database.close()

    def recall(self, name: str, signature: str = "") -> str | None:
        rows = self._query("SELECT value FROM memory WHERE name = ? AND signature = ?", name, signature)
        return rows[0][0] if rows else None

    def remember(self, name: str, signature: str, value: str) -> None:
        self._query("REPLACE INTO memory VALUES (?, ?, ?)", name, signature, value)

    def salts(self) -> dict[str, str]:
        salts: dict[str, str] = json.loads(self.recall(f"salts {self._pipeline}") or "{}")
        return salts

    def add_salts(self, salts: Mapping[str, str]) -> None:
        with self._transaction():
            self.remember(f"salts {self._pipeline}", "", json.dumps(self.salts() | dict(salts)))

    def summary(self, key: str) -> dict[str, Any] | None:
        stored = self.recall(f"result {key}")
        return json.loads(stored) if stored else None

    def keep_summary(self, result: Result) -> None:
        self.remember(f"result {result.key}", "", json.dumps(result.to_json()))

    def head(self) -> Version | None:
        """The version that was run last."""
        rows = self._query("SELECT number FROM runs WHERE pipeline = ? ORDER BY used DESC LIMIT 1", self._pipeline)
        return self._load("AND number = ?", rows[0][0])[0] if rows else None

    def add(self, result: Result, provenance: dict[str, Any], parent: int | None) -> int:
        """Enter a run under its configuration's version, which is new unless it has been run before."""
        stages = [(stage["name"], stage["key"]) for stage in provenance["stages"]]
        key, text = key_of(provenance["digest"], stages, provenance["values"]), result.pipeline.text
        with self._transaction():
            rows = self._query("SELECT number, text FROM versions WHERE pipeline = ? AND key = ?", self._pipeline, key)
            if not rows:
                latest = self._query("SELECT max(number) FROM versions WHERE pipeline = ?", self._pipeline)[0][0]
                rows = [((latest or 0) + 1, text)]
                self._query(
                    "INSERT INTO versions (pipeline, number, key, parent, created, text, provenance) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?)",
                    *(self._pipeline, rows[0][0], key, parent, time.time(), text, json.dumps(provenance)),
                )
            number: int = rows[0][0]
            if rows[0][1] != text:  # only comments or the display have changed
                self.update(number, text=text)
            self._query(
                "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (pipeline, number, sample, seed) "
                "DO UPDATE SET result = excluded.result, used = excluded.used",
                *(self._pipeline, number, result.sample or 0, result.seed, result.key, result.headline, time.time()),
            )
        return number

    def set_headline(self, result: str, headline: str) -> None:
        self._query("UPDATE runs SET headline = ? WHERE result = ? AND headline != ?", headline, result, headline)

    def update(self, number: int, **columns: object) -> None:
        changes = ", ".join(f"{column} = ?" for column in columns)
        self._query(
            f"UPDATE versions SET {changes} WHERE pipeline = ? AND number = ?",
            *columns.values(),
            self._pipeline,
            number,
        )

    def versions(self) -> list[Version]:
        return self._load("")

    def version(self, reference: str | int) -> Version:
        """By number, as `3` or `v3`, or by name."""
        digits = str(reference).lower().removeprefix("v")
        is_number = digits.isascii() and digits.isdigit() and len(digits) < 18
        found = self._load("AND number = ?", int(digits)) if is_number else []
        if found := found or [each for each in self.versions() if each.name and each.name == reference]:
            return found[0]
        names = (name for each in self.versions() for name in (f"v{each.number}", each.name) if name)
        raise unknown("version", str(reference), names)

    def _load(self, condition: str, *arguments: object) -> list[Version]:
        where = f"WHERE pipeline = ? {condition}"
        runs: dict[int, list[Run]] = {}
        with self._lock:
            query = f"SELECT number, sample, seed, result, headline, used FROM runs {where} ORDER BY used DESC"
            rows = self._query(
                "SELECT number, parent, created, text, provenance, name, note, pinned "
                f"FROM versions {where} ORDER BY number",
                self._pipeline,
                *arguments,
            )
            for number, sample, *rest in self._query(query, self._pipeline, *arguments):
                runs.setdefault(number, []).append(Run(sample or None, *rest))
        return [
            Version(number, parent, created, text, json.loads(provenance), name, note, bool(pinned), runs[number])
            for number, parent, created, text, provenance, name, note, pinned in rows
        ]

    def _create(self) -> None:
        # SQLite does not wait for the lock that a change of journal needs, so two first runs may collide.
        for _ in range(100):
            with contextlib.suppress(sqlite3.OperationalError):
                self._database.execute("PRAGMA journal_mode = WAL")
                break
            time.sleep(0.02)
        self._database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} PRAGMA user_version = {HISTORY_VERSION}; COMMIT;")

    def _query(self, statement: str, *arguments: object) -> list[Any]:
        with self._locked():
            return self._database.execute(statement, arguments).fetchall()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._locked(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise LigateError(f"{self._file}: {error}") from None


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What differs between two provenances, as (stage, description). The stage is "" for the input."""
    found = [] if before["digest"] == after["digest"] else [("", "the input changed")]
    earlier = {stage["name"]: stage for stage in before["stages"]}
    names = [stage["name"] for stage in after["stages"]]
    found += [(name, "removed") for name in earlier if name not in names]
    if [name for name in earlier if name in names] != [name for name in names if name in earlier]:
        found.append(("", "the stages' order changed"))
    for stage in after["stages"]:
        name, old = stage["name"], earlier.get(stage["name"])
        if old is None:
            found.append((name, "added"))
            continue
        own = [
            f"{key.partition('.')[2]} {_shown(before['values'][key])} → {_shown(value)}"
            for key, value in after["values"].items()
            if key.partition(".")[0] == name and before["values"].get(key, value) != value
        ]
        own += ["the command changed"] * (old["run"] != stage["run"])
        own += [
            f"{word} changed" for word, digest in stage["files"].items() if old["files"].get(word, digest) != digest
        ]
        own += ["the tool's version changed"] * (old["version"] != stage["version"])
        if not own and old["key"] != stage["key"]:
            own = ["forced, or its set-up changed"]
        found += [(name, text) for text in own]
    return found


def _shown(value: object) -> str:
    return (
        f"{value:.12g}"
        if isinstance(value, float)
        else str(value).lower()
        if isinstance(value, bool)
        else str(value) or '""'
    )


def describe(version: Version, parent: Version | None) -> str:
    """A version's name in the tree: what it changed."""
    if parent is None:
        return "first run"
    return ", ".join(f"{stage} {text}".strip() for stage, text in changes(parent.provenance, version.provenance))
