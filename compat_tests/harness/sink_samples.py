"""Large made-up VCFs for the sink's benchmarks, spread over a genome of human size and made quickly."""

import functools
import random

from harness.sink import vcf_header

GENOME = {f"chr{number}": 125_000_000 for number in range(1, 25)}
_DEFINITIONS = "".join(
    f'##{kind}=<ID={key},Number={number},Type={value},Description="{key}">\n'
    for kind, key, number, value in [
        ("INFO", "AC", "A", "Integer"),
        ("INFO", "DP", 1, "Integer"),
        ("INFO", "QD", 1, "Float"),
        ("FORMAT", "AD", "R", "Integer"),
        ("FORMAT", "DP", 1, "Integer"),
        ("FORMAT", "GQ", 1, "Integer"),
        ("FORMAT", "PL", "G", "Integer"),
    ]
)


def cohort_header(samples):
    return vcf_header(GENOME, [f"s{number}" for number in range(samples)], _DEFINITIONS)


@functools.cache
def _tails(samples):
    """Everything after POS, for far more records than deflate's window holds."""
    rng = random.Random(samples)

    def genotype():
        depth, copies = rng.randint(15, 50), rng.choices([0, 1, 2], [6, 3, 1])[0]
        alternative = rng.randint(5, depth - 5) if copies == 1 else depth * copies // 2
        likelihoods = [0 if at == copies else rng.randint(30, 1500) for at in range(3)]
        fields = f"{depth - alternative},{alternative}:{depth}:{min(sorted(likelihoods)[1], 99)}"
        return f"{['0/0', '0/1', '1/1'][copies]}:{fields}:{','.join(map(str, likelihoods))}"

    def tail():
        ref, alt = rng.sample("ACGT", 2)
        info = f"AC={rng.randint(1, 2 * samples)};DP={rng.randint(20, 40 * samples)};QD={rng.uniform(2, 35):.2f}"
        columns = [".", ref, alt, f"{rng.uniform(30, 9000):.2f}", "PASS", info, "GT:AD:DP:GQ:PL"]
        return "\t".join(columns + [genotype() for _ in range(samples)]) + "\n"

    return [tail() for _ in range(max(20_000 // samples, 40))]


def cohort_lines(samples, parts, count, number):
    """The `count` records of one of `parts` equal stretches of the genome."""
    tails, length = _tails(samples), GENOME["chr1"]
    step = len(GENOME) * length // (parts * count)
    places = range(number * count * step, (number + 1) * count * step, step)
    return [
        f"chr{place // length + 1}\t{place % length + 1}\t{tails[at % len(tails)]}" for at, place in enumerate(places)
    ]


def cohort_text(samples, parts, size, number):
    """As `cohort_lines`, for about `size` bytes of text."""
    count = max(size // len(cohort_lines(samples, 1, 2, 0)[1]), 1)
    return "".join(cohort_lines(samples, parts, count, number)).encode()
