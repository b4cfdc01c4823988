import pytest

from ligate.study.sheet import Sample, read_sheet
from ligate_fs.errors import InputError

ROWS = [
    ["patient", "sample", "sex", "status", "lane", "fastq_1", "fastq_2", "bam", "gvcf"],
    ["p1", "007", "XY", "0", "1", "reads/a1.fq", "reads/a2.fq", "", ""],
    ["p2", "NA", "NA", "0", "", "", "", "b c.bam", ""],
    ["p1", "007", "", "", "2", "reads/b1.fq", "reads/b2.fq", "", ""],
    ["", "1E5", "xx", "", "", "NA", "", "", "../c.g.vcf"],
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "study" / "reads").mkdir(parents=True)
    for name in ("reads/a1.fq", "reads/a2.fq", "reads/b1.fq", "reads/b2.fq", "b c.bam", "../c.g.vcf"):
        (tmp_path / "study" / name).touch()
    return tmp_path / "study"


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: "".join(",".join(row) + "\n" for row in rows),
        lambda rows: "\ufeffOur study;;\r\n;;\r\n" + "".join(";".join(row) + ";\r\n" for row in rows) + ";;;\r\n",
        lambda rows: "\r".join("\t".join(f'"{cell}"' for cell in row) for row in [map(str.upper, rows[0]), *rows[1:]]),
    ],
)
def test_as_spreadsheets_save_it(folder, save):
    (folder / "samples.csv").write_bytes(save(ROWS).encode())
    lanes = [tuple(str(folder / "reads" / f"{lane}{mate}.fq") for lane in "ab") for mate in (1, 2)]
    assert read_sheet(folder / "samples.csv", None) == [
        Sample("007", "p1", "male", "fastq", *lanes),
        Sample("NA", "p2", None, "reads", (str(folder / "b c.bam"),), ()),
        Sample("1E5", "", "female", "gvcf", (str(folder.parent / "c.g.vcf"),), ()),
    ]


def test_all_mistakes_at_once(folder):
    mistaken = [
        ("p,a,XZ,,,,,b c.bam,", "sex must be XX, XY or NA"),
        ("p,b,,1,,reads/a1.fq,,,", "b is a tumour"),
        ("p,,,,,reads/a2.fq,,,", "it names no sample"),
        ("p,../c,,,,,,,../c.g.vcf", "the sample '../c' cannot name a folder"),
        ("p,d,,,,,,,", "give one of fastq_1, bam, cram, gvcf"),
        ("p,e,XX,,1,,,none.bam,", "there is no file"),
        ("p,e,XY,,2,,,reads/b1.fq,", "e has another sex on line 7"),
        ("p,E,,,,,,reads/b2.fq,", "E differs only in case"),
        ("p,f,,,,,,b c.bam,", f"{folder}/b c.bam is given twice: also on line 2"),
        ("Müller,g,,,,,,samples.csv,", "it has a letter that is not in UTF-8"),
    ]
    (folder / "samples.csv").write_text("\n".join([",".join(ROWS[0]), *(row for row, _ in mistaken)]), "cp1252")
    with pytest.raises(InputError) as raised:
        read_sheet(folder / "samples.csv", None)
    said = str(raised.value).splitlines()[1:]
    assert len(said) == len(mistaken)
    for number, (line, (_, message)) in enumerate(zip(said, mistaken), 2):
        assert line.startswith(f"  line {number}: {message}")


def test_relative_paths_in_a_bucket(moto_store):
    moto_store.put("study/samples.csv", b"sample,cram\na,../reads/a.cram\n")
    moto_store.put("reads/a.cram", b"")
    (sample,) = read_sheet(moto_store.url("study/samples.csv"), moto_store.options)
    assert sample.files == (moto_store.url("reads/a.cram"),)
