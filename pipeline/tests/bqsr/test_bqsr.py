import contextlib
import dataclasses
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

from harness.reads import bam_from_sam, load_bam, local_work
from harness.recalibration import VCF_HEADER, odd_sample, qualities, train, write_fasta
from ligate.bqsr.applying import Recalibrator
from ligate.bqsr.counting import count_batch
from ligate.bqsr.counts import RecalibrationCounts
from ligate.bqsr.known_sites import open_known_sites
from ligate.bqsr.model import empirical_quality, static_map
from ligate.bqsr.options import BqsrOptions
from ligate.bqsr.table import RecalibrationTable
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.reading.reference import open_reference

GOOD = "good 0 c 1 60 8M * 0 0 ACGTACGA IIIIIIII RG:Z:a"


@pytest.fixture
def trained(tmp_path):
    """Trains on SAM lines over the reference ACGTACGT..., and returns the table, the header and the reads."""

    def run(*reads, sites=(), **options):
        head = ["@SQ SN:c LN:800", "@RG ID:a SM:s", "@RG ID:b SM:s"]
        bam = bam_from_sam("\n".join([*head, *reads]), tmp_path / "reads.bam")
        rows = (f"c\t{position}\t.\t{'N' * length}\tA\t.\t.\t.\n" for position, length in sites)
        (tmp_path / "known.vcf").write_text(VCF_HEADER + "".join(rows))
        reference = write_fasta(tmp_path / "ref.fa", {"c": "ACGT" * 200})
        return train(bam, reference, [tmp_path / "known.vcf"], BqsrOptions(**options)), *load_bam(bam)

    return run


@pytest.mark.parametrize(
    ("alignment", "sites", "cycles"),
    [
        ("0 c 1 60 8M * 0 0 ACGTACGT", [(3, 2)], [1, 2, 5, 6, 7, 8]),
        ("16 c 1 60 2S6M * 0 0 TTACGTAC", [(1, 1)], [1, 2, 3, 4, 5]),
        ("0 c 1 60 3M2I3M * 0 0 ACGGGTAC", [(3, 1), (4, 1)], [1, 2, 4, 5, 7, 8]),
        ("0 c 1 60 3M2I3M * 0 0 ACGGGTAC", [(3, 2)], [1, 2, 7, 8]),
        ("0 c 1 60 4M4D4M * 0 0 ACGTACGT", [(6, 1)], [1, 2, 3, 6, 7, 8]),
        ("163 c 1 60 8M = 1 5 ACGTATTT", [], [-5, -4, -3, -2, -1]),
        ("0 c 1 60 8M * 0 0 ACNTACGT", [], [1, 2, 4, 5, 6, 7, 8]),
    ],
)
def test_which_cycles_are_counted(trained, alignment, sites, cycles):
    table, _, _ = trained(f"r {alignment} IIIIIIII RG:Z:a", sites=sites)
    rows = [line.split() for line in table.report().splitlines() if " Cycle " in line]
    assert sorted(int(row[2]) for row in rows) == cycles
    assert table.groups["a"].total.tolist() == [len(cycles), 0]


def test_empirical_quality():
    counts = np.array([[7319, 7319, 40, 0, 4e10], [34, 4, 1, 0, 4e7]])
    assert empirical_quality(counts, [26, 45, 26, 17, 45]).tolist() == [25, 45, 26, 17, 30]


def test_static_levels():
    assert static_map([10, 20], False)[[5, 7, 8, 12, 13, 60]].tolist() == [5, 6, 10, 10, 20, 20]
    assert static_map([10, 20], True)[[9, 19]].tolist() == [6, 10]


def test_any_split_sums_to_the_same_table_which_survives_its_text(tmp_path):
    reads, reference, known = odd_sample(tmp_path, seed=7, count=1500, beyond_gatk=True)
    header, batch = load_bam(reads)
    options, counts, before = BqsrOptions(), RecalibrationCounts(), batch.data.copy()
    with local_work(tmp_path / "out") as work:
        sites = open_known_sites([known], header, work)
        for first in range(0, batch.count, 97):
            part = count_batch(batch.take(slice(first, first + 97)), header, open_reference(reference), sites, options)
            assert len(pickle.dumps(part)) < 10_000
            counts += pickle.loads(pickle.dumps(part))
    assert np.array_equal(batch.data, before)
    table = RecalibrationTable.from_counts(counts, options)
    assert table.report() == train(reads, reference, [known]).report()
    reread = RecalibrationTable.parse(table.report().replace("\n", "\r\n"), "table")
    results = [qualities(Recalibrator(model, header, options).apply(load_bam(reads)[1])) for model in (table, reread)]
    assert results[0] == results[1] != qualities(batch)


def test_a_group_with_nothing_to_train_on_keeps_its_qualities(trained):
    table, header, batch = trained(*[GOOD] * 500, "poor 0 c 5 0 4M * 0 0 ACGT 5?I+ RG:Z:b")
    result = qualities(Recalibrator(RecalibrationTable.parse(table.report(), "t"), header, BqsrOptions()).apply(batch))
    assert result[-1] == [20, 30, 40, 10]
    assert result[0][-1] < 10


def test_a_table_for_other_reads_is_refused_unless_allowed(trained):
    table, header, _ = trained(GOOD)
    _, _, batch = trained("r 0 c 5 60 4M * 0 0 ACGT 5?I+ RG:Z:b")
    with pytest.raises(InputError, match=r"Read group b .* which has a\."):
        Recalibrator(table, header, BqsrOptions()).apply(batch)
    allowed = BqsrOptions(allow_missing_read_group=True)
    assert qualities(Recalibrator(table, header, allowed).apply(batch)) == [[20, 30, 40, 10]]


@pytest.mark.parametrize(
    ("read", "observations"),
    [
        ("r 0 c 5 60 4S * 0 0 ACGT IIII RG:Z:a", 0),
        ("r 0 c 5 60 4M * 0 0 ACGT #### RG:Z:a", 0),
        ("r 0 c 5 60 4M * 0 0 ACGT * RG:Z:a", 0),
        ("r 0 c 5 60 4M * 0 0 * * RG:Z:a", 0),
        ("r 0 c 5 60 1M * 0 0 A I RG:Z:a", 1),
        ("r 0 c 5 60 1S3I * 0 0 ACGT IIII RG:Z:a", 3),
        ("r 0 c 799 60 4M * 0 0 GTAC IIII RG:Z:a", 4),
        ("", 0),
    ],
)
def test_degenerate_reads(trained, read, observations):
    table, header, batch = trained(read)
    table = RecalibrationTable.parse(table.report(), "table")
    assert sum(group.total[0] for group in table.groups.values()) == observations
    before = qualities(batch)
    assert qualities(Recalibrator(table, header, BqsrOptions()).apply(batch)) == before


def test_a_read_beyond_the_last_cycle_names_the_option(trained):
    with pytest.raises(InputError, match=r"good has 8 bases.*--maximum-cycle-value"):
        trained(GOOD, maximum_cycle=7)


def test_original_qualities_come_back_and_indel_qualities_go(trained):
    table, header, batch = trained(*[f"{GOOD} BI:Z:IIIIIIII BD:Z:IIIIIIII"] * 500)
    once = Recalibrator(table, header, BqsrOptions(emit_original_quals=True)).apply(batch)
    assert once.records().tobytes().endswith(b"RGZa\0OQZIIIIIIII\0")
    first = qualities(once)
    assert first[0] != [40] * 8
    assert qualities(Recalibrator(table, header, BqsrOptions(use_original_qualities=True)).apply(once)) == first


def test_damaged_tables_are_refused_or_harmless(trained):
    table, header, batch = trained(GOOD)
    text, rng = table.report(), random.Random(1)
    with pytest.raises(InputError, match=r"GATKReport v1\.2"):
        RecalibrationTable.parse(text.replace("v1.1", "v1.2"), "table")
    for end in range(0, len(text) - 80, 97):
        with pytest.raises(InputError, match="table"):
            RecalibrationTable.parse(text[:end], "table")
    for _ in range(300):
        words = text.split(" ")
        at = rng.choice([at for at, word in enumerate(words) if word][-250:])
        words[at] = rng.choice(["-1", "nan", "1e400", "999", "0", "", "x", "\n", "9" * 30])
        with contextlib.suppress(InputError):
            recalibrator = Recalibrator(RecalibrationTable.parse(" ".join(words), "table"), header, BqsrOptions())
            assert max(qualities(recalibrator.apply(batch))[0]) <= 93


@pytest.mark.parametrize("seed", range(3))
def test_odd_reads_change_nothing_but_qualities(tmp_path, seed):
    reads, reference, known = odd_sample(tmp_path, seed, count=1500, beyond_gatk=True)
    options = BqsrOptions(context_size=1 + 2 * seed, use_original_qualities=seed == 1, emit_original_quals=seed == 2)
    header, batch = load_bam(reads)
    names = [batch.name(read) for read in range(batch.count)]
    result = Recalibrator(train(reads, reference, [known], options), header, options).apply(batch)
    assert [result.name(read) for read in range(result.count)] == names
    assert all(1 <= quality <= 93 for read in qualities(result) for quality in read if read != [255])


@pytest.mark.slow
def test_no_kernel_leaves_its_arrays():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(command, env={**os.environ, "NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]


@pytest.mark.parametrize("name", ["a ", " a", "a b ", " ", "\xa0é"])
def test_a_table_fits_its_own_reads_whatever_the_read_group_is_called(name, tmp_path):
    reads, reference, known = odd_sample(tmp_path, seed=1, count=50)
    header, batch = load_bam(reads)
    header = dataclasses.replace(header, text=header.text.replace("PU:unit", f"PU:{name}"))
    reads.write_bytes(bgzf.compress(header.encode() + batch.records().tobytes()))
    table = train(reads, reference, [known])
    ours, loaded = (
        qualities(Recalibrator(model, header, BqsrOptions()).apply(load_bam(reads)[1]))
        for model in (table, RecalibrationTable.parse(table.report(), "t"))
    )
    assert ours == loaded != qualities(batch)
