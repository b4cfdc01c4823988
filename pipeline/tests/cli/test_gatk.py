import click
import pytest

from harness.commands import ligate
from ligate.cli.gatk.arguments import parse_arguments
from ligate.cli.gatk.tools import TOOLS
from ligate.cli.gatk.translation import translate


def translated(line):
    name, *words = line.split()
    return " ".join(translate(name, TOOLS[name], parse_arguments(words))[1])


@pytest.mark.parametrize(
    "line",
    [
        "--INPUT a.bam --OUTPUT b.bam --METRICS_FILE m --REMOVE_DUPLICATES true",
        "-I a.bam -O b.bam -M m -REMOVE_DUPLICATES --TMP_DIR . --FLOW_MODE false",
        "INPUT=a.bam O= b.bam M=m REMOVE_DUPLICATES=true MAX_RECORDS_IN_RAM=5 VALIDATION_STRINGENCY=SILENT",
        "I=c.bam I=null I=a.bam O=b.bam M=m REMOVE_DUPLICATES=true",
    ],
)
def test_every_spelling_gives_one_command_line(line):
    expected = "--input=a.bam --output=b.bam --metrics-file=m --remove-all-duplicates=true --workers=1"
    assert translated(f"MarkDuplicates {line}") == expected


def test_arguments_and_inputs_come_from_files_as_people_save_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.list").write_bytes(b'\xef\xbb\xbfa.bam\r\n\r\n"b c.bam"\r\n')
    (tmp_path / "words").write_bytes(b'\xef\xbb\xbf# the usual\r\n-I in.list\t-L in.list\r\n\r\n-O "o p.vcf"\r\n')
    assert translated("HaplotypeCaller --arguments_file words --global-qscore-prior -1.0") == (
        "--input=a.bam --input=b c.bam --intervals=in.list --output=o p.vcf --global-qscore-prior=-1.0 --workers=1"
    )
    (tmp_path / "words").write_text("--arguments_file words")
    with pytest.raises(click.UsageError, match="names itself"):
        translated("HaplotypeCaller --arguments_file words")


@pytest.mark.parametrize(
    ("spark", "ours"),
    [
        ("", ""),
        ("--spark-master local[3] --conf a=b", "--workers=3"),
        ("-- --spark-runner SPARK --spark-master yarn --conf a=b", "--spark-master=yarn --conf=a=b"),
    ],
)
def test_a_local_spark_master_becomes_workers(spark, ours):
    assert translated(f"MarkDuplicatesSpark {spark}") == ours


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("Mutect2 -I a.bam", "Mutect2"),
        ("HaplotypeCaller --dragen-mode", "dragen-mode"),
        ("HaplotypeCaller --read-filter OverclippedReadFilter", "read-filter"),
        ("MarkDuplicates BARCODE_TAG=RX", "BARCODE_TAG"),
        ("ApplyBQSR -I", "I needs a value"),
    ],
)
def test_what_would_change_a_result_is_refused_by_name(line, named):
    assert named in ligate("gatk", "--java-options", "-Xmx4g", *line.split(), check=False).stderr


@pytest.mark.parametrize("line", ["-I in.LIST -O o.bam -M ./in.LIST", "--arguments_file in.LIST -O o.bam -M in.LIST"])
def test_a_file_of_arguments_or_inputs_is_not_overwritten(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.LIST").write_text("-I a.bam")
    assert "is also an input" in ligate("gatk", "MarkDuplicates", *line.split(), check=False).stderr


@pytest.mark.parametrize("words", ["--min-pruning 99999999999999999999", "-stand-call-conf inf"])
def test_a_number_that_gatk_could_not_hold_is_refused(words):
    line = f"HaplotypeCaller -I a.bam -R r.fa -O o.vcf {words}"
    assert "must be" in ligate("gatk", *line.split(), check=False).stderr
