import re
from collections import Counter, defaultdict

import numpy as np
import pysam
import pytest

from harness.reads import all_reads, bam_from_sam, local_work, split_records, tangled_sam
from ligate.duplicates import beyond_intervals, deferred, scanning
from ligate.duplicates.marking import find_duplicates
from ligate.duplicates.optical import parse_locations
from ligate.duplicates.options import DuplicateOptions
from ligate.intervals import Intervals, read_intervals
from ligate.reads.inputs import open_reads
from ligate.simulation import simulate
from ligate_fs.errors import InputError

HEADER = "@HD VN:1.6 SO:coordinate\n@SQ SN:a LN:1000000\n@RG ID:g SM:s\n"


def location(name):
    fields = name.split(":")
    return tuple((int(field) + 2**15) % 2**16 - 2**15 for field in fields[-3:]) if len(fields) in (5, 7) else (-1,) * 3


def slow_types(path):
    """The rules, a read at a time: {(name, flag without the duplicate bit): "LB" or "SQ"}."""
    with pysam.AlignmentFile(path) as file:
        library = {group["ID"]: group.get("LB") for group in file.header["RG"]}
        reads = list(file)

    def end(read):
        clips = re.search(r"(\d+[SH])*$" if read.is_reverse else r"^(\d+[SH])*", read.cigarstring)[0]
        clipped = sum(map(int, re.findall(r"\d+", clips)))
        position = read.reference_end - 1 + clipped if read.is_reverse else read.reference_start - clipped
        return library[read.get_tag("RG")], read.reference_id, position, read.is_reverse

    def rank(mates):
        score = sum(sum(q for q in read.query_qualities if q >= 15) - 16384 * read.is_qcfail for read in mates)
        return -score, location(mates[0].query_name), mates[0].query_name

    def close(one, other):
        (tile, x, y), (other_tile, other_x, other_y) = location(one[0].query_name), location(other[0].query_name)
        kinds = [(pair[0].get_tag("RG"), next(r.is_reverse for r in pair if r.is_read1)) for pair in (one, other)]
        return kinds[0] == kinds[1] and tile == other_tile != -1 and max(abs(x - other_x), abs(y - other_y)) <= 100

    by_name, fragments, pairs, blocked, lost = defaultdict(list), defaultdict(list), defaultdict(list), set(), {}
    for read in (read for read in reads if not read.flag & 0x904):
        if read.flag & 9 == 1 and read.next_reference_id >= 0:
            by_name[read.query_name].append(read)
            blocked.add(end(read))
        else:
            fragments[end(read)].append([read])
    for mates in (mates for mates in by_name.values() if len(mates) == 2):
        pairs[tuple(sorted(map(end, mates), key=lambda key: key[1:]))].append(mates)
    for key, members in fragments.items():
        lost |= {mates[0].query_name: "LB" for mates in sorted(members, key=rank)[key not in blocked :]}
    for members in pairs.values():
        best, *rest = sorted(members, key=rank)
        lost |= {mates[0].query_name: "LB" for mates in rest}
        left = [best, *sorted(rest, key=lambda mates: (location(mates[0].query_name), rank(mates)))]
        while left:
            cluster = [left.pop(0)]
            for member in cluster:
                cluster += [mates for mates in left if close(member, mates)]
                left = [mates for mates in left if not close(member, mates)]
            lost |= {mates[0].query_name: "SQ" for mates in cluster[1:]}
    return {(read.query_name, read.flag & ~1024): lost[read.query_name] for read in reads if read.query_name in lost}


def flags_seen(batch):
    return Counter((batch.name(read), int(batch.flag[read])) for read in range(batch.count))


def mark(path, shard_size=None, visit=None, workers=1, **options):
    with local_work(f"{path}.out", workers) as work:
        found = find_duplicates(open_reads(path, work, shard_size=shard_size), DuplicateOptions(**options), work, visit)
        return found, all_reads(found.reads, found.marks), [stage.name for stage in work.stages]


def tagged(batch):
    found = (re.findall(rb"DTZ(..)\0", record) for record in split_records(batch))
    return {
        (batch.name(i), int(batch.flag[i]) & ~1024): b"".join(tags).decode() for i, tags in enumerate(found) if tags
    }


def duplicates(batch):
    return {(name, flag ^ 1024) for name, flag in flags_seen(batch) if flag & 1024}


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    path = bam_from_sam(tangled_sam(1), tmp_path_factory.mktemp("tangle") / "reads.bam")
    return path, slow_types(path)


@pytest.mark.parametrize("seed, stretch", [(2, 20), (3, 300), (4, 9000)])
@pytest.mark.parametrize("rows", [10**6, 150])
def test_duplicates_equal_the_slow_rules_for_any_shards(seed, stretch, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(deferred, "ROWS_A_PARTITION", rows)
    path = bam_from_sam(tangled_sam(seed, stretch=stretch), tmp_path / "reads.bam")
    expected = slow_types(path)
    assert set(expected.values()) == {"LB", "SQ"}
    results = [mark(path, size, flags_seen, duplicate_tagging_policy="All") for size in (None, 30_000, 2500)]
    for found, batch, _ in results:
        assert duplicates(batch) == set(expected)
        assert tagged(batch) == expected
        assert found.visited == flags_seen(batch)
        assert found.metrics == results[0][0].metrics
        assert split_records(batch) == split_records(results[0][1])
    assert ("select duplicates" in results[-1][2]) == (rows == 150)


def test_workers_and_input_order_change_nothing(tangle, tmp_path, monkeypatch):
    monkeypatch.setattr(deferred, "ROWS_A_PARTITION", 400)
    expected, batch, _ = mark(tangle[0])
    found, shuffled, _ = mark(bam_from_sam(tangled_sam(1, order="queryname"), tmp_path / "n.bam", False), 9000, None, 2)
    assert split_records(shuffled.take(shuffled.contig >= 0)) == split_records(batch.take(batch.contig >= 0))
    assert found.metrics == expected.metrics


def test_a_shard_too_deep_to_hold_is_read_again(tangle, monkeypatch):
    monkeypatch.setattr(scanning, "KEPT_BYTES", 1000)
    found, batch, _ = mark(tangle[0], visit=flags_seen)
    assert found.visited == flags_seen(batch)


def test_an_end_deep_in_another_shard_has_that_shard_scanned_again(tmp_path):
    filler = "".join(f"f{at} 0 a {at} 60 4M * 0 0 ACGT IIII\n" for at in range(10, 100_000, 10))
    members = "near 0 a 20005 60 4M * 0 0 ACGT 5555\nclipped 0 a 90005 60 70000H4M * 0 0 ACGT IIII"
    found, batch, stages = mark(bam_from_sam(HEADER + filler + members, tmp_path / "r.bam"), 30_000, flags_seen)
    assert duplicates(batch) == {("near", 0)}
    assert found.visited == flags_seen(batch)
    assert found.metrics.duplicates == 1
    assert "duplicates near long reads" in stages


def test_tagging_and_removing(tangle):
    path, expected = tangle
    optical = {read for read, kind in expected.items() if kind == "SQ"}
    plain = mark(path)[1]
    everything = {(name, flag & ~1024) for name, flag in flags_seen(plain)}
    assert not tagged(plain)
    assert tagged(mark(path, duplicate_tagging_policy="OpticalOnly")[1]) == dict.fromkeys(optical, "SQ")
    assert set(flags_seen(mark(path, remove_all_duplicates=True)[1])) == everything - set(expected)
    batch = mark(path, remove_sequencing_duplicates=True)[1]
    assert (batch.count, duplicates(batch)) == (plain.count - len(optical), set(expected) - optical)
    assert duplicates(mark(path, do_not_mark_unmapped_mates=True)[1]) == {read for read in expected if not read[1] & 4}
    exact = tagged(mark(path, duplicate_tagging_policy="OpticalOnly", optical_duplicate_pixel_distance=0)[1])
    assert 0 < len(exact) < len(optical)


@pytest.mark.parametrize(
    "reads, lost",
    [
        pytest.param("", set(), id="header only"),
        pytest.param("b 0 a 5 9 4M * 0 0 ACGT IIII\na 0 a 5 9 4M * 0 0 ACGT IIII", {("b", 0)}, id="tie to lowest name"),
        pytest.param("x 0 a 5 9 4M * 0 0 * *\ny 0 a 5 9 1M * 0 0 A I\nz 0 a 5 9 4M * 0 0 ACGT *", {("x", 0), ("z", 0)}),
        pytest.param("x 0 a 9 9 4S * 0 0 ACGT IIII\ny 0 a 5 9 4M * 0 0 ACGT ####", {("y", 0)}, id="all soft clip"),
        pytest.param("x 0 a 1 9 3S1M * 0 0 ACGT IIII\ny 0 a 2 9 4H1M * 0 0 A I", {("y", 0)}, id="before the contig"),
        pytest.param("x 65 a 5 9 1M * 0 0 A I\nx 129 a 50 9 1M * 0 0 A I\ny 0 a 5 9 2M * 0 0 AA II", {("x", 65)}),
        pytest.param("x 0 a 5 9 1M * 0 0 A I\nx 0 a 5 9 1M * 0 0 A I", set(), id="one record twice"),
        pytest.param("x 99 a 5 9 1M = 50 0 A I\nx 147 a 50 9 1M = 5 0 A I\n" * 4, set(), id="one pair four times"),
        pytest.param("x 0 a 5 9 1M * 0 0 A I RG:Z:stray\ny 0 a 5 9 1M * 0 0 A 5 RG:Z:g", {("y", 0)}, id="no library"),
        pytest.param("1:1:1:5:1000 0 a 5 9 1M * 0 0 A I\n1:1:1:5:33000 0 a 5 9 1M * 0 0 A I", {("1:1:1:5:1000", 0)}),
        pytest.param(
            "x 97 a 5 9 1M = 77 0 A I\nx 145 a 900 9 1M = 5 0 A I\n"
            "y 97 a 5 9 1M = 900 0 A 5\ny 145 a 900 9 1M = 5 0 A 5",
            {("y", 97), ("y", 145)},
            id="stale mate position",
        ),
    ],
)
def test_odd_reads(reads, lost, tmp_path):
    path = bam_from_sam(HEADER + reads, tmp_path / "reads.bam")
    for size in (None, 1):
        found, batch, _ = mark(path, size)
        assert (batch.count, found.count, duplicates(batch)) == (len(reads.splitlines()),) * 2 + (lost,)


def test_scoring_by_reference_length(tmp_path):
    path = bam_from_sam(HEADER + "x 0 a 5 9 2M * 0 0 AA II\ny 0 a 5 9 1M4D1M * 0 0 AA 55", tmp_path / "reads.bam")
    assert duplicates(mark(path)[1]) == {("y", 0)}
    assert duplicates(mark(path, duplicate_scoring_strategy="TOTAL_MAPPED_REFERENCE_LENGTH")[1]) == {("x", 0)}


def test_a_pile_of_twenty_thousand_pairs(tmp_path):
    names = [f"m:1:{n % 3}:{n * 7 % 30000}:{n}" for n in range(20_000)]
    reads = "".join(f"{name} 99 a 5 9 1M = 300 0 A I\n{name} 147 a 300 9 1M = 5 0 A I\n" for name in names)
    found, batch, _ = mark(bam_from_sam(HEADER + reads, tmp_path / "reads.bam"), 50_000)
    assert {batch.name(read) for read in np.flatnonzero(batch.flag & 1024 == 0)} == {"m:1:0:0:0"}
    assert found.metrics.set_sizes["all_sets"] == {20_000: 1}


def test_contigs_beyond_65536_are_told_apart(tmp_path):
    header = "@HD VN:1.6 SO:coordinate\n" + "".join(f"@SQ SN:c{number} LN:50\n" for number in range(100_000))
    reads = "".join(f"r{n} 0 c{c} 5 9 1M * 0 0 A I\n" for n, c in enumerate([1, 65_537, 99_999, 99_999]))
    found, batch, _ = mark(bam_from_sam(header + reads, tmp_path / "reads.bam"))
    assert duplicates(batch) == {("r3", 0)}
    assert sum(len(shard.spans) for shard in found.reads.shards()) == 100_000


@pytest.mark.parametrize("shard_size", [None, 20_000])
def test_intervals_do_not_hide_duplicates_whose_mates_are_off_target(shard_size, tmp_path):
    sample = simulate(tmp_path, length=20_000)
    exons = ["chr1:1-200", "chr1:5001-5150", "chr1:5601-5700", "chr2:9801-10000"]
    intervals = read_intervals(exons, [], 0, list(sample.contigs), list(sample.contigs.values()))
    _, everything, _ = mark(sample.reads)
    on_target = everything.take(intervals.overlaps(everything))
    with local_work(tmp_path / "out") as work:
        source = open_reads(sample.reads, work, intervals=intervals, shard_size=shard_size)
        found = find_duplicates(source, DuplicateOptions(), work, flags_seen)
        assert found.visited == flags_seen(all_reads(found.reads, found.marks)) == flags_seen(on_target)
    assert found.count == on_target.count
    assert found.marked == len(duplicates(on_target)) > 0


def marked_on(path, spans, shard_size=None):
    """The flags of the reads on these spans: marked with them as intervals, and marked in the whole file."""
    intervals, everything = Intervals.of(spans), mark(path)[1]
    with local_work(f"{path}.out") as work:
        source = open_reads(path, work, intervals=intervals, shard_size=shard_size)
        found = find_duplicates(source, DuplicateOptions(), work)
        return all_reads(found.reads, found.marks), everything.take(intervals.overlaps(everything))


@pytest.mark.parametrize("share, shard_size", [(0, None), (2, None), (2, 3000)], ids=["spread", "few", "small shards"])
def test_intervals_do_not_hide_duplicates_whose_mates_are_far_away(share, shard_size, tmp_path, monkeypatch):
    monkeypatch.setattr(beyond_intervals, "WHOLE_FILE_SHARE", share)
    lines = tangled_sam(11, molecules=1500).splitlines()
    text = "\n".join(line for line in lines if line[0] == "@" or not int(line.split()[1]) & 0x900)
    path = bam_from_sam(text, tmp_path / "reads.bam", index=True)
    ours, whole = marked_on(path, [(0, 10_000, 14_000), (0, 30_000, 30_200), (3, 5000, 6000)], shard_size)
    assert len(duplicates(whole.take((whole.mate_contig != whole.contig) & (whole.mate_contig >= 0)))) > 5
    assert flags_seen(ours) == flags_seen(whole)


@pytest.mark.parametrize(
    ("flag", "tag", "reads_all"),
    [
        (2048, "SA:Z:a,90000,+,2M2S,30,0;", False),
        (2048, "SA:Z:a,500000,-,2M2S,30,0;a,90000,+,2M2S,30,0;", False),
        (256, "SA:Z:a,90000,+,2M2S,30,0;", False),
        (2048, "", True),
        (256, "", True),
    ],
)
@pytest.mark.parametrize("paired", [False, True])
def test_a_lone_record_on_the_intervals_is_marked_as_its_distant_primary(flag, tag, reads_all, paired, tmp_path):
    mate = "= 300000" if paired else "* 0"
    lines = [f"worse {flag | 65 * paired} a 500 30 2S2M {mate} 0 ACGT 5555 {tag}", "far 0 a 700000 30 1M * 0 0 A I"]
    for name, quality in ("best", "IIII"), ("worse", "5555"):
        lines += [f"{name} {65 * paired} a 90000 30 2M2S {mate} 0 ACGT {quality}"]
        lines += [f"{name} 129 a 300000 30 4M = 90000 0 ACGT {quality}"] * paired
    path = bam_from_sam(HEADER + "\n".join(lines), tmp_path / "reads.bam")
    with local_work(tmp_path / "out") as work:
        found = find_duplicates(
            open_reads(path, work, intervals=Intervals.of([(0, 400, 600)])), DuplicateOptions(), work
        )
        assert flags_seen(all_reads(found.reads, found.marks)) == {("worse", flag | 65 * paired | 1024): 1}
    assert found.metrics.libraries[0].unpaired_reads_examined == 2 * (not paired) + reads_all


def test_a_long_read_on_the_intervals_meets_a_short_one_at_its_far_end(tmp_path):
    reads = "long 16 a 500 9 1M9000D1M * 0 0 AA 55\nshort 16 a 9500 9 2M * 0 0 AA II"
    ours, whole = marked_on(bam_from_sam(HEADER + reads, tmp_path / "reads.bam"), [(0, 400, 600)])
    assert flags_seen(ours) == flags_seen(whole) == {("long", 1040): 1}


def test_reads_with_no_contig_get_no_keys(tmp_path, monkeypatch):
    held = []
    monkeypatch.setattr(scanning, "distances_to_ends", lambda end, _: held.append(len(end)) or end * 0)
    reads = "x 0 a 5 9 1M * 0 0 A I\n" + "".join(f"u{number} 1028 * 0 0 * * 0 0 A I\n" for number in range(500))
    found, batch, _ = mark(bam_from_sam(HEADER + reads, tmp_path / "reads.bam"), visit=flags_seen)
    assert held == [1]
    assert found.visited == flags_seen(batch) and not duplicates(batch)
    assert found.metrics.libraries[0].unmapped_reads == 500


def test_malformed_reads_do_not_compete_but_are_written(tmp_path):
    reads = "x 0 a 5 9 1M5N1M * 0 0 AA II RG:Z:g\ny 0 a 5 9 2M * 0 0 AA 55 RG:Z:g\nz 0 a 7 9 2M * 0 0 * * RG:Z:g\n"
    with local_work(tmp_path / "out") as work:
        source = open_reads(bam_from_sam(HEADER + reads, tmp_path / "reads.bam"), work, drop_malformed=True)
        found = find_duplicates(source, DuplicateOptions(), work, flags_seen)
        assert (found.count, found.dropped) == (1, 2)
        assert found.visited == {("y", 0): 1}
        assert set(flags_seen(all_reads(found.reads, found.marks))) == {("x", 0), ("y", 0), ("z", 0)}


@pytest.mark.parametrize("tag, words", [("", "read x has no read group"), ("RG:Z:h", "read x is in read group h")])
def test_a_read_without_a_known_group_is_refused_by_name(tag, words, tmp_path):
    path = bam_from_sam(f"{HEADER}x 0 a 5 9 1M * 0 0 A I {tag}", tmp_path / "reads.bam")
    with local_work(tmp_path / "out") as work, pytest.raises(InputError, match=f"reads.bam: {words}"):
        find_duplicates(open_reads(path, work, require_groups=True, drop_malformed=True), DuplicateOptions(), work)


def test_locations():
    names = [b"a:1:2:3:4", b"a:b:c:1:1101:33000:-7#0/1", b"a:1:2:3", b"a:1:2:x:4", b"SRR1.1", b"a:1:2:3:"]
    assert parse_locations(np.array(names)).T.tolist() == [[2, 3, 4], [1101, -32536, -7], *[[-1] * 3] * 4]
