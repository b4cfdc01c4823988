"""Hadoop's glob patterns: `*`, `?`, `[a-c]`, `[^a]`, `{a,b/c}` and backslash escapes."""

import fnmatch
import glob
import re

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.loop import each
from ligate_fs.objects.entries import Entry, lookup
from ligate_fs.objects.listings import children
from ligate_fs.stores.store import Store

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]|.", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_MAX_ALTERNATIVES = 10_000


def _expand_braces(pattern: str) -> list[list[str]]:
    """The pattern's alternatives, each as its tokens."""
    levels: list[tuple[list[list[str]], list[list[str]]]] = []
    current: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token == "{":
            levels.append((current, []))
            current = [[]]
        elif token == "," and levels:
            levels[-1][1].extend(current)
            current = [[]]
        elif token == "}" and levels:
            heads, tails = levels.pop()
            if len(heads) * len(tails + current) > _MAX_ALTERNATIVES:
                raise InputError(f"{pattern}: the pattern has over {_MAX_ALTERNATIVES:,} alternatives")
            current = [head + tail for head in heads for tail in tails + current]
        elif token in ("[", "\\"):
            raise InputError(f"{pattern}: the pattern has an unfinished {token}")
        else:
            for alternative in current:
                alternative.append(token)
    if levels:
        raise InputError(f"{pattern}: the pattern has an unfinished {{")
    return current


def _is_wild(token: str) -> bool:
    return token[0] in "*?["


def _as_fnmatch(token: str) -> str:
    plain = _ESCAPE.sub(r"\1", token)
    if token.startswith("[^"):
        return "[!" + plain[2:]
    return plain if _is_wild(token) else glob.escape(plain)


async def _match(store: Store, tokens: list[str]) -> list[Entry]:
    names: list[list[str]] = [[]]
    for token in tokens:
        names.append([]) if token == "/" else names[-1].append(token)
    names = [name for name in names if name]
    found = [Entry("".join(names[0]))]
    for depth, name in enumerate(names[1:], 2):
        directories = [entry.path for entry in found if entry.is_directory]
        if any(map(_is_wild, name)):
            wanted = "".join(map(_as_fnmatch, name))
            listings = await each(lambda directory: children(store, directory), directories)
            found = [
                entry
                for listing in listings
                for entry in listing or []
                if fnmatch.fnmatchcase(paths.name(entry.path), wanted)
            ]
        else:
            literal = "".join(token[-1] for token in name)
            found = [Entry(f"{directory}/{literal}") for directory in directories]
            if depth == len(names):
                found = list(filter(None, await each(lambda entry: lookup(store, entry.path), found)))
    return found


async def search(store: Store, pattern: str) -> list[Entry] | None:
    """The matches by path. As in Hadoop, None means that a pattern with no wildcard names nothing."""
    alternatives = _expand_braces(pattern)
    found = {
        entry.path: entry for group in await each(lambda tokens: _match(store, tokens), alternatives) for entry in group
    }
    if not found and len(alternatives) == 1 and not any(map(_is_wild, alternatives[0])):
        return None
    return [found[path] for path in sorted(found)]
