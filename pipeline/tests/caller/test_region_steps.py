"""The steps within a region: preparing reads, their qualities for the PairHMM, events and trimming."""

import random
import re

import numpy as np
import pytest

from harness.calling import one_region
from harness.reads import batch_from_sam
from harness.sequences import cigar_text, pack
from ligate.caller.active_regions.read_preparation import prepare_reads
from ligate.caller.assembly.events import find_events
from ligate.caller.assembly.haplotypes import HAPLOTYPE, Haplotypes
from ligate.caller.assembly.trimming import SPAN, plan_trimming, trim_haplotypes
from ligate.caller.likelihoods.evidence import non_ref_likelihood
from ligate.caller.likelihoods.read_likelihoods import ReadScorer, pcr_caps
from ligate.caller.options import CallerOptions

BASES = "ACGTTGCAAGGCTTAACCGT"


def prepare(lines, start=0, end=1000, **options):
    _, batch = batch_from_sam("\n".join(["@SQ SN:c LN:1000", "@RG ID:a SM:a", *[f"{x} RG:Z:a" for x in lines]]))
    return batch, prepare_reads(
        one_region("", batch, padded=(start, end)), np.zeros(1, np.int32), CallerOptions(**options)
    )


def described(reads):
    return [
        (
            read["start"],
            "".join(f"{each >> 4}{'MID'[each & 15]}" for each in reads.cigar[read["cigar_begin"] : read["cigar_stop"]]),
            reads.bases[read["begin"] : read["stop"]].tobytes().decode(),
        )
        for read in reads.table
    ]


@pytest.mark.parametrize(
    ("fields", "qualities", "span", "expected"),
    [
        ("99 c 101 60 5S15M = 200 150", "F" * 20, (0, 1000), (95, "20M", BASES)),
        ("0 c 101 60 5S15M * 0 0", "F" * 20, (0, 1000), (100, "15M", BASES[5:])),
        ("99 c 3 60 5S15M = 200 250", "F" * 20, (0, 1000), (0, "17M", BASES[3:])),
        ("0 c 101 60 3M4D17M * 0 0", "###" + "F" * 16 + "*", (0, 1000), (107, "16M", BASES[3:19])),
        ("99 c 101 60 20M = 101 12", "F" * 20, (0, 1000), (100, "12M", BASES[:12])),
        ("147 c 101 60 20M = 106 -15", "F" * 20, (0, 1000), (105, "15M", BASES[5:])),
        ("0 c 101 60 5M4D10M6D5M * 0 0", "F" * 20, (107, 121), (109, "10M", BASES[5:15])),
        ("0 c 101 60 5=3I2X10M * 0 0", "F" * 20, (105, 110), (105, "3I5M", BASES[5:13])),
    ],
    ids=["reverted", "unsound", "contig start", "low ends", "adaptor", "reverse adaptor", "deletions", "insertion"],
)
def test_clipping(fields, qualities, span, expected):
    assert described(prepare([f"r {fields} {BASES} {qualities}"], *span)[1]) == [expected]


def test_overlapping_mates_share_their_qualities():
    mates = [f"r 99 c 101 60 20M = 117 24 {BASES} {'F' * 20}", "r 147 c 117 60 8M = 101 -24 CAGTAAAA FF0FFFFF"]
    _, reads = prepare(mates)
    first, second = (reads.quals[read["begin"] : read["stop"]].tolist() for read in reads.table)
    assert (first[15:], second[:5]) == ([37, 20, 0, 20, 20], [20, 0, 15, 20, 37])
    assert prepare(mates, do_not_correct_overlapping_quality=True)[1].quals[:20].tolist() == [37] * 20


def test_reads_cut_to_one_start_are_ordered_by_strand_and_name():
    rng = random.Random(1)
    rows = [(rng.choice([0, 16]), f"n{number}", rng.randint(90, 101)) for number in range(200)]
    batch, reads = prepare([f"{name} {flag} c {at} 60 20M * 0 0 {BASES} {'F' * 20}" for flag, name, at in rows], 100)
    assert [batch.name(source) for source in reads.table["source"]] == [name for _, name, _ in sorted(rows)]


def test_qualities_for_the_pairhmm():
    line = f"r 0 c 101 25 6M * 0 0 ACGTAC #F2F3F BI:Z:!!5I]I BD:Z:{'?' * 6}"
    batch, reads = prepare([line])
    base, insertion, deletion = (each[1:6].tolist() for each in ReadScorer(CallerOptions()).qualities(batch, reads))
    assert (base, insertion, deletion) == ([25, 6, 25, 18, 25], [6, 20, 40, 40, 40], [30] * 5)


def slow_copies(bases, offset):
    ahead = bases[offset + 1 :]
    unit = next((ahead[:n] for n in range(1, 9) if len(ahead) >= n and ahead.startswith(2 * ahead[:n])), ahead[0])
    right = re.match(f"({unit})*", ahead).end()
    left = re.match(f"({unit[::-1]})*", bases[offset::-1]).end()
    return min(20, (left + right) // len(unit))


@pytest.mark.parametrize("model", ["CONSERVATIVE", "HOSTILE"])
def test_pcr_model_counts_tandem_copies(model):
    rng, scorer, caps = random.Random(3), ReadScorer(CallerOptions(pcr_indel_model=model)), pcr_caps(model)
    for _ in range(300):
        units = ["".join(rng.choices("ACGTN", k=rng.randint(1, 9))) for _ in range(rng.randint(1, 6))]
        text = "".join(unit * rng.choice([1, 1, 2, 3, 7, 25]) for unit in units)
        _, insertion, _ = scorer.qualities(
            *prepare([f"r 0 c 1 60 {len(text)}M * 0 0 {text} {'F' * len(text)}"], 0, 2000)
        )
        assert insertion[: len(text)].tolist() == [*[caps[slow_copies(text, at)] for at in range(len(text) - 1)], 45]
    assert pcr_caps("CONSERVATIVE")[[3, 4, 9, 12, 15, 17, 18, 20]].tolist() == [40, 39, 38, 37, 36, 35, 34, 33]


def haplotypes(length, *rows):
    """Of one region, from (bases, CIGAR)."""
    cigars = [
        [int(size) << 4 | "MID".index(kind) for size, kind in re.findall(r"(\d+)(\D)", cigar)] for _, cigar in rows
    ]
    table, ends = np.zeros(len(rows), HAPLOTYPE), np.cumsum([0, *map(len, cigars)])
    bases, table["begin"], table["stop"] = pack([bases for bases, _ in rows])
    table["end"], table["cigar_begin"], table["cigar_stop"] = length, ends[:-1], ends[1:]
    return Haplotypes(table, np.array([0, len(rows)]), bases, np.concatenate(cigars).astype(np.uint32))


@pytest.mark.parametrize(
    ("bases", "cigar", "events"),
    [
        ("ACCTTGNA", "8M", [(2, "G", "C")]),
        ("ACGAATTGCA", "3M2I5M", [(2, "G", "GAA")]),
        ("ACCAATTGCA", "3M2I5M", [(2, "G", "CAA")]),
        ("ACCGCA", "3M2D3M", [(2, "GTT", "C")]),
        ("ACGAGCA", "3M2D1I3M", [(2, "GTT", "G"), (4, "T", "TA")]),
        ("TTACGTTGCATT", "2I8M2I", []),
    ],
)
def test_events(bases, cigar, events):
    found = find_events(one_region("ACGTTGCA"), haplotypes(8, (bases, cigar)), 0).of(0)
    assert [(start, "ACGTTGCA"[start:end], alt.decode()) for start, end, alt in found] == events


def test_trimming_pads_a_repeat_by_its_length():
    reference = "G" * 200 + "CA" * 6 + "G" * 200
    snv, insertion = (
        (f"{reference[:150]}T{reference[151:]}", "412M"),
        (f"{reference[:200]}CACA{reference[200:]}", "200M4I212M"),
    )

    def span(start, *rows):
        window = one_region(reference, span=(start, 300))
        events = find_events(window, haplotypes(len(reference), *rows), 0)
        return plan_trimming(window, (events, events.edges[[0, -1]])).item()

    assert span(100, snv) == (150, 151, 130, 171)
    assert span(100, snv, insertion) == (150, 200, 199 - 75 - 16, 200 + 75 + 16)
    assert span(151, snv) == (0, 0, 0, 0)


def test_trimmed_haplotypes_are_distinct_and_sorted():
    whole = [
        ("ACGTTGCA", "8M"),
        ("TCGTTGCA", "8M"),
        ("ACGTAATGCA", "4M2I4M"),
        ("ACGTCA", "4M2D2M"),
        ("ACGTGCA", "3M1D4M"),
    ]
    trimmed = trim_haplotypes(haplotypes(8, *whole), np.array([(3, 4, 1, 6)], SPAN)).of(0)
    expected = [(b"CGTG", "2M1D2M"), (b"CGTTG", "5M"), (b"CGTAATG", "3M2I2M")]
    assert [(each.bases, cigar_text(each.cigar)) for each in trimmed] == expected


def test_non_ref_gets_the_median_below_the_best():
    rows = np.array([[-1.0, -3, -6, 0], [-2, -2, -2, 0], [-1, -1, -5, 0]])
    assert [non_ref_likelihood(row, row[:3].copy()) for row in rows] == [-4.5, -2, -5]
