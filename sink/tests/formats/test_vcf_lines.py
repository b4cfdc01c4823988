"""The span of a VCF record, and the scanner's answers to damage."""

import random

import pytest

from harness.sink import vcf_lines
from ligate_fs.errors import InputError
from ligate_sink.formats.vcf.header import contig_line
from ligate_sink.formats.vcf.lines import scan_lines


@pytest.mark.parametrize(
    ("fields", "span"),
    [
        ("10 . ACG A . . .", (9, 12)),
        ("0 . N A . . .", (0, 1)),
        ("10 . A <NON_REF> . . DP=1;END=99", (9, 99)),
        ("10 . A C . . CIEND=99;XEND=99;END=.", (9, 10)),
        ("10 . A C . . END=3", (9, 10)),
        ("10 . A <DEL>,<DUP:TANDEM> . . SVLEN=-20,50", (9, 60)),
        ("10 . A T,<DEL> . . SVLEN=.,500", (9, 510)),
        ("10 . A <INS>,<DEL> . . SVLEN=5000,10", (9, 20)),
        ("10 . A <DUP> . . SVLEN=+50", (9, 60)),
        ("+10 . A <DEL> . . END=+99", (9, 99)),
        ("10 . A <INS> . . SVLEN=50", (9, 10)),
        ("10 . A <*> . . . GT:LEN 0/0:7 0/0:30 .", (9, 39)),
        ("10 . A <*> . . . GT:LENGTH 0/0:70", (9, 10)),
    ],
)
def test_span(fields, span):
    records = scan_lines(f"c {fields}\n".replace(" ", "\t").encode(), "f")
    assert (records.start[0], records.end[0]) == span


def test_contigs_whose_names_share_a_start():
    records = scan_lines(
        b"".join(name + b"\t1\t.\tA\tC\t.\t.\t.\n" for name in b"c1 c1 c10 c1 c".split()) + b"cut", "f"
    )
    assert (records.names, records.contig.tolist()) == (("c1", "c10", "c"), [0, 0, 1, 0, 2])


def test_fuzzing_agrees_with_a_plain_split():
    rng = random.Random(0)
    whole = "".join([*vcf_lines(3, filler=1), "c\t1\t.\tA\t<DEL>,<*>\t.\t.\tSVLEN=-2,3\tLEN\t4\n"]).encode()
    accepted = 0
    for _ in range(3000):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 6)] = rng.choice([b"", b"\t", b"\n", b"<", b";", b":", b"\xff", b"9" * 30])
        try:
            records = scan_lines(data, "f")
        except InputError:
            continue
        accepted += 1
        rows = [line.split(b"\t") for line in data.split(b"\n")[:-1]]
        assert records.start.tolist() == [max(int(row[1]) - 1, 0) for row in rows]
        assert [records.contig_name(at) for at in range(len(rows))] == [
            row[0].decode(errors="surrogateescape") for row in rows
        ]
    assert accepted > 300


@pytest.mark.parametrize("name", ["scaffold1,size=900", "#1"])
def test_a_contig_that_no_header_can_hold_is_refused(name):
    with pytest.raises(InputError, match="a VCF cannot name the contig"):
        contig_line(name, 900)
