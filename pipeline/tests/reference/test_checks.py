import pytest

from harness.reads import batch_from_sam
from harness.recalibration import random_bases, write_fasta
from ligate.reference.checks import check_contigs, check_reads
from ligate_fs.errors import InputError
from ligate_sink.reading.reference import open_reference


def aligned_to(bases, contig="c"):
    reads = (f"r{at} 0 {contig} {at + 1} 60 50M * 0 0 {bases[at : at + 50]} *" for at in range(0, 900, 10))
    return batch_from_sam("\n".join([f"@SQ SN:{contig} LN:{len(bases)}", "@SQ SN:unused LN:5", *reads]))


@pytest.mark.parametrize(
    ("genome", "message"),
    [
        ({"chrc": random_bases(1000)}, r"(?s)reads: c, unused.*reference: chrc.*name contigs differently"),
        ({"c": random_bases(999)}, r"(?s)reads: c \(1,000\).*reference: c \(999\)"),
        ({"unused": "ACGTA"}, r"(?s)no contig c, but there are reads.*reference: unused"),
        ({"c": random_bases(1000, 2)}, f"(?s)reads: +{random_bases(20)}.*reference: {random_bases(20, 2)}"),
    ],
)
def test_a_wrong_reference_is_refused_showing_both_sides(tmp_path, genome, message):
    header, batch = aligned_to(random_bases(1000))
    reference = open_reference(write_fasta(tmp_path / "ref.fa", genome))
    with pytest.raises(InputError, match=message):
        check_contigs(reference, header)
        check_reads(reference, header, batch)


@pytest.mark.parametrize("bases", [random_bases(1000), "N" * 1000, random_bases(1000).replace("C", "T")])
def test_the_right_reference_passes_even_if_masked_or_distant(tmp_path, bases):
    header, batch = aligned_to(random_bases(1000))
    reference = open_reference(write_fasta(tmp_path / "ref.fa", {"c": bases}))
    assert check_contigs(reference, header) is check_reads(reference, header, batch) is None
