"""Reference confidence: blocks, their edges at any cut, and physical phasing."""

import itertools
import random
import statistics

import pytest

from harness.calling import Case, other_base, random_bases, tile
from ligate.intervals import Intervals

REFERENCE = random_bases(40_000, seed=2)
GVCF = {"emit_ref_confidence": "GVCF"}


def snv(position):
    return position, REFERENCE[position], other_base(REFERENCE[position])


@pytest.fixture(scope="module")
def patchy(tmp_path_factory):
    """Two covered stretches with clustered variants, far apart, and a deep one with none."""
    rng = random.Random(5)
    reads = []
    for name in "xy":
        edits, position = [], 300
        while position < 3000:
            size = rng.choice([0, 0, 0, 1, 4, 30])
            edits.append((position, REFERENCE[position : position + size + 1], snv(position)[2 - bool(size)]))
            position += size + rng.choice([3, 9, 25, 60, 400])
        reads += tile(REFERENCE, edits, name, start=200 + len(reads) % 7, end=3300, step=9)
        reads += tile(REFERENCE, [snv(30_500)], f"far{name}", start=30_000 + len(reads) % 5, end=31_000, step=17)
    reads += tile(REFERENCE, [], "deep", start=6000, end=18_000, step=2)
    return Case(tmp_path_factory.mktemp("patchy"), REFERENCE, reads)


@pytest.mark.parametrize("mode", ["NONE", "GVCF", "BP_RESOLUTION"])
@pytest.mark.parametrize("intervals", [None, [(0, 250, 1400), (0, 1403, 1500), (0, 1580, 9000), (0, 29_000, 30_510)]])
def test_records_and_counts_do_not_depend_on_the_cuts(patchy, mode, intervals):
    options = {"emit_ref_confidence": mode, "intervals": intervals and Intervals.of(intervals)}
    (whole,) = patchy.results(**options)
    assert whole.counts["snvs"] > 10 and whole.counts["indels"] > 5
    at_records = sorted({record.position - shift for record in patchy.records()[::7] for shift in (0, 1)})
    for cuts in at_records, range(97, 3500, 297), range(3001, 40_000, 3001):
        pieces = patchy.results(cuts, **options)
        assert b"".join(piece.text for piece in pieces) == whole.text
        assert sum((piece.counts for piece in pieces[1:]), pieces[0].counts) == +whole.counts


def test_blocks_sum_up_their_positions_and_leave_no_gap(patchy):
    bands = {"gvcf_gq_bands": (10, 30, 60)}
    positions = patchy.records(emit_ref_confidence="BP_RESOLUTION")
    assert [record.position for record in positions] == list(range(1, 40_001))
    records = patchy.records(**GVCF, **bands)
    assert (records[0].position, records[-1].end) == (1, 40_000)
    assert all(after.position <= before.end + 1 for before, after in itertools.pairwise(records))
    blocks = [record for record in records if "END" in record.info]
    assert max(block.end - block.position for block in blocks if int(block.samples[0]["GQ"]) >= 60) > 11_000
    for block in blocks:
        inside = [record.samples[0] for record in positions[block.position - 1 : block.end]]
        depths = [int(sample["DP"]) for sample in inside]
        lowest = [min(pls) for pls in zip(*[map(int, sample["PL"].split(",")) for sample in inside])]
        assert len({sum(int(sample["GQ"]) >= bound for bound in (10, 30, 60)) for sample in inside}) == 1
        assert block.ref == REFERENCE[block.position - 1]
        assert block.samples[0] == {
            "GT": "0/0",
            "DP": str(int(statistics.median(depths) + 0.5)),
            "GQ": str(min(*lowest[1:], 99)),
            "MIN_DP": str(min(depths)),
            "PL": ",".join(map(str, lowest)),
        }
    floored = [record for record in patchy.records(floor_blocks=True, **GVCF, **bands) if "END" in record.info]
    assert [(block.position, block.end) for block in floored] == [(block.position, block.end) for block in blocks]
    assert {block.samples[0]["GQ"] for block in floored} == {"0", "10", "30", "60"}


def test_stretches_without_reads_take_few_requests(patchy):
    asked = []

    def overlapping(*span):
        asked.append(span)
        return patchy.overlapping(*span)

    assert patchy.caller(**GVCF).call([(0, 32_000, 40_000)], overlapping).text == b""
    assert len(asked) < 12


def test_calls_are_phased_by_their_haplotypes(tmp_path):
    reference = REFERENCE[:1000]
    reads = tile(reference, [snv(500), snv(503), snv(509)], "x") + tile(reference, [snv(506), snv(509)], "y", start=5)
    case = Case(tmp_path, reference, reads)
    calls = [record.samples[0] for record in case.records(**GVCF) if record.qual != "."]
    assert [(call["GT"], call["PGT"]) for call in calls] == [
        ("0|1", "0|1"),
        ("0|1", "0|1"),
        ("1|0", "1|0"),
        ("1|1", "0|1"),
    ]
    assert {(call["PID"], call["PS"]) for call in calls} == {("501_{}_{}".format(*snv(500)[1:]), "501")}
    assert "|" not in case.text(do_not_run_physical_phasing=True, **GVCF)


@pytest.mark.parametrize("mode", ["NONE", "GVCF"])
def test_a_long_chain_of_overlapping_deletions_does_not_depend_on_the_cuts(tmp_path, mode):
    """Each deletion starts inside one of the other haplotype, so each `*` hangs on all the records before it."""
    reference = random_bases(2600)
    edits = [(at, reference[at : at + 46], reference[at]) for at in range(300, 2200, 40)]
    case = Case(
        tmp_path, reference, tile(reference, edits[::2], step=4) + tile(reference, edits[1::2], name="s", step=4)
    )
    whole = case.records(emit_ref_confidence=mode)
    assert sum("*" in record.alts for record in whole) > 20
    assert case.records(range(330, 2600, 310), emit_ref_confidence=mode) == whole
