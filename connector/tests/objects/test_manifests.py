import asyncio
import json
import random

import pytest

from ligate_fs.errors import InputError
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import entry_of
from ligate_fs.objects.listings import descendants
from ligate_fs.stores.store import Page, Stored

ENTRY = entry_of(Stored("b/m.~ligate.manifest.000001abcdef01.12", 0, "etag", 0))
RECORD = {
    **{"ligate": "manifest", "version": 1, "path": "b/m", "token": "", "strategy": "", "consumes": []},
    **{"pieces": [["b/one", "e1", 0, 5], ["b/.ligate/pieces/ab/0", "e2", 3, 7]], "owned": ["b/.ligate/pieces/ab/0"]},
}


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="newer ligate"):
        manifests.parse(json.dumps({**RECORD, "version": 2}).encode(), ENTRY)


def test_a_copy_made_by_another_tool_owns_nothing():
    data = json.dumps(RECORD).encode()
    assert manifests.parse(data, ENTRY).owned == RECORD["owned"]
    assert manifests.parse(data, ENTRY._replace(path="b/copy")).owned == []


def damaged_copies():
    chance, text = random.Random(1), json.dumps(RECORD).encode()
    odd = [None, True, -1, 1.5, 10**30, "", "/etc/passwd", "\ud800/x", "e\r\nx: y", [], [[]], {}]
    for _ in range(3000):
        data = bytearray(text)
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(3)] = chance.choice([chance.randbytes(chance.randrange(3)), b"9", b'"', b"-"])
        yield bytes(data)
    for value in odd:
        yield json.dumps(value).encode()
        yield from (json.dumps({**RECORD, name: value}).encode() for name in RECORD)
        for at in range(4):
            piece = [value if place == at else item for place, item in enumerate(RECORD["pieces"][0])]
            yield json.dumps({**RECORD, "pieces": [piece, RECORD["pieces"][1]]}).encode()
    yield from (b"[" * 100_000, b"", b"1" * 10_000)


def test_a_damaged_manifest_is_refused_by_name_or_still_sound():
    refused = 0
    for data in damaged_copies():
        try:
            manifest = manifests.parse(data, ENTRY)
        except InputError as error:
            assert ENTRY.key in str(error)
            refused += 1
            continue
        assert sum(piece.length for piece in manifest.pieces) == 12
        assert all(piece.url.encode().startswith(b"s3://") and piece.version.isprintable() for piece in manifest.pieces)
        assert all(path.startswith("b/.ligate/") for path in manifest.owned)
    assert refused > 2000


@pytest.mark.parametrize("page_size", [1, 2, 3, 100])
def test_a_file_is_listed_once_wherever_pages_end(page_size):
    old, new = (f".~ligate.manifest.00000{generation}abcdef01.{generation}" for generation in (1, 2))
    keys = sorted(["b/f", "b/f-1", "b/f.a", "b/f" + old, "b/g" + old, "b/g" + new, "b/h/.ligate/x", "b/i/"])

    class Client:
        async def pages(self, prefix):
            for at in range(0, len(keys), page_size):
                yield Page([Stored(key, 9, "", 0) for key in keys[at : at + page_size]], [], at + page_size < len(keys))

    async def listed():
        return sorted([(entry.path, entry.size) async for batch in descendants(Client(), "b") for entry in batch])

    assert asyncio.run(listed()) == [
        ("b", 0),
        ("b/f", 9),
        ("b/f-1", 9),
        ("b/f.a", 9),
        ("b/g", 2),
        ("b/h", 0),
        ("b/i", 0),
    ]
