"""Typed INFO fields and genotypes, and writing them back."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import ligate_fs
from harness.sink import vcf_header
from ligate_fs.errors import InputError
from ligate_sink import write_vcf
from ligate_sink.conversion.typed_vcf import new_key_lines, to_typed
from ligate_sink.formats.vcf.header import VcfHeader, key_line
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.splits import Split, read_split

KEYS = ["INFO DP 1 Integer", "INFO AF A Float", "INFO DB 0 Flag", "FORMAT AD R Integer", "FORMAT GQ 1 Integer"]
EXTRA = "".join(key_line(*key.split(), "") + "\n" for key in KEYS)
HEADER = vcf_header(samples="xy", extra=EXTRA)
LINES = [
    "chr1 5 . A C,G 9 . AF=0.50,.;DB;DP=7;OWN=1 GT:AD:own 0|1:3,.,0:a ./.",
    "chr1 6 . A C . . DP=many;NOTE=. GT:GQ:AD 0/1|1:.:. 1:+20",
    "chr1 7 . A . . . . . . .",
]


def typed(path):
    file = InputFile.open(ligate_fs.open_source(path))
    return [to_typed(batch, file.format.header) for batch in read_split(file, Split(0, file.source.size), None)]


def written(tmp_path, batches, header=HEADER):
    write_vcf([batches], tmp_path / "out.vcf", header)
    return [line for line in (tmp_path / "out.vcf").read_text().split("\n")[:-1] if line[0] != "#"]


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "in.vcf").write_text(HEADER + "\n".join(LINES).replace(" ", "\t"))
    return pa.Table.from_batches(typed(tmp_path / "in.vcf")).combine_chunks()


def tails(tmp_path, rows, header=HEADER):
    return [" ".join(line.split("\t")[7:]) for line in written(tmp_path, rows, header)]


def test_values_have_the_types_of_the_header(rows):
    assert rows.select(["INFO_DP", "INFO_AF", "INFO_DB"]).to_pydict() == {
        "INFO_DP": [7, None, None],
        "INFO_AF": [[0.5, None], None, None],
        "INFO_DB": [True, False, False],
    }
    assert [[list(one.values())[:5] for one in row] for row in rows["genotypes"].to_pylist()] == [
        [["x", [0, 1], True, [3, None, 0], None], ["y", [-1, -1], False, None, None]],
        [["x", [0, 1, 1], True, None, None], ["y", [1], False, None, 20]],
        [["x", None, None, None, None], ["y", None, None, None, None]],
    ]


def test_unchanged_rows_are_written_back_to_the_letter(tmp_path, rows):
    for first in 0, 1:
        assert written(tmp_path, rows.slice(first)) == [line.replace(" ", "\t") for line in LINES[first:]]


def test_changed_added_and_dropped_info_columns(tmp_path, rows):
    changed = rows.set_column(rows.schema.get_field_index("INFO_DP"), "INFO_DP", pc.add(rows["INFO_DP"], 1))
    changed = changed.drop_columns("INFO_DB").append_column("INFO_NEW", pa.array([None, None, [1.5, 2.0]]))
    assert [tail.split()[0] for tail in tails(tmp_path, changed)] == [
        "AF=0.50,.;DP=8;OWN=1",
        "DP=many;NOTE=.",
        "NEW=1.5,2",
    ]
    (line,) = new_key_lines(changed.schema, VcfHeader.of(HEADER))
    assert line.startswith("##INFO=<ID=NEW,Number=.,Type=Float,")
    with pytest.raises(InputError, match="%3B"):
        written(tmp_path, rows.append_column("INFO_X", pa.array(["a;b"] * 3)))


def test_changed_and_reordered_genotypes(tmp_path, rows):
    def with_genotypes(change):
        genotypes = pa.array(map(change, rows["genotypes"].to_pylist()), rows.schema.field("genotypes").type)
        return rows.set_column(rows.schema.get_field_index("genotypes"), "genotypes", genotypes)

    changed = with_genotypes(lambda row: [row[0], row[1] | {"calls": [1, -1], "GQ": 5}])
    assert [tail.partition(" ")[2] for tail in tails(tmp_path, changed)] == [
        "GT:AD:own:GQ 0|1:3,.,0:a:. 1/.:.:.:5",
        "GT:AD:GQ 0/1|1:.:. 1/.:.:5",
        "GT:GQ .:. 1/.:5",
    ]
    swapped = with_genotypes(lambda row: row[::-1])
    assert tails(tmp_path, swapped, vcf_header(samples="yx", extra=EXTRA))[0].endswith("GT:AD:own ./. 0|1:3,.,0:a")
    with pytest.raises(InputError, match="header's samples"):
        written(tmp_path, swapped)


def test_rows_made_from_typed_values_alone(tmp_path):
    site = {"chrom": "chr1", "pos": 5, "ref": "A", "alt": ["C"], "INFO_DP": 3, "INFO_DB": True}
    genotypes = [{"calls": [0, 1], "AD": [1, 2]}, {"calls": [1, 1], "AD": None}]
    assert tails(tmp_path, [site | {"genotypes": genotypes}]) == ["DP=3;DB GT:AD 0/1:1,2 1/1:."]


def test_real_and_specification_files_lose_nothing(shared_data, tmp_path):
    files = [*shared_data.glob("formats/vcf/*/passed/*.vcf"), *shared_data.glob("formats/real/*.vcf.bgz")]
    for path in sorted(files):
        file = InputFile.open(ligate_fs.open_source(path))
        assert written(tmp_path, typed(path), file.format.text) == b"".join(file.body_lines()).decode().splitlines()
