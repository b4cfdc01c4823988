"""A full run's output is the plain pipe's, whatever the format and however it is cut."""

import functools
import gzip
import http.server
import threading

import pytest

from harness.tuning import fasta, fastq, numbers, script, shell, write_pipeline
from ligate.tune import Tuner
from ligate.tune.errors import ToolError
from ligate_fs.errors import InputError

VCF = b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n" + b"".join(
    b"chr1\t%d\t.\tA\tG\t%d\tPASS\t.\n" % (n + 1, n % 50) for n in range(200)
)
SAM = b"@HD\tVN:1.6\n@SQ\tSN:c\tLN:999\n" + b"".join(
    b"q%d\t0\tc\t%d\t60\t1M\t*\t0\t0\tA\tI\n" % (n // 3, n + 1) for n in range(200)
)


def output(folder, name, data, *stages, sample=None, **top):
    (folder / name).write_bytes(data)
    with Tuner(write_pipeline(folder, name, *stages, **{"batch_size": 1000} | top)) as tuner:
        result = tuner.run(sample=sample, output=folder / "out")
    return (folder / "out").read_bytes(), result


@pytest.mark.parametrize(
    ("name", "data", "commands"),
    [
        ("in.fa", fasta(100), ["tr ACGT acgt", "grep '>'", "cut -c2-"]),
        ("in.fa", fasta(100)[:-1], ["cat", "cat"]),
        ("in.fa", b"\xef\xbb\xbf\r\n" + fasta(100).replace(b"\n", b"\r\n"), ["cat", "cat"]),
        ("in.fa", b"", ["cat", "cat"]),
        ("in.FQ", fastq(200) + b"\n\n", ["cat", "awk 'NR % 4 == 2'"]),
        ("in.txt", numbers(2000), ["grep 199", "sed p"]),
        ("in.txt", numbers(2000), ["tr -d '\\n'", "wc -c"]),
        ("in.vcf", VCF, ["awk '/^#/ || $6 > 40'", "cat"]),
        ("in.vcf", VCF, ["awk '/^#/ || $6 > 99'", "cat"]),
        ("in.vcf", VCF, ["cut -f2,6", "cat"]),
        ("in.vcf", VCF, ["sed 's/^/x/'", "cat"]),
        ("in.sam", SAM, ["grep -v q1", "grep -v ^@", "cut -f1"]),
    ],
    ids=lambda value: " | ".join(value) if isinstance(value, list) else "",
)
def test_batches_give_the_plain_pipes_bytes(tmp_path, name, data, commands):
    found, result = output(tmp_path, name, data, *commands)
    assert found == shell(" | ".join(commands), data)
    assert result.stages[0].computed > 3 or not data


def test_a_stage_gets_all_its_input_unless_it_says_otherwise(tmp_path):
    found, result = output(tmp_path, "in.txt", numbers(2000), "rev", {"run": "sort"}, "rev", {"run": "head -3"})
    assert found == shell("rev | sort | rev | head -3", numbers(2000))
    assert [stage.computed > 1 for stage in result.stages] == [True, False, True, False]


def test_output_in_another_format_goes_on_whole_until_it_is_declared(tmp_path):
    names = {"run": "sed -n 's/^>//p'", "split": "records"}
    found, result = output(tmp_path, "in.fa", fasta(100), names, "wc -l")
    assert found.split() == [b"100"] and "gets it whole" in result.stages[0].note
    assert len(output(tmp_path, "in.fa", fasta(100), names | {"format": "lines"}, "wc -l")[0].split()) > 3


def test_binary_output_is_not_cut_at_newlines(tmp_path):
    assert output(tmp_path, "in.txt", numbers(9000), {"run": "gzip -n"}, "gzip -d")[0] == numbers(9000)


def test_merge_rules(tmp_path):
    total = {"run": "wc -l", "split": "records", "merge": "awk '{ n += $1 } END { print n }'"}
    assert output(tmp_path, "in.txt", numbers(2000), total)[0] == b"2000\n"
    titled = {"run": "awk 'BEGIN { print \"n\" } 1'", "split": "records", "header": 1}
    assert output(tmp_path, "in.txt", numbers(2000), titled, "tr n N")[0] == b"N\n" + numbers(2000)
    table = b"id\n" + numbers(2000)
    assert output(tmp_path, "in.csv", table, "awk 'NR == 1 || /7/'", header=1)[0] == shell(
        "awk 'NR == 1 || /7/'", table
    )


def test_groups_stay_together(tmp_path):
    found, result = output(tmp_path, "in.sam", SAM, "cat", {"run": "awk '/^@/ || !seen[$1]++'", "split": "groups"})
    assert found == shell("awk '/^@/ || !seen[$1]++'", SAM) and result.stages[1].computed > 3


def test_headers_that_differ_between_batches_are_refused(tmp_path):
    with pytest.raises(InputError, match="different header for each batch"):
        output(tmp_path, "in.txt", numbers(2000), {"run": "sed 1p", "split": "records", "header": 1})


def test_files_in_place_of_streams(tmp_path):
    assert output(tmp_path, "in.fa", fasta(50), "cp {input} {output}", "dd of={output}", "cat {input}")[0] == fasta(50)
    with pytest.raises(ToolError, match=r"did not write \{output\}"):
        output(tmp_path, "in.fa", fasta(50), "true {output}")


def test_values_are_arguments_and_never_shell_text(tmp_path):
    nasty = "a b; touch pwned $(touch pwned) {input} '\""
    assert (
        output(tmp_path, "in.txt", b"", {"run": "printf [%s] {v}", "params": {"v": nasty}})[0] == f"[{nasty}]".encode()
    )
    with pytest.raises(InputError, match="would become shell text"):
        output(tmp_path, "in.txt", b"", {"run": "bash -ec 'echo {v}'", "params": {"v": nasty}})
    assert not (tmp_path / "pwned").exists()


def test_gzip_and_a_web_address(tmp_path):
    packed = gzip.compress(fastq(100)) + gzip.compress(fastq(50))
    assert output(tmp_path, "in.fq.gz", packed, "cat")[0] == fastq(100) + fastq(50)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with Tuner(write_pipeline(tmp_path, f"http://127.0.0.1:{server.server_port}/in.fq.gz", "cat")) as tuner:
                assert tuner.read(tuner.run()) == fastq(100) + fastq(50)
        finally:
            server.shutdown()


def pairs(folder, first, second, *stages):
    (folder / "1.fq").write_bytes(first)
    (folder / "2.fq.gz").write_bytes(gzip.compress(second))
    return Tuner(write_pipeline(folder, ["1.fq", "2.fq.gz"], *stages, batch_size=1000))


def test_the_pair_is_the_record(tmp_path):
    script(tmp_path / "swap", 'cp "$1" "$4"; cp "$2" "$3"')
    with pairs(
        tmp_path, fastq(90, "/1") + b"\n", fastq(90, "/2")[:-1], "./swap {input1} {input2} {output1} {output2}"
    ) as tuner:
        result = tuner.run()
        lines = tuner.read(result).splitlines(keepends=True)
        assert b"".join(line for at, line in enumerate(lines) if at % 8 < 4) == fastq(90, "/2")
        assert b"".join(line for at, line in enumerate(lines) if at % 8 >= 4) == fastq(90, "/1")
        assert shell(tuner.export(result.version)) == b"".join(lines)
        names = tuner.read(tuner.run(sample=20), "input").splitlines()[::4]
    assert len(names) == 40 and [name.replace(b"/1", b"/2") for name in names[::2]] == names[1::2]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (fastq(89), "the second file ends after 89 reads"),
        (fastq(90).replace(b"@r40\n", b"@x\n"), "pair 41: .*r40 is not followed"),
    ],
)
def test_mates_that_do_not_match_are_refused(tmp_path, second, message):
    with pairs(tmp_path, fastq(90), second, "cat") as tuner, pytest.raises(InputError, match=message):
        tuner.run()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("in.fq", fastq(100) + b"@x\nAC\n", "in.fq, line 401: .* cut off"),
        ("in.fq", fastq(100) + b"@x\nAC\n+\nI", "line 404: .*qualities"),
        ("in.fq", fastq(100) + b"\n" + fastq(1), "line 401: .*begin with @"),
        ("in.fa", fastq(3), "line 1: not valid as fasta"),
        ("in.fa", fasta(3).decode().encode("utf-16"), "UTF-16"),
        ("in.fa", fasta(3).replace(b"\n", b"\r"), "carriage return"),
        ("in.fa.gz", gzip.compress(fasta(99))[:-20], "truncated"),
        ("in.vcf", VCF.replace(b"\t", b" "), "line 3: .*8 columns"),
        ("in.vcf", VCF.replace(b"\n", b"\r"), "carriage return"),
        ("in.bam", SAM, "is not BAM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_place(tmp_path, name, data, message):
    with pytest.raises(InputError, match=message):
        output(tmp_path, name, data, "cat")
    assert not (tmp_path / "out").exists()
