import pytest

from harness.recalibration import write_fasta
from ligate.qc.concordance import Score, compare, read_alleles
from ligate_fs.errors import InputError
from ligate_sink.reading.reference import open_reference


def vcf(*records):
    rows = (record.split() for record in records)
    return "".join(f"c\t{at}\t.\t{ref}\t{alt}\t50\t.\t.\tGT:DP\t{gt}:9\n" for at, ref, alt, gt in rows).encode()


def test_spellings_of_one_variant_match(tmp_path):
    reference = open_reference(write_fasta(tmp_path / "ref.fa", {"c": "GCATATATGGCCAA"}))
    truth = read_alleles(vcf("2 CAT C 0|1", "2 C CAT 1|0", "11 C T 1|1", "12 C G 1|1", "14 A T 0|1"), reference)
    calls = read_alleles(vcf("1 G A 0/1", "6 TAT T,TATAT,* 1/2", "11 CC TG,<NON_REF> 0/1", "13 A C 0/0"), reference)
    snvs, indels = compare(calls, truth)
    assert (snvs, indels) == (Score(2, 1, 1, 0), Score(2, 0, 0, 2))
    assert snvs.precision == snvs.recall == snvs.f1 == pytest.approx(2 / 3)
    assert compare(calls, truth, [("c", 10, 12), ("c", 5, 13), ("d", 0, 99)]) == (Score(2, 0, 0, 0), Score(0, 0, 0, 0))


def test_low_quality_is_left_out_and_nonsense_refused():
    assert read_alleles(vcf("1 G A 0/1"), minimum_quality=51) == {}
    with pytest.raises(InputError, match="expected a VCF record"):
        read_alleles(b"c\t1\n")


def test_no_calls_have_no_precision():
    snvs, indels = compare({}, read_alleles(vcf("1 G A 0/1")))
    assert (snvs.precision, snvs.recall, snvs.f1) == (None, 0, 0)
    assert (indels.precision, indels.recall, indels.f1) == (None, None, None)


def test_a_truth_set_that_names_contigs_otherwise_is_refused(tmp_path):
    truth = vcf("1 G A 0/1")
    with pytest.raises(InputError, match=r"name contigs differently \(c and chrc\)"):
        read_alleles(truth, open_reference(write_fasta(tmp_path / "ref.fa", {"chrc": "GCAT"})))
    with pytest.raises(InputError, match="name contigs differently"):
        compare(read_alleles(b"chr" + truth), read_alleles(truth))


def test_the_published_score_of_gatk_on_na12878(shared_data):
    folder = shared_data / "na12878-chr20"
    reference = open_reference(folder / "ref.fa.gz")
    rows = (line.split() for line in (folder / "confident.bed").read_text().splitlines())
    calls, truth = (read_alleles(folder / name, reference, 20) for name in ("gatk-other-reads.vcf.gz", "truth.vcf.gz"))
    regions = [(name, int(start), int(end)) for name, start, end in rows]
    assert compare(calls, truth, regions) == (Score(143, 2, 0, 143), Score(24, 0, 0, 24))
