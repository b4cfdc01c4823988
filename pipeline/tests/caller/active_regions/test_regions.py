"""Activity against a plain pileup, and regions against every way of cutting their interval."""

import itertools
import math
import random

import numpy as np
import pytest

from harness.calling import other_base, overlapping_in, tile
from harness.reads import batch_from_sam
from harness.sequences import pack, random_bases
from ligate.caller.active_regions.activity import ActivityModel
from ligate.caller.active_regions.regions import find_regions
from ligate.caller.options import CallerOptions

ONE_SAMPLE = np.zeros(1, np.int32)


def batch_of(reference, lines, groups="a"):
    head = [f"@SQ SN:chr1 LN:{len(reference)}", *(f"@RG ID:{group} SM:{group}" for group in groups)]
    return batch_from_sam("\n".join(head + lines))[1]


def odd_reads(rng, reference, count):
    """SAM lines, and by position the (disagrees, quality, good clipped bases or None) of what they put there."""
    lines, pileups = [], [[] for _ in reference]
    for number in range(count):
        shape = rng.choice(["M", "M", "SM", "HMS", "MIM", "MDM", "SMDMIMS", "IM"])
        cigar = [(rng.choice([1, 2, 31, 33, 64] if kind == "M" else [1, 3, 20]), kind) for kind in shape]
        covered = sum(size for size, kind in cigar if kind in "MD")
        at = start = rng.choice([0, len(reference) - covered, *[rng.randint(0, len(reference) - covered)] * 20])
        bases, quals, elements, good = "", [], [], 0
        for index, (size, kind) in enumerate(cigar):
            for offset in range(size if kind != "H" else 0):
                quality = rng.choice([0, 1, 2, 10, 11, 20, 30, 40, 40, 40, 93])
                beside = (shape[max(0, index - 1) : index] * (offset == 0)) + shape[index + 1 : index + 2] * (
                    offset == size - 1
                )
                base = reference[at] if kind == "M" and rng.random() < 0.9 else rng.choice("ACGTN")
                if kind == "M":
                    elements.append((at, base != reference[at] or bool(set(beside) - {"H"}), quality, "S" in beside))
                elif kind == "D":
                    pileups[at].append((True, None, None))
                if kind != "D":
                    bases, quals, good = bases + base, [*quals, quality], good + (kind == "S" and quality > 28)
                at += kind in "MD"
        for at, disagrees, quality, clipped in elements:
            pileups[at].append((disagrees, quality, good if clipped else None))
        text, letters = "".join(f"{size}{kind}" for size, kind in cigar), "".join(chr(33 + each) for each in quals)
        lines.append(f"r{number} 0 chr1 {start + 1} 60 {text} * 0 0 {bases} {letters} RG:Z:a")
    return lines, pileups


def plain_activity(pileup, position, length, ploidy, ignored):
    pileup = [(alt, quality or 30, clip) for alt, quality, clip in pileup if quality is None or quality > ignored]
    likelihoods = [0.0] * (ploidy + 1)
    for (alt, quality, _), n in itertools.product(pileup, range(ploidy + 1)):
        error, agreeing = 10 ** (-quality / 10), n if alt else ploidy - n
        likelihoods[n] += math.log10(agreeing * (1 - error) + (ploidy - agreeing) * error / 3)
    pls = [round(10 * (max(likelihoods) - each)) for each in likelihoods]
    priors = [math.comb(ploidy, n) * math.gamma(n + 0.01) * math.gamma(ploidy - n + 10) for n in range(ploidy + 1)]
    weights = [prior * 10 ** (-pl / 10) for prior, pl in zip(priors, pls)]
    clips = [clip for _, _, clip in pileup if clip is not None]
    reach = int(np.mean(clips)) if clips and np.mean(clips) > 6 else 0
    times = len(range(max(0, position - reach), min(length, position + reach + 1)))
    return 0 if pls[0] == 0 or weights[0] == max(weights) else times * (1 - weights[0] / sum(weights))


@pytest.mark.parametrize(("ploidy", "ignored", "reads"), [(2, 10, 60), (2, 0, 200), (5, 25, 200)])
def test_activity_equals_a_plain_pileup(ploidy, ignored, reads):
    rng = random.Random(reads + ploidy)
    reference = random_bases(rng, 700) + "NNN" + random_bases(rng, 700)
    lines, pileups = odd_reads(rng, reference, reads)
    expected = [plain_activity(pileup, at, len(reference), ploidy, ignored) for at, pileup in enumerate(pileups)]
    assert np.count_nonzero(expected) > 20
    model = ActivityModel(ONE_SAMPLE, ploidy, CallerOptions(min_base_quality_score=ignored))
    for start, end in (0, len(reference)), (333, 901):
        found = np.zeros(len(reference))
        positions, values = model.measure(
            batch_of(reference, lines), pack([reference[start:end]])[0], start, len(found)
        )
        found[positions] = values
        assert found[start:end] == pytest.approx(expected[start:end], abs=1e-9)


def test_adaptor_bases_are_left_out():
    reference = random_bases(random.Random(1), 300)
    read = reference[100:170] + other_base(reference[170]) + reference[171:200]
    model = ActivityModel(ONE_SAMPLE, 2, CallerOptions())
    for fragment, expected in (70, []), (71, [170]):
        lines = [f"r{n} 99 chr1 101 60 100M = 101 {fragment} {read} {'F' * 100} RG:Z:a" for n in range(4)]
        assert model.measure(batch_of(reference, lines), pack([reference])[0], 0, 300).positions.tolist() == expected


@pytest.mark.parametrize(("clipped", "weight"), [(6, 1), (7, 15), (80, 161), (140, 201)])
def test_long_soft_clips_weigh_more_up_to_a_limit(clipped, weight):
    reference = random_bases(random.Random(1), 400)
    read = f"{clipped}S50M * 0 0 {'A' * clipped}{reference[200:250]} {'F' * (clipped + 50)} RG:Z:a"
    batch = batch_of(reference, [f"r{n} 0 chr1 201 60 {read}" for n in range(9)])
    found = ActivityModel(ONE_SAMPLE, 2, CallerOptions()).measure(batch, pack([reference])[0], 0, 400)
    assert dict(zip(*found)) == pytest.approx({200: weight})


def test_a_variant_of_one_sample_is_not_drowned_by_the_others():
    reference = random_bases(random.Random(1), 400)
    lines = tile(reference, [(200, reference[200], other_base(reference[200]))], step=25)
    batch = batch_of(reference, lines + tile(reference, group="b", step=1), "ab")
    for samples, expected in ([0, 0], []), ([0, 1], [200]):
        model = ActivityModel(np.array(samples, np.int32), 2, CallerOptions())
        assert model.measure(batch, pack([reference])[0], 0, 400).positions.tolist() == expected


@pytest.fixture(scope="module")
def find():
    """One SNV, a long active run, a quiet stretch of 150,000 bases and another SNV."""
    reference = random_bases(random.Random(2), 160_000)
    sites = [500, *range(1500, 4000, 67)]
    lines = tile(reference[:5000], [(at, reference[at], other_base(reference[at])) for at in sites], step=20)
    lines += [f"z{n} 0 chr1 155001 60 1M * 0 0 {other_base(reference[155_000])} F RG:Z:a" for n in range(5)]
    reads, bases = overlapping_in(batch_of(reference, lines)), pack([reference])[0]
    model = ActivityModel(ONE_SAMPLE, 2, CallerOptions())

    def measure(start, end):
        return model.measure(reads(0, start, end), bases[start:end], start, len(bases))

    def regions(interval, span, inactive):
        options = CallerOptions(emit_ref_confidence="GVCF" if inactive else "NONE")
        return list(
            map(
                tuple,
                find_regions(measure, interval, max(span[0], interval[0]), min(span[1], interval[1]), options).tolist(),
            )
        )

    return regions


def test_regions_tile_the_interval(find):
    regions = find((20, 160_000), (0, 160_000), True)
    assert regions[:4] == [(20, 320, False), (320, 463, False), (463, 538, True), (538, 838, False)]
    assert [start for start, _, _ in regions[1:]] + [160_000] == [end for _, end, _ in regions]
    assert all(0 < end - start <= 300 for start, end, _ in regions)
    assert (154_963, 155_038, True) in regions
    # Inside the long run, regions end half-way between two SNVs.
    assert {(end - 1500) % 67 for _, end, active in regions if active and 1500 < end < 3900} <= {34, 35}


@pytest.mark.parametrize("inactive", [False, True])
@pytest.mark.parametrize("interval", [(0, 160_000), (1777, 155_010)])
def test_regions_do_not_depend_on_the_span(find, interval, inactive):
    whole, rng = find(interval, interval, inactive), random.Random(3)
    starts = [rng.randrange(interval[0], 4500) for _ in range(40)] + [rng.randrange(*interval) for _ in range(20)]
    for start in [*starts, 65_535, 65_536, 98_304, 154_962, interval[1] - 1]:
        end = start + rng.choice([1, 40, 1000])
        assert find(interval, (start, end), inactive) == [each for each in whole if each[0] < end and each[1] > start]
