"""FASTQ and unaligned BAM as they really come."""

import gzip
import itertools
import re

import pysam
import pytest

import ligate
from harness.alignment import aligned, fastq_files, lines
from ligate.align import bam_lanes, fastq_lanes, minibwa_aligner
from ligate.align.read_groups import read_groups
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf


@pytest.fixture(scope="module")
def expected(sample, pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return lines(aligned(fastq_files(folder, *pairs), sample.reference, folder))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(fastq_lanes, "_TEXT_AT_ONCE", 40_000)
    monkeypatch.setattr(minibwa_aligner, "_SMALLEST_BATCH", 50_000)
    monkeypatch.setattr(bam_lanes, "_SMALLEST_SPLIT", 30_000)


def retitled(records, title):
    return [title % record[1:].split(b"\n")[0] + b"\n" + record.split(b"\n", 1)[1] for record in records]


def interleaved(first, second):
    return list(itertools.chain(*zip(first, second)))


FORMS = {
    "gzip in members, beside BGZF": lambda one, two: (
        b"".join(gzip.compress(b"".join(one)[at : at + 50_001], 1) for at in range(0, 300_000, 50_001)),
        bgzf.compress(b"".join(two)),
    ),
    "BGZF with no EOF marker": lambda one, two: (bgzf.deflate(b"".join(one))[0].tobytes(), two),
    "interleaved with suffixes": lambda one, two: [interleaved(retitled(one, b"@%b/1"), retitled(two, b"@%b/2"))],
    "Casava comments": lambda one, two: (retitled(one, b"@%b 1:N:0:ACGT"), retitled(two, b"@%b\t2:N:0:ACGT+TT")),
    "CRLF and a byte order mark": lambda one, two: (b"\xef\xbb\xbf" + b"".join(one).replace(b"\n", b"\r\n"), two),
    "no final newline, and blank lines": lambda one, two: (b"".join(one)[:-1], b"\n".join([*two, b"\n"])),
    "lower case": lambda one, two: ([re.sub(rb"\n.*\n\+", lambda at: at[0].lower(), each) for each in one], two),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(form, sample, pairs, expected, tmp_path):
    assert len(expected) == sample.read_count
    assert lines(aligned(fastq_files(tmp_path, *FORMS[form](*pairs)), sample.reference, tmp_path)) == expected


def test_sra_names_single_reads_and_empty_reads(sample, pairs, tmp_path):
    one, two = (
        [b"@SRR1.%d.%d\n%b" % (at, mate, record.split(b"\n", 1)[1]) for at, record in enumerate(records[:30], 1)]
        for mate, records in enumerate(pairs, 1)
    )
    two[3] = b"@SRR1.4.2\n\n+\n\n"
    records = aligned(fastq_files(tmp_path, one, two), sample.reference, tmp_path)
    assert sorted(record.query_name for record in records) == sorted([f"SRR1.{at}" for at in range(1, 31)] * 2)
    assert [(record.query_name, record.is_read2) for record in records if record.is_unmapped] == [("SRR1.4", True)]
    single = aligned(fastq_files(tmp_path, one), sample.reference, tmp_path)
    assert (len(single), {record.flag for record in single}) == (30, {0, 16})


def with_qualities(records, change):
    return [b"\n".join([*each[:3], change(each[3]), b""]) for each in (record.split(b"\n") for record in records)]


FAULTS = {
    r"out of step: record 701 of .*R1.fq is SIM.*, but record 701 of .*R2.fq": lambda one, two: (
        one,
        two[:700] + two[701:],
    ),
    r"R2.fq ends after 900 records, but record 901 of .*R1.fq": lambda one, two: (one, two[:900]),
    r"R1.fq ends after 999 records": lambda one, two: (one[:-1], two),
    r"R1.fq is truncated after record \d+": lambda one, two: (gzip.compress(b"".join(one))[:-3000], two),
    r"R1.fq is corrupt": lambda one, two: (gzip.compress(b"".join(one))[:-8] + bytes(8), two),
    r"R2.fq is truncated: it ends within record 1,000": lambda one, two: (one, b"".join(two)[:-150]),
    r"R2.fq: FASTQ record 1,000 .* not as many qualities": lambda one, two: (one, b"".join(two)[:-9]),
    r"given twice: .*R2.fq repeats .*R1.fq": lambda one, two: (one, gzip.compress(b"".join(one))),
    r"R1.fq has Phred\+64 qualities, as record \d+": lambda one, two: (
        with_qualities(one, lambda text: bytes(code + 31 for code in text)),
        two,
    ),
    r"out of step: record 801 of .*R1.fq": lambda one, two: [interleaved(one, two)[:801] + interleaved(one, two)[802:]],
    r"last read has no mate: record 1,999 of": lambda one, two: [interleaved(one, two)[:-1]],
    r"starts with single reads, but has pairs: record 2 of": lambda one, two: [interleaved(one, two)[1:]],
    r"R1.fq has no whole FASTQ record": lambda one, two: (b"", two),
    r"R1.fq is not FASTQ: give BAM": lambda one, two: [bgzf.compress(b"BAM\1\0\0\0\0")],
}


@pytest.mark.parametrize("message", FAULTS, ids=range(len(FAULTS)))
def test_a_fault_is_refused_by_file_and_record(message, sample, pairs, tmp_path):
    with pytest.raises(InputError, match=message):
        aligned(fastq_files(tmp_path, *FAULTS[message](*pairs)), sample.reference, tmp_path)
    assert {file.name for file in tmp_path.iterdir()} <= {"R1.fq", "R2.fq"}


def test_lanes_have_their_own_read_groups_and_share_a_library(sample, pairs, tmp_path):
    lanes = []
    for lane in ("1", "2"):
        (tmp_path / lane).mkdir()
        renamed = ([each.replace(b"FLOW:1", b"FLOW:" + lane.encode()) for each in mates[:100]] for mates in pairs)
        lanes.append(fastq_files(tmp_path / lane, *renamed))
    both = ligate.Fastq(lanes[0].first + lanes[1].first, lanes[0].second + lanes[1].second, "S")
    records = aligned(both, sample.reference, tmp_path)
    groups = [{"ID": f"FLOW.{at}.S", "SM": "S", "LB": "S", "PL": "ILLUMINA", "PU": f"FLOW.{at}"} for at in (1, 2)]
    assert records[0].header["RG"] == groups
    assert all(f"FLOW:{record.get_tag('RG')[5]}:" in record.query_name for record in records)
    assert sum(record.is_duplicate for record in records) >= 200
    with pytest.raises(InputError, match="given twice"):
        aligned(ligate.Fastq(lanes[0].first * 2, lanes[0].second * 2, "S"), sample.reference, tmp_path)


def test_read_groups_as_given():
    def groups(*given, sample_name=None):
        return read_groups(ligate.Fastq(["a", "b"], (), sample_name, given), ["HWUSI:6:73:941:1973#0", "SRR1.1"])

    assert [group["ID"] for group in groups(sample_name="S")] == ["HWUSI.6.S", "S.2"]
    assert groups(r"@RG\tID:x\tSM:T\tPL:ELEMENT") == [{"ID": "x", "SM": "T", "LB": "T", "PL": "ELEMENT"}] * 2
    assert [group["LB"] for group in groups("ID:x\tLB:one", r"@RG\tID:y", sample_name="S")] == ["one", "S"]
    for given, message in [
        ((r"@RG\tID:x",), "needs --sample-name"),
        (("@RG ID:x SM:S",), "between fields"),
        ((r"ID:x\tSM:S", r"ID:y\tSM:T"), "several samples"),
        ((r"ID:x\tSM:S", r"ID:x\tLB:b"), "two different"),
    ]:
        with pytest.raises(InputError, match=message):
            groups(*given)


def unaligned_file(path, pairs, order=lambda records: records):
    header = pysam.AlignmentHeader.from_dict({"RG": [{"ID": "FLOW.1.S", "SM": "S"}], "CO": ["kept"]})
    records = []
    for number, record in enumerate(interleaved(*pairs)):
        name, bases, _, qualities = record.decode()[1:].splitlines()
        line = f"{name}\t{[77, 141][number % 2]}\t*\t0\t0\t*\t*\t0\t0\t{bases}\t{qualities}\tRX:Z:AC{number}\tNM:i:99"
        records.append(pysam.AlignedSegment.fromstring(line + "\tRG:Z:FLOW.1.S", header))
    with pysam.AlignmentFile(path, "wc" if path.suffix == ".cram" else "wb", header=header) as out:
        for record in order(records):
            out.write(record)
    return path


@pytest.mark.parametrize("name", ["u.bam", "u.cram"])
def test_unaligned_files_keep_their_tags(name, sample, pairs, expected, tmp_path):
    def second_reads_first(records):
        return interleaved(records[1::2], records[::2])

    records = aligned(unaligned_file(tmp_path / name, pairs, second_reads_first), sample.reference, tmp_path)
    assert records[0].header["CO"] == ["kept"]
    names = [record.split()[0][1:].decode() for record in pairs[0]]
    assert all(each.get_tag("RX") == f"AC{2 * names.index(each.query_name) + each.is_read2}" for each in records)
    assert [re.sub(r"\tRX:Z:\w+", "", line) for line in lines(records)] == expected


def test_unaligned_files_that_cannot_be_aligned(sample, pairs, tmp_path):
    lone = unaligned_file(tmp_path / "u.bam", pairs, lambda records: records[:11] + records[12:])
    with pytest.raises(InputError, match=r"u.bam: record 11 \(SIM.*\) is not followed by its mate"):
        aligned(lone, sample.reference, tmp_path)
    with pytest.raises(InputError, match=r"reads.bam: record 1 .* has been aligned"):
        aligned(sample.reads, sample.reference, tmp_path)
