"""What a command depends on: the programs, scripts, folders and databases that its words name, each by content."""

import functools
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ligate.tune.cache.fingerprints import Fingerprints, is_object, signature_of
from ligate.tune.data.datasets import key_of
from ligate_fs.errors import InputError

MAX_FOLDER_FILES = 100_000

_SYSTEM = re.compile(r"/*|/+(var/)?tmp/*|/+(dev(?!/shm/.)|proc|sys)(/.*)?")
_PATTERN = re.compile(r"/[^/]*/|//.*")  # to awk and sed, /home/ is not a folder
_NO_PREFIX = re.compile(r"[\d.]*|.*\.(py|sh|pl|rb|awk|jar|[Rr])")  # numbers and scripts have no index files
_SCRIPT = r"[\w./-]+\.(?:py|sh|bash|pl|pm|rb|awk|[Rr])"
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+([\w., \t]+?)(?:[ \t]+import\b|[ \t\r]*(?:[#;]|$))", re.MULTILINE)
_LONGEST_SCRIPT = 1 << 20
_SKIPPED_FOLDERS = frozenset({"__pycache__", ".git", ".ligate-tune"})
_SEPARATORS = re.compile(r"""[\s=,:;|<>(){}\[\]'"`&@]+""")
_WRITTEN = re.compile(
    r"""(?:>\s*|\btee\s+(?:-a\s+)?|\btouch\s+)(?:"[^"\s]*"|'[^'\s]*'|[^\s;|&)'"<]+)|\bopen\([^,()]*,\s*['"][awx]"""
)


class Found(NamedTuple):
    digests: dict[str, str]  # by the word, or the piece of one, that resolves to something
    named: set[str]  # the files that a word names in full
    nearby: set[str]  # those in a folder that it names, or that begin with it


@dataclass(frozen=True)
class Search:
    """Where to look for one command's dependencies. It travels to the workers, which look again after each run."""

    words: tuple[str, ...]
    needs: tuple[str, ...]
    folder: str
    program_path: str
    database_path: str  # BLAST looks for a database here too
    ignored: frozenset[str]  # absolute paths

    def find(self, fingerprints: Fingerprints) -> Found:
        finder = _Finder(self, fingerprints)
        for place, word in enumerate(self.words):
            finder.add(word, prefix=place > 0)
            if is_object(url := word.partition("=")[2]):
                finder.add(url, prefix=False)
            script = re.search(r"\s", word) is not None
            pieces = pieces_read(word) if script else _SEPARATORS.split(word)
            for before, piece in zip(["", *pieces], pieces):
                if piece != word and re.search(r"\w", piece):
                    finder.add(piece, prefix=not script or "/" in piece or before.startswith("-"))
                if re.fullmatch(r"-\w.*[./].*", piece):  # -fscript.awk
                    finder.add(piece[2:], prefix=False)
        for need in self.needs:
            matches = sorted(glob.glob(need, root_dir=self.folder, recursive=True)) if glob.has_magic(need) else []
            for name in matches or [need]:
                finder.add(word := os.path.expanduser(name).rstrip("/"), prefix=True)
                if word not in finder.found.digests:
                    raise InputError(f"{need} is needed, but there is no such program, file, folder or file prefix")
        return finder.found

    def program(self, word: str) -> str | None:
        """The file that would be executed for `word`."""
        for folder in [self.folder] if "/" in word else _program_folders(self.folder, self.program_path):
            path = word if word.startswith("/") else f"{folder}/{word}"
            if os.access(path, os.X_OK) and os.path.isfile(path):
                return path
        return None

    def ignores(self, path: str) -> bool:
        path = os.path.normpath(path)
        return path in self.ignored or (path != self.folder and _SYSTEM.fullmatch(path) is not None)


def pieces_read(script: str) -> list[str]:
    """The pieces of a script's text, less the files that it plainly writes."""
    return _SEPARATORS.split(_WRITTEN.sub(" ", script))


@functools.lru_cache(maxsize=16)
def _program_folders(folder: str, program_path: str) -> list[str]:
    return list(dict.fromkeys(os.path.join(folder, entry) for entry in program_path.split(os.pathsep)))


class _Finder:
    def __init__(self, search: Search, fingerprints: Fingerprints) -> None:
        self._search, self._fingerprints = search, fingerprints
        self._listings: dict[str, list[str]] = {}
        self._seen: set[tuple[str, bool]] = set()
        self.found = Found({}, set(), set())

    def add(self, word: str, *, prefix: bool) -> None:
        if (word, prefix) in self._seen or (word, True) in self._seen or len(word) > 4096 or "\0" in word:
            return
        self._seen.add((word, prefix))
        if (
            not word.strip("/")
            or _PATTERN.fullmatch(word)
            or self._search.ignores(os.path.join(self._search.folder, word))
        ):
            return
        digests = {}
        if is_object(word):
            digests = dict(self._digests({"": word}))
        elif "://" not in word:
            for place, root in enumerate([self._search.folder, *filter(None, self._search.database_path.split(":"))]):
                files = self._files(os.path.join(self._search.folder, root, word), prefix, "/" in word)
                digests |= {f"{place}{name}": digest for name, digest in self._digests(files)}
            if "0" in digests:
                self._add_modules(word, digests["0"])
            if not word.startswith("-") and (program := self._search.program(word)):
                digests |= self._digests({"program": program} if "/" not in word else {})
                for each in self._fingerprints.interpreter(program) if os.access(program, os.R_OK) else ():
                    self.add(each, prefix=False)
        if digests:
            # One file under the word's own name shows its own digest, which `b3sum -l 20` confirms.
            is_plain = list(digests) in ([""], ["0"], ["program"])
            self.found.digests[word] = digests.popitem()[1] if is_plain else key_of(digests)

    def _add_modules(self, word: str, digest: str) -> None:
        """What a script loads from beside itself, or from the working folder."""
        for name in _modules_named(os.path.join(self._search.folder, word), digest):
            for module in {os.path.normpath(os.path.join(os.path.dirname(word), name)), os.path.normpath(name)}:
                if os.path.isfile(os.path.join(self._search.folder, module)):
                    self.add(module.removesuffix("/__init__.py"), prefix=False)

    def _digests(self, files: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        for name, path in files.items():
            try:
                yield name, self._fingerprints.of(path)
            except FileNotFoundError:
                continue
            except PermissionError:
                if "://" in path:
                    raise
                yield name, key_of(signature_of(os.stat(path)))
            (self.found.named if name in ("", "program") else self.found.nearby).add(path)

    def _files(self, path: str, prefix: bool, is_path: bool) -> dict[str, str]:
        """The files at, under or beside `path`, by what their own path adds to it."""
        files = {}
        places: Iterable[str] = [path]
        parent, stem = os.path.split(path)
        if prefix and not _NO_PREFIX.fullmatch(stem) and not os.path.isdir(path):
            # `seq` is no prefix of `sequences.fa`, but `idx/genome` is one of `idx/genome1.bt2`.
            beside = (name for name in self._listing(parent) if name.startswith(stem) and name != stem)
            fitting = (path + name[len(stem) :] for name in beside if is_path or not name[len(stem)].isalnum())
            places = [path, *filter(os.path.isfile, fitting)]
        for place in places:
            for file in self._walk(place, set()):
                files[file[len(path) :]] = file
                if len(files) > MAX_FOLDER_FILES:
                    advice = "if the tool does not read them, list that word under the stage's ignore"
                    raise InputError(f"{path} holds more than {MAX_FOLDER_FILES:,} files; {advice}")
        return files

    def _walk(self, path: str, above: set[tuple[int, int]]) -> Iterator[str]:
        try:
            status = os.stat(path)
        except OSError:
            return
        if self._search.ignores(path):
            return
        if stat.S_ISREG(status.st_mode):
            yield path
        elif stat.S_ISDIR(status.st_mode) and (identity := (status.st_dev, status.st_ino)) not in above:
            if _SYSTEM.fullmatch(os.path.realpath(path)) and os.path.normpath(path) != self._search.folder:
                return
            for name in self._listing(path):
                if name not in _SKIPPED_FOLDERS:
                    yield from self._walk(os.path.join(path, name), above | {identity})

    def _listing(self, folder: str) -> list[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = sorted(os.listdir(folder))
            except OSError:
                self._listings[folder] = []
        return self._listings[folder]


@functools.lru_cache(maxsize=256)
def _modules_named(path: str, digest: str) -> list[str]:
    """The files that a script may load, by its Python imports and its mentions of other scripts."""
    try:
        with open(path, "rb") as file:
            is_script = file.peek(2).startswith(b"#!") or re.fullmatch(_SCRIPT, path.rpartition("/")[2])
            text = file.read(_LONGEST_SCRIPT).decode(errors="replace") if is_script else ""
    except PermissionError:
        return []
    imported = [name for found in _IMPORT.findall(text) for name in re.findall(r"\w+", found)]
    mentioned = [name.lstrip("/") for name in re.findall(rf"(?<![\w./-]){_SCRIPT}\b", text)]
    return [*mentioned, *(name + ending for name in imported for ending in (".py", "/__init__.py"))]
