import json

import numpy as np
import pytest

import ligate
from harness.reads import bam_from_sam, local_work
from harness.recalibration import write_fasta
from ligate.qc.collector import Collector
from ligate.qc.histogram import Histogram, count_values
from ligate.qc.sex import infer_sex
from ligate.qc.sex_chromosomes import SexChromosomes
from ligate.qc.variants import count_variants, variant_summary
from ligate.reads.inputs import open_reads
from ligate_fs.errors import InputError

QUICK = ligate.Settings(workers=1)
GRCH38_X = 156_040_895


def depths(*stretches):
    """Bases by depth, for (bases, mean depth) pairs."""
    rng = np.random.default_rng(1)
    return Histogram.of(count_values(np.concatenate([rng.poisson(mean, bases) for bases, mean in stretches])))


@pytest.mark.parametrize(
    ("autosomes", "x", "y", "sex"),
    [
        ([(200_000, 30)], [(50_000, 15)], [(7000, 15), (9000, 0)], "male"),
        ([(200_000, 30), (100, 5000)], [(50_000, 30)], [(100, 40), (15_000, 0.2)], "female"),
        ([(200_000, 4)], [(50_000, 2)], [(7000, 2)], "male"),
        ([(30_000, 80), (900_000, 0.3)], [(12_000, 42), (300_000, 0.15)], [(600, 40)], "male"),  # an exome
        ([(200_000, 30)], [(50_000, 15)], None, "male"),
        ([(200_000, 30)], [(50_000, 30)], [(7000, 15)], None),  # XXY
        ([(200_000, 30)], [(50_000, 15)], [(7000, 0)], None),  # X0
        ([(200_000, 30)], [(50_000, 22)], [(7000, 8)], None),  # a mixture
        ([(200_000, 1)], [(50_000, 1)], [(7000, 0)], None),
        ([(200_000, 30)], [(2000, 30)], None, None),
    ],
)
def test_sex_is_given_only_when_it_is_clear(autosomes, x, y, sex):
    assert infer_sex(depths(*autosomes), depths(*x), y and depths(*y)).sex == sex


def tiled(folder, stretches):
    """Reads of 1,000 bases that cover each (contig, start, end) to a depth."""
    header = f"@HD VN:1.6 SO:coordinate\n@SQ SN:1 LN:30000\n@SQ SN:X LN:{GRCH38_X}\n"
    lines = [
        f"r 0 {contig} {at + 1} 60 1000M * 0 0 * *"
        for contig, start, end, depth in stretches
        for at in range(start, end, 1000 // depth)
    ]
    return bam_from_sam(header + "\n".join(lines), folder / "reads.bam", index=True)


def test_sex_auto_leaves_out_the_pseudoautosomal_regions_and_refuses_when_unsure(tmp_path):
    def decide(x_depth):
        bam = tiled(tmp_path, [("1", 0, 25_000, 20), ("X", 20_000, 80_000, 20), ("X", 5_000_000, 5_020_000, x_depth)])
        with local_work(tmp_path / "out") as work:
            reads = open_reads(bam, work, shard_size=2000)
            return Collector(reads.header, None).require_sex(reads, work)

    assert (decide(10), decide(20)) == ("male", "female")
    with pytest.raises(InputError, match=r"reads.bam: --sex auto is unsure, as X has 0.7\d times"):
        decide(15)


def test_pseudoautosomal_regions_are_known_by_the_lengths_of_x_and_y():
    found = SexChromosomes.of(["chr1", "chrX", "chrY", "chr1_alt"], [9, GRCH38_X, 57_227_415, 9])
    assert found[:3] == ([0], 1, 2)
    assert found.pseudoautosomal[::2] == [(1, 10_000, 2_781_479), (2, 10_000, 2_781_479)]
    assert SexChromosomes.of(["1", "X"], [9, 169_476_592]).pseudoautosomal is None


def test_a_gvcf_counts_only_called_alleles():
    rows = ["A <NON_REF> 0/0", "A G,T,<NON_REF> 0/2", "C T,<NON_REF> 1/1", "C CA,<NON_REF> 0/0", "G A,<NON_REF> 0|1"]
    gvcf = "".join("c\t1\t.\t{}\t{}\t.\t.\t.\tGT\t{}\n".format(*row.split()) for row in rows)
    assert variant_summary(count_variants(gvcf.encode())) == {"snvs": 3, "indels": 0, "ti_tv": 2, "het_hom": 2}


def test_the_summary_of_a_few_reads_and_of_none(tmp_path):
    reference = write_fasta(tmp_path / "ref.fa", {"c": "A" * 100})
    reads = [f"r{number} {1024 * (number >= 20)} c 1 60 60M * 0 0 {'A' * 60} *" for number in range(25)]
    bam = bam_from_sam("\n".join(["@SQ SN:c LN:100", *reads]), tmp_path / "reads.bam")
    results = ligate.collect_qc(bam, reference, tmp_path / "a b", settings=QUICK).qc
    (figures,) = json.loads((tmp_path / "a b.summary_mqc.json").read_text())["data"].values()
    assert figures == {
        **{"reads": 25, "percent_aligned": 100, "percent_duplicates": 20, "mean_coverage": 12, "median_coverage": 20},
        **{"percent_10x": 60, "percent_20x": 60, "percent_30x": 0, "sex": "unknown"},
    }
    assert json.loads(json.dumps(results.plots()))["bases_by_depth"] == [[0, 20], [40, 60]]
    empty = bam_from_sam("@SQ SN:c LN:100", tmp_path / "empty.bam")
    assert ligate.collect_qc(empty, reference, tmp_path / "none", settings=QUICK).qc.summary()["reads"] == 0
    with pytest.raises(InputError, match="is a folder"):
        ligate.collect_qc(empty, reference, f"{tmp_path}/", settings=QUICK)
