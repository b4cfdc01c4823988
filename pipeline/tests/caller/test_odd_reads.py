"""Generated odd reads. Numba checks no bounds, so the slow test repeats these in a build that does."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from harness.calling import CONTIG, Case, other_base, random_bases, tile
from harness.vcf_records import Record

OPTIONS = [
    {},
    {"emit_ref_confidence": "GVCF"},
    {"emit_ref_confidence": "GVCF", "min_pruning": 1, "assembly_region_padding": 10, "min_base_quality_score": 0},
    {"min_pruning": 1, "stand_call_conf": 0, "sample_ploidy": 3, "max_mnp_distance": 2, "kmer_size": (7, 15)},
    {"emit_ref_confidence": "BP_RESOLUTION", "dont_use_soft_clipped_bases": True, "assembly_region_padding": 0},
    {"emit_ref_confidence": "GVCF", "max_reads_per_alignment_start": 2, "sample_ploidy": 1, "max_alternate_alleles": 1},
]


def odd_reference(rng):
    pieces = [
        rng.choice([random_bases(rng.randint(20, 200), rng.random())] * 5 + ["N" * 7, "T" * 25, "CA" * 12])
        for _ in range(rng.randint(2, 9))
    ]
    return random_bases(60, rng.random()) + "".join(pieces)


def odd_read(rng, reference):
    """Copies of one read, so that its oddity survives pruning."""
    start = position = rng.choice([0, len(reference) - 1, *[rng.randrange(len(reference))] * 6])
    middle = [rng.choice("MMMM=XIIDDP") for _ in range(rng.randint(0, 3))]
    body = [operator for each in middle for operator in (each, rng.choice("MMMMMMMI"))]
    ends = [[clip for clip in "HS" if rng.random() < 0.3] for _ in range(2)]
    cigar, bases = "", ""
    for operator in [*ends[0], *rng.choice(["M", "M", "M", "I", ""]), *body, *ends[1][::-1]] or ["M"]:
        length = rng.choice([1, 1, 2, 9, 30, 30, 60, 140])
        cigar += f"{length}{operator}"
        if operator in "M=X":
            bases += reference[position : position + length].ljust(length, "A")
        elif operator in "IS":
            bases += random_bases(length, rng.random())
        position += length if operator in "M=XD" else 0
    if not bases:
        return []
    bases = "".join(rng.choice("ACGTNRY") if rng.random() < 0.01 else base for base in bases)
    quals = "".join(rng.choices(rng.choice(["F", "F", "FFFFFFF5+#", "#", "!~", "~"]), k=len(bases)))
    tags = rng.choice(["", "", f" BI:Z:{quals} BD:Z:{quals[::-1]}", " BI:Z:F"])
    lines = []
    for _ in range(rng.randint(1, 5)):
        flag = rng.choice([0, 16, 99, 147, 83, 163, 73, 65, 2048 + 99])
        mate = f"{rng.choice(['=', '=', '=', 'absent'])} {max(1, start + rng.randint(-60, 60))}"
        place = f"{flag} {CONTIG} {start + 1} {rng.choice([20, 60, 254])} {cigar} {mate} {rng.randint(-150, 150)}"
        lines.append(f"n{rng.randrange(60)} {place} {bases} {quals} RG:Z:a{tags}")
    return lines


@pytest.mark.parametrize("seed", range(int(os.environ.get("LIGATE_FUZZ_CASES", 60))))
def test_odd_reads_give_sound_records_at_any_cut(tmp_path, seed):
    rng = random.Random(seed)
    reference = odd_reference(rng)
    spots = [at for at in (0, 30, len(reference) - 1) if reference[at] != "N"]
    reads = tile(reference, [(at, reference[at], other_base(reference[at])) for at in spots], length=50, step=6)
    reads += [line for _ in range(rng.randint(1, 25)) for line in odd_read(rng, reference)]
    case, options = Case(tmp_path, reference, reads), OPTIONS[seed % len(OPTIONS)]
    text = case.text(**options)
    records = [Record.parse(line) for line in text.splitlines()]
    assert [record.position for record in records] == sorted({record.position for record in records})
    for record in records:
        assert reference.startswith(record.ref, record.position - 1)
        assert len({record.ref, *record.alts}) == 1 + len(record.alts)
    assert "nan" not in text and "inf" not in text
    assert case.text(sorted(rng.sample(range(1, len(reference)), 3)), **options) == text


@pytest.mark.slow
@pytest.mark.timeout(3000)
def test_no_kernel_leaves_its_arrays():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "LIGATE_FUZZ_CASES": "400"}
    command = [sys.executable, "-m", "pytest", "-q", "-x", "--timeout=2400", str(Path(__file__).parent)]
    assert subprocess.run(command, env=environment, check=False).returncode == 0


def test_a_mate_on_no_contig_has_no_position_or_fragment(tmp_path):
    reference = random_bases(1000)
    edit = 500, reference[500], other_base(reference[500])
    lines = [line.split(" ") for line in tile(reference, [edit]) + tile(reference, name="s", start=5)]

    def text(flag, mate):
        rows = [[name, str(int(own) | flag), *rest[:4], *mate(rest[1]), *rest[7:]] for name, own, *rest in lines]
        return Case(tmp_path, reference, list(map(" ".join, rows))).text()

    assert text(0x21, lambda position: ["*", position, "40"]) == text(0, lambda _: ["*", "0", "0"]) != ""


def test_a_repeated_record_that_is_set_aside_counts_once(tmp_path):
    reference = random_bases(1000)
    lines = tile(reference, [(500, reference[500], other_base(reference[500]))])
    twice = [f"twice 65 chr1 451 60 100M absent 300 0 {reference[450:550]} {'F' * 100} RG:Z:a"] * 2
    (plain,), (repeated,) = (Case(tmp_path, reference, reads).records() for reads in (lines, lines + twice))
    assert int(repeated.info["DP"]) == int(plain.info["DP"]) + 1
