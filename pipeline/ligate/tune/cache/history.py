"""The history, in SQLite: a tree of versions for each pipeline file, and checked values that are worth remembering."""

import contextlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ligate.tune.cache.store import decode_record, encode_record
from ligate.tune.data.datasets import key_of
from ligate.tune.errors import unknown
from ligate_fs.errors import InputError, LigateError

HISTORY_VERSION = 2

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

    def run_on(self, sample: int | None, seed: int) -> Run | None:
        return next((run for run in self.runs if run.sample == sample and (run.seed == seed or sample is None)), None)


class History:
    """Safe to use from several threads and processes."""

    def __init__(self, file: str, pipeline: str) -> None:
        self._file, self.pipeline = file, pipeline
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

    def recall(self, name: str, signature: str = "") -> Any:
        """What was remembered under this name and signature, or None."""
        query = "SELECT CAST(value AS BLOB) FROM memory WHERE name = ? AND signature = ?"
        rows = self._query(query, name, signature)
        return decode_record(rows[0][0].decode(errors="replace")) if rows else None

    def remember(self, name: str, value: object, signature: str = "") -> None:
        self._query("REPLACE INTO memory VALUES (?, ?, ?)", name, signature, encode_record(value))

    def salts(self) -> dict[str, str]:
        """For each stage that has been forced, a random text that goes into its cache key."""
        return self.recall(f"salts {self.pipeline}") or {}

    def add_salts(self, salts: Mapping[str, str]) -> None:
        with self._transaction():
            self.remember(f"salts {self.pipeline}", self.salts() | dict(salts))

    def head(self) -> Version | None:
        """The version that was run last."""
        rows = self._query("SELECT number FROM runs WHERE pipeline = ? ORDER BY used DESC LIMIT 1", self.pipeline)
        return self._load("AND number = ?", rows[0][0])[0] if rows else None

    def latest_pinned(self, but: int) -> Version | None:
        query = "SELECT max(number) FROM versions WHERE pipeline = ? AND pinned AND number != ?"
        return (number := self._query(query, self.pipeline, but)[0][0]) and self.version(number)

    def add(self, run: Run, text: str, provenance: dict[str, Any], parent: int | None) -> int:
        """Enter a run under its configuration's version, which is new unless it has been run before."""
        stages = [(stage["name"], stage["key"]) for stage in provenance["stages"]]
        key = key_of(provenance["digest"], stages, provenance["values"])
        with self._transaction():
            # An equal key with another text means that only comments or the display have changed.
            self._query(
                "INSERT INTO versions (pipeline, number, key, parent, created, text, provenance) "
                "SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3, ?4, ?5, ?6 FROM versions WHERE pipeline = ?1 "
                "ON CONFLICT (pipeline, key) DO UPDATE SET text = excluded.text",
                *(self.pipeline, key, parent, run.used, text, json.dumps(provenance)),
            )
            query = "SELECT number FROM versions WHERE pipeline = ? AND key = ?"
            number: int = self._query(query, self.pipeline, key)[0][0]
            self._query(
                "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (pipeline, number, sample, seed) "
                "DO UPDATE SET result = excluded.result, used = excluded.used",
                *(self.pipeline, number, run.sample or 0, run.seed, run.result, run.headline, run.used),
            )
        return number

    def set_headline(self, result: str, headline: str) -> None:
        self._query("UPDATE runs SET headline = ?1 WHERE result = ?2 AND headline != ?1", headline, result)

    def update(self, number: int, column: str, value: object) -> None:
        self._query(f"UPDATE versions SET {column} = ? WHERE pipeline = ? AND number = ?", value, self.pipeline, number)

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
        where, arguments = f"WHERE pipeline = ? {condition}", (self.pipeline, *arguments)
        columns = "number, parent, created, text, provenance, name, note, pinned"
        rows = self._query(f"SELECT {columns} FROM versions {where} ORDER BY number", *arguments)
        runs: dict[int, list[Run]] = {}
        query = f"SELECT number, sample, seed, result, headline, used FROM runs {where} ORDER BY used DESC"
        for number, sample, *rest in self._query(query, *arguments):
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
            advice = ""
            if type(error) is sqlite3.DatabaseError:  # It is damaged. Names and notes may yet be saved from it.
                aside = f"{self._file}.damaged-{int(time.time())}"
                for ending in ("", "-wal", "-shm"):
                    with contextlib.suppress(FileNotFoundError):
                        os.rename(self._file + ending, aside + ending)
                advice = f". It has been moved to {aside}. Run the command again: the stored outputs are kept"
            raise LigateError(f"{self._file}: {error}{advice}") from None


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
        files = [word for word, digest in stage["files"].items() if old["files"].get(word, digest) != digest]
        files += sorted({word for word, _ in old.get("indirect", {}).items() ^ stage.get("indirect", {}).items()})
        own += [f"{word} changed" for word in files]
        own += ["the tool's version changed"] * (old["version"] != stage["version"])
        if not own and old["key"] != stage["key"]:
            own = ["was forced, or its set-up changed"]
        found += [(name, text) for text in own]
    return found


def describe(before: Mapping[str, Any] | None, after: Mapping[str, Any]) -> list[str]:
    if before is None:
        return ["first run"]
    found = ((stage * (text != "ligate changed"), text) for stage, text in changes(before, after))
    return list(dict.fromkeys(f"{stage}: {text}" if stage else text for stage, text in found))


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if isinstance(value, bool) else str(value) or '""'
