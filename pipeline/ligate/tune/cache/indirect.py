"""What a tool finds by itself: shared libraries, Python packages, and whatever its scripts and settings files name.

These are looked for once, and their digests are stored as a baseline. While they stay the same, they add nothing to
a cache key. A change adds itself to the key, and gets a baseline of its own.
"""

import contextlib
import glob
import logging
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from ligate.tune.cache.dependencies import Found, Search, pieces_read
from ligate.tune.cache.fingerprints import Fingerprints
from ligate.tune.cache.history import History
from ligate.tune.cache.store import Store
from ligate.tune.data.datasets import key_of

_TEXT = re.compile(r".*\.(py|sh|bash|pl|rb|awk|r|ya?ml|json|toml|ini|cfg|conf|config|properties|args)", re.IGNORECASE)
_LONGEST_TEXT = 1 << 20
_MAX_FILES = 2000
_VARIABLE = re.compile(r"""(?:\$\{?|\b(?:environ|getenv|ENVIRON|ENV)(?:\.get)?[\[({]["']?)([A-Z_][A-Z0-9_]+)""")
_PASSING_VARIABLES = frozenset({"PATH", "PWD", "OLDPWD", "SHLVL", "TMP", "TEMP", "TMPDIR"})

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Indirect:
    """A name here is a program, an absolute path, a `$VARIABLE`, or a glob that stands for its matches' names."""

    search: Search
    fingerprints: Fingerprints
    store: Store
    history: History

    def compare(self, direct: Found) -> tuple[dict[str, str], dict[str, str]]:
        """Today's digests, and those among them that differ from the first baseline."""
        variables = sorted(set(_VARIABLE.findall(" ".join(self.search.words))))
        key, differing = key_of(sorted(direct.digests.values()), variables, self.search.folder), dict[str, str]()
        while (baseline := self.store.record(f"steps/baseline-{key}")) is not None:
            today = self._digests(list(baseline))
            changed = {
                name: digest
                for name, digest in today.items()
                if digest != baseline[name] and not self.history.recall(f"written {name}")
            }
            if not changed:
                return today, differing
            key, differing = key_of(key, changed), differing | changed
        today = self._digests(self._scan(direct.named, variables))
        self.store.put_record(f"steps/baseline-{key}", today, replace=False)
        return today, differing

    def note_writes(self, before: dict[str, str]) -> None:
        """A data file that changed while the tool ran is its log or its output, and so is no dependency."""
        files = [name for name in before if name.startswith("/") and not _TEXT.fullmatch(name) and ".so" not in name]
        for name, digest in self._digests(files).items():
            is_written = digest != before[name] and os.path.isfile(name) and not os.access(name, os.X_OK)
            if is_written and not self.history.recall(f"written {name}"):
                logger.warning("%s changed during the run. If a stage reads it, list it under that stage's needs", name)
                self.history.remember(f"written {name}", True)

    def _digests(self, names: list[str]) -> dict[str, str]:
        digests = {}
        for name in names:
            with contextlib.suppress(OSError):
                if name.startswith("$"):
                    digests[name] = key_of(os.environ.get(name[1:]))
                elif "*" in name:
                    digests[name] = key_of(sorted(glob.glob(name)))
                elif not self.search.ignores(path := self._path(name)):
                    digests[name] = self.fingerprints.of(path)
        return digests

    def _path(self, name: str) -> str:
        return name if name.startswith("/") else self.search.program(name) or ""

    def _scan(self, named: set[str], variables: list[str]) -> list[str]:
        found = dict.fromkeys(f"${name}" for name in ("LD_LIBRARY_PATH", *variables))
        pending, direct = [path for path in named if "://" not in path], set(map(os.path.normpath, named))
        while pending and len(found) < _MAX_FILES:
            with contextlib.suppress(OSError):
                for name in self._loaded_by(pending.pop()):
                    if name not in found and name not in direct:
                        found[name] = None
                        pending += [] if name[0] == "$" or "*" in name or ".so" in name else [self._path(name)]
        return [name for name in found if name[1:] not in _PASSING_VARIABLES]

    def _loaded_by(self, path: str) -> Iterator[str]:
        with open(path, "rb") as file:
            head = file.peek(4)
            is_text = head.startswith(b"#!") or _TEXT.fullmatch(path)
            text = file.read(_LONGEST_TEXT).decode(errors="replace") if is_text else ""
        if head.startswith(b"\x7fELF") and os.access(path, os.X_OK):
            if os.path.basename(path).startswith("python"):
                yield from ("$PYTHONPATH", f"{os.path.dirname(os.path.dirname(path))}/lib/python*/*-packages/*-info")
            listed = subprocess.run(["ldd", path], stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
            yield from re.findall(r"=> (/.*) \(0x", listed)
        text = re.sub(r"(?m)^\s*#.*", "", text)
        yield from (f"${name}" for name in _VARIABLE.findall(text))
        for piece in sorted({piece for piece in pieces_read(text) if re.fullmatch(r"[\w./~+-]*\w[\w./+-]*", piece)}):
            if "/" not in piece and self.search.program(piece):
                yield piece
            for folder in (self.search.folder, os.path.dirname(path)):
                place = os.path.normpath(os.path.join(folder, os.path.expanduser(piece)))
                files = [place, *(sorted(glob.glob(f"{glob.escape(place)}.*")) if "/" in piece else ())]
                yield from (each for each in files if os.path.isfile(each) and os.path.getsize(each))
