import pytest

from ligate_fs.errors import InputError
from ligate_sink.formats.delimited import parse_list, parse_table, parse_titled_table, text_lines, whole_number


def lines(text):
    return text_lines([text.encode()], "t.txt")


def is_span(cells):
    return len(cells) > 2 and None not in map(whole_number, cells[1:3])


@pytest.mark.parametrize(
    "text",
    [
        "chr2\t12500\t15800\n",
        "chr2\t12 500\t15 800\r\n",
        "chr2 12,500 15,800 a;b;c\r",
        "\ufeff# made by hand\n\nchr2, 12500.0, 15800.00,,\n,,,,\n",
        '"chr2","12,500","15,800","a note\non two lines"\n',
        "chr2;12\xa0500;15800,0\n",
        "  chr2   12500   15800\t\n",
    ],
)
def test_a_row_reads_the_same_however_it_was_saved(text):
    [row] = parse_table(lines(text), "t.txt", is_span)
    assert (row.cells[0], row.integer(1), row.integer(2)) == ("chr2", 12_500, 15_800)


@pytest.mark.parametrize("cell", ["12 50", "1.000", "12.5", "1,25", "1.25E+04", "-5", "NA", "", "\u0663", "9" * 19])
def test_a_number_is_read_whole_or_refused(cell):
    [row] = parse_table(lines(f"#\n\nchr2\t{cell}\t15 800\n"), "t.txt", is_span)
    with pytest.raises(InputError, match=r"t\.txt, line 3: expected a whole number in column 2"):
        row.integer(1)


def test_a_line_break_in_a_quoted_cell_joins_no_words_or_digits():
    _, row = parse_table(lines('chr1,1,2\nchr1,"1\r\n2",30'), "t.txt", is_span)
    assert (row.cells, row.separator) == (["chr1", "1\n2", "30"], ",")


def test_an_open_quote_swallows_no_rows():
    with pytest.raises(InputError, match="line 1: a quoted cell is not closed"):
        list(parse_table(lines('chr1,1,2,"gene\nchr1,5,6,other\n'), "t.txt", is_span))


@pytest.mark.parametrize("separator", "\t;,")
@pytest.mark.parametrize("first_title", ["Sample ID", "#sample"])
def test_columns_are_found_by_title_and_cells_stay_text(separator, first_title):
    text = f"Run 7, May\n\n{first_title}!notes!FASTQ-1\n007!!a b.fq\nNA!fine\n".replace("!", separator)
    columns = {"fastq_1": (), "sample": ["sample_id"], "sex": ()}
    rows = list(parse_titled_table(lines(text), "t.txt", columns, ["sample", "fastq_1"]))
    assert [(row.number, row.cells) for row in rows] == [(4, ["a b.fq", "007", ""]), (5, ["", "NA", ""])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "needs a row of column titles that has sample, bam"),
        ("sample,bam,BAM\n", "line 1: more than one column is titled bam"),
        ("sample,bam\nSmith, J,a.bam\n", "line 2: it has 3 cells, but line 1 has 2 titles"),
    ],
)
def test_an_unclear_titled_table_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        list(parse_titled_table(lines(text), "t.txt", {"sample": (), "bam": ()}, ["sample", "bam"]))


def test_a_list_keeps_spaces_and_commas_within_an_item():
    rows = parse_list(lines('Path\n"a, b.vcf",,\n\n # old\n c d.vcf;\r\n'), "t.txt", ["path"])
    assert [row.cells for row in rows] == [["a, b.vcf"], ["c d.vcf"]]
