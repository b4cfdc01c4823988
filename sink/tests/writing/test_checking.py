"""What is written as VCF can be read: the header gains what it lacks, and unreadable records are refused."""

import pysam
import pytest

from harness.sink import UNDECLARED_LINES, UNREADABLE_FIELDS, names_in, text_of, vcf_header, vcf_line
from ligate_fs.errors import InputError
from ligate_sink import write_vcf
from ligate_sink.formats.vcf.header import VcfHeader

HEADER = vcf_header()


@pytest.mark.parametrize("sharded", [False, True])
def test_the_header_gains_what_the_records_use(tmp_path, sharded):
    written = write_vcf([[line] for line in UNDECLARED_LINES], tmp_path / "out.vcf.gz", HEADER, sharded=sharded)
    for file in written.files:
        header = VcfHeader.of([line for line in text_of(file).splitlines() if line[0] == "#"])
        shapes = {
            (kind, key): (line.fields["Number"], line.fields["Type"])
            for kind in ("INFO", "FORMAT")
            for key, line in header.definitions(kind).items()
            if key not in ("END", "NOTE", "GT")
        }
        assert shapes == {
            ("INFO", "DB"): ("0", "Flag"),
            ("INFO", "MIXED"): (".", "String"),
            ("INFO", "AF"): ("A", "Float"),
            ("FORMAT", "DP"): ("1", "Integer"),
            ("FORMAT", "own"): (".", "String"),
        }
        assert (list(header.definitions("FILTER")), list(header.lengths)[-1]) == (["LowQD", "q10"], "new")
    whole = write_vcf([UNDECLARED_LINES], tmp_path / "whole.vcf.gz", HEADER).url
    assert sharded or text_of(whole) == text_of(written.url)
    assert [record.pos for record in pysam.VariantFile(whole).fetch("chr1", 1, 9)] == [2]


def test_contigs_are_left_to_the_index_if_the_header_lists_none(tmp_path):
    header, line = vcf_header({}), vcf_line("z", 1)
    assert text_of(write_vcf([line], tmp_path / "out.vcf.gz", header).url) == header + line
    assert "##contig=<ID=z>" in text_of(write_vcf([line], tmp_path / "out.vcf.gz", header, index=False).url)


@pytest.mark.parametrize(("fields", "message"), UNREADABLE_FIELDS.items())
def test_an_unreadable_record_is_refused(tmp_path, fields, message):
    with pytest.raises(InputError, match=f"partition 0.*{message}"):
        write_vcf([vcf_line("chr1", 1), "chr1\t5\t" + fields.replace("|", "\t")], tmp_path / "out.vcf.gz", HEADER)
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("line", ["ID=X,Type=Float,Number=1", "ID=X,Number=1,Type=Double", "ID=X,Number=1"])
def test_an_unreadable_header_is_refused(tmp_path, line):
    with pytest.raises(InputError, match="ID, Number and Type"):
        write_vcf([], tmp_path / "out.vcf", vcf_header(extra=f'##INFO=<{line},Description="">\n'))
