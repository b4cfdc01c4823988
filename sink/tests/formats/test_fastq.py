import pytest

from ligate_fs.errors import InputError
from ligate_sink.formats.fastq import scan_fastq

TEXT = b"@a/1 1:N:0:ACGT\nACgt.\n+a\n@+5I~\n\n@empty\n\n+\n\n@b/3\tx\nN\n+\n!\n"


def parsed(text):
    found = scan_fastq(text, "r.fq")
    return [
        (text[name : name + size], text[bases : bases + length], text[qualities : qualities + length])
        for name, size, bases, qualities, length in zip(*found[:5])
    ]


@pytest.mark.parametrize("text", [TEXT, TEXT.replace(b"\n", b"\r\n"), TEXT.replace(b"\n", b" \t\n")])
def test_only_whole_records_are_found_wherever_the_text_stops(text):
    records = [(b"a", b"ACgt.", b"@+5I~"), (b"empty", b"", b""), (b"b/3", b"N", b"!")]
    found = scan_fastq(text, "r.fq")
    assert (found.lowest[0], found.highest[0], found.end[-1]) == (ord("+"), ord("~"), len(text))
    for size in range(len(text) + 1):
        assert parsed(text[:size]) == records[: (found.end <= size).sum()]


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        (b">c\nAC\n", "does not start with @"),
        (b"@ c\nAC\n+\nII\n", "needs a name"),
        (b"@" + b"c" * 255 + b"\nAC\n+\nII\n", "needs a name"),
        (b"@c\nAC\nGT\n+\nIIII\n", r"has no \+ line"),
        (b"@c\nT0123\n+\nIIIII\n", "bases that are not letters"),
        (b"@c\nAC\n+\nI\n", "not as many qualities"),
        (b"@c\nAC\n+\n I\n", "qualities that are not printable"),
        (b"@c\n" + b"A" * 300_000, "limit of 50,000 bases"),
    ],
    ids=range(8),
)
def test_a_fault_is_named_with_its_record(record, fault):
    with pytest.raises(InputError, match=rf"r.fq: FASTQ record 1,004 \(.*\) .*{fault}"):
        scan_fastq(TEXT + record, "r.fq", 1000)
