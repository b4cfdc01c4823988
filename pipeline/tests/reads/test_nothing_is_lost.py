"""The commands that write reads write all of them, and that changes no call and no table."""

from collections import Counter

import pysam
import pytest

import ligate
from harness.commands import vcf_records
from ligate.germline.settings import Regions, Settings
from ligate.simulation import simulate

EXONS = Regions(["chr1:2001-3500", "chr1:3651-4200", "chr2:1-900"])


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """With malformed reads throughout, and a read group that has no read on the exons."""
    folder = tmp_path_factory.mktemp("lossless")
    made = simulate(folder, length=12_000)
    with pysam.AlignmentFile(made.reads) as source:
        header = source.header.to_dict()
        header["RG"].append(header["RG"][0] | {"ID": "far", "PU": "far"})
        with pysam.AlignmentFile(folder / "odd.bam", "wb", header=header) as out:
            for number, read in enumerate(source):
                if number % 50 == 0:
                    read.query_qualities = None
                elif number % 50 == 1:
                    read.query_sequence = None
                elif number % 50 == 2 and not read.is_unmapped:
                    read.cigarstring = "75M40N75M"
                elif read.reference_id == 1 and read.reference_start > 5000:
                    read.set_tag("RG", "far")
                out.write(read)
    pysam.index(str(folder / "odd.bam"))
    return folder / "odd.bam", made.reference, made.known


def records(path):
    with pysam.AlignmentFile(path) as reads:
        return Counter((read.query_name, read.flag & ~1024, read.cigarstring, read.query_sequence) for read in reads)


@pytest.mark.parametrize(("regions", "shard_size"), [(EXONS, None), (EXONS, 20_000), (Regions(), 20_000)])
def test_run(sample, regions, shard_size, tmp_path):
    common = {"regions": regions, "settings": Settings(workers=1, shard_size=shard_size)}
    plain = ligate.run(*sample, tmp_path / "plain.vcf.gz", **common)
    both = ligate.run(*sample, tmp_path / "both.vcf.gz", output_bam=tmp_path / "out.bam", **common)
    assert records(tmp_path / "out.bam") == records(sample[0])
    assert both.table.report() == plain.table.report()
    calls = vcf_records((tmp_path / "both.vcf.gz").read_bytes())
    assert calls and calls == vcf_records((tmp_path / "plain.vcf.gz").read_bytes())


def test_recalibration(sample, tmp_path):
    settings, table = Settings(workers=1), tmp_path / "table"
    ligate.recalibrate(*sample, tmp_path / "all.bam", table=table, regions=EXONS, settings=settings)
    assert records(tmp_path / "all.bam") == records(sample[0])
    assert (
        table.read_text()
        == ligate.recalibrate(*sample, table=table.with_name("t"), regions=EXONS, settings=settings).table.report()
    )

    ligate.apply_bqsr(sample[0], table, tmp_path / "chr1.bam", regions=Regions(["chr1"]), settings=settings)
    pysam.view("-b", "-o", str(tmp_path / "expected.bam"), str(sample[0]), "chr1", catch_stdout=False)
    assert records(tmp_path / "chr1.bam") == records(tmp_path / "expected.bam")
