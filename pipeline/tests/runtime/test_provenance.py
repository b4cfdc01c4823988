import shlex

import pysam

import ligate
from harness.commands import ligate as command_line
from ligate.runtime.provenance import Provenance
from ligate.simulation import simulate
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.vcf.header import VcfHeader

COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"


def test_equal_runs_give_equal_files_and_the_stated_command_repeats_them(tmp_path):
    sample = simulate(tmp_path / 'it\'s a "sample"', length=10_000)
    ligate.run(
        *(sample.reads, sample.reference, sample.known, tmp_path / "a" / "out.vcf"),
        output_bam=tmp_path / "a" / "out.bam",
        regions=ligate.Regions(["chr1"]),
        caller=ligate.CallerOptions(stand_call_conf=20.0, kmer_size=(15, 31)),
        settings=ligate.Settings(workers=1),
    )
    text = (tmp_path / "a" / "out.vcf").read_text()
    (stated,) = Provenance.of_vcf(VcfHeader.of(text[: text.index("\nchr1\t")]))
    assert stated.sizes[str(sample.reads)] == sample.reads.stat().st_size
    assert f"##source=ligate {ligate.__version__}\n##reference=file://{sample.reference}\n" in text
    (tmp_path / "b").mkdir()
    command_line(*stated.arguments, "-O", "other.vcf", "--workers", "1", "--shard-size", "9000000", cwd=tmp_path / "b")
    assert (tmp_path / "b" / "other.vcf").read_text() == text
    with pysam.AlignmentFile(tmp_path / "b" / "out.bam") as bam:
        assert shlex.split(bam.header["PG"][-1]["CL"])[1:] == list(stated.arguments[:-2])


def test_a_program_is_added_to_the_end_of_the_chain():
    header = BamHeader.from_text("@PG\tID:bwa\n@PG\tID:ligate\tPP:bwa\n")
    added = Provenance(("markdup",), {}, version="9").in_bam(header).text.splitlines()[2:]
    assert added == [
        "@PG\tID:ligate.1\tPN:ligate\tPP:ligate\tVN:9\tCL:ligate markdup",
    ]


def test_a_files_name_stays_text():
    name = '/a\n#CHROM\t">\\'
    provenance = Provenance(("call", "-R", name), {name: 1}, name)
    lines = provenance.in_vcf(VcfHeader.build([])).text.splitlines(keepends=True)
    assert len(lines) == 6 and lines[-1] == COLUMNS and "\t" not in "".join(lines[:-1])
    assert provenance.in_bam(BamHeader.from_text("")).text.count("\t") == 4
