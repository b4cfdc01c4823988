"""The data sources' reader, without a JVM."""

import pytest

from harness.sink import sam_header, sam_lines, vcf_header, vcf_lines, write_shard
from ligate_fs.errors import InputError

pytest.importorskip("pyspark")

from ligate_sink.spark.options import Options
from ligate_sink.spark.reading import Reader


@pytest.mark.parametrize("indexed", [0, 20, 60, None])
@pytest.mark.parametrize("kind", ["VCF", "BAM"])
def test_a_stale_index_loses_no_row(tmp_path, kind, indexed):
    header, lines, name = (
        (vcf_header(), vcf_lines(90), "in.vcf.gz") if kind == "VCF" else (sam_header(), sam_lines(90), "in.bam")
    )
    write_shard(tmp_path / name, header, lines[:indexed])
    path = write_shard(tmp_path / name, header, lines, index=False)

    def count(options):
        reader = Reader(kind, Options({"path": path, **options}, None))
        return sum(len(batch) for partition in reader.partitions() for batch in reader.read(partition))

    expected = sum("chrUn\t" in line for line in lines)
    if indexed is None:
        assert count({"region": "chrUn"}) == expected > 0
    else:
        with pytest.raises(InputError, match=name):
            count({"region": "chrUn"})
