"""Figures, comparisons, sweeps and exports."""

import pytest

from harness.commands import tool
from harness.tuning import keep, numbers, shell
from ligate.tune.analysis.comparing import split_values, sweep_points
from ligate.tune.analysis.views import extrapolate
from ligate_fs.errors import InputError

DATA = numbers(1000)
HEADER = '##fileformat=VCFv4.2\n##contig=<ID=chr20>\n##FILTER=<ID=low,Description="">\n'
HEADER += "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
SITES = [("A", "G"), ("C", "T,A"), ("AT", "A,ATT"), ("ATT", "GTT,A"), ("AC", "GT"), ("G", "*,A"), ("ATG", "C")]
VCF = HEADER + "".join(
    f"chr20\t{10 * n}\t.\t{ref}\t{alt}\t{n}\t{'low' if n == 1 else '.'}\t.\n" for n, (ref, alt) in enumerate(SITES, 1)
)


def test_history_is_a_tree_that_can_be_named_compared_and_exported(make, tmp_path):
    tuner = make(keep(), {"run": "sort -o {output} {input}"})
    for value in "787":
        tuner.run({"s1.x": value})
    tuner.run({"s1.x": "[a 9]'*"}, sample=100)
    tuner.annotate(2, name="eights")
    assert [(version.number, version.parent) for version in tuner.history()] == [(1, None), (2, 1), (3, 1)]
    found = tuner.compare("v1", "eights")
    assert found["changes"] == ["s1: x 7 → 8"] and found["stages"][0]["lost"]["count"] == 9**3 - 8**3
    assert "8" in found["stages"][0]["lost"]["names"] and "7" in found["stages"][0]["gained"]["names"]
    assert shell(tuner.export(3)) == shell("grep -v 9 | sort", DATA)
    (tmp_path / "pipeline.toml").write_text(tuner.export("eights", "toml"))
    assert tuner.run().version == 2
    make("cat")
    assert tuner.read(tuner.restore(1)) == shell("grep -v 7 | sort", DATA)
    with pytest.raises(InputError, match="did you mean 'eights'"):
        tuner.restore("eight")


def test_sweep_follow_and_check(make):
    tuner = make(keep(), "head -60")
    points = tuner.sweep({"s1.x": ["1", "x"]}, sample=50)
    assert points[0]["figures"]["lines"] < points[1]["figures"]["lines"] == 50 and not tuner.history()
    assert tuner.run({"s1.x": "x"}, sample=50).reused
    stages = tuner.follow(tuner.run(), "17")["stages"]
    assert [(stage["records"], stage["dropped"]) for stage in stages] == [(["17"], False), ([], True), ([], False)]
    assert tuner.check() == {"s1": True, "s2": False}


@pytest.mark.parametrize(
    ("command", "result", "tally"),
    [
        ("awk '{ print \"a b;\" $1 % 2 }'", {"show": "taxa"}, {"a b;0": 500, "a b;1": 500}),
        ("awk '{ print \"  2 x y\" }'", {"show": "counts", "column": 2, "weight": 1}, {"x y": 2000}),
        ("awk '{ print \"n\\t\" length }'", {"show": "histogram", "column": 2}, {"3": 900, "2": 90, "1": 10}),
    ],
)
def test_views(make, command, result, tally):
    tuner = make(command, result=result)
    assert tuner.view(run := tuner.run()).tally == tally
    if result["show"] == "taxa":
        assert tuner.krona(run) == "500\ta b\t0\n500\ta b\t1\n"


def test_a_median_is_exact_and_only_sums_of_independent_records_are_scaled_up(make, tmp_path):
    (tmp_path / "in.fa").write_text("".join(f">r{n}\n{'A' * n}\n" for n in range(1200, 1269)))
    tuner = make("cat", input="in.fa", batch_size=9000)
    assert tuner.view(tuner.run()).figures == {"sequences": 69, "median": 1234}
    result = tuner.run(sample=23)
    assert extrapolate(result, tuner.view(result)) == {"sequences": 69}
    tuner = make("cut -c1", {"run": "sort"}, {"run": "uniq -c"})
    result = tuner.run(sample=100)
    assert extrapolate(result, tuner.view(result)) == {}


def test_a_table_has_its_titles_and_a_lone_number_is_a_figure(make):
    tuner = make("cat", header=1)
    assert tuner.view(tuner.run(sample=5)).rows[0] == ["0"]
    tuner = make({"run": "grep -c {x}", "params": {"x": 7}})
    assert [point["figures"]["value"] for point in tuner.sweep({"s1.x": [7, 77]})] == [271, 19]


def test_records_of_one_name_count_as_changed_and_a_new_order_is_told(make, tmp_path):
    (tmp_path / "in.fa").write_text(">a\nAA\n>a\nAA\n>b\nCC\n>c\nGG\n")
    tuner = make({"run": "sed {edit}", "params": {"edit": "s/x//"}}, input="in.fa")
    for edit in ("s/x//", "1,2d;s/CC/TT/;s/>c/>d/"):
        tuner.run({"s1.edit": edit})
    (found,) = tuner.compare(1, 2)["stages"]
    assert [found[kind]["names"] for kind in ("lost", "gained", "changed")] == [["a", "c"], ["d"], ["b"]]
    tuner = make({"run": "sort {order}", "params": {"order": "-n"}})
    (found,) = tuner.compare(tuner.run().version, tuner.run({"s1.order": "-nr"}).version)["stages"]
    assert found["reordered"] and not found["lost"]["count"]


def test_versions_are_compared_on_a_sample_unless_both_have_run_on_everything(make):
    tuner = make(keep())
    tuner.run(sample=100)
    tuner.run({"s1.x": "8"})
    assert tuner.compare(1, 2)["sample"] == 100
    tuner.run()
    assert tuner.compare(1, 2)["sample"] is None


def test_variants_are_counted_as_by_bcftools_and_found_by_any_allele(make, tmp_path):
    (tmp_path / "in.vcf").write_text(VCF)
    tuner = make("cat", input="in.vcf")
    figures, stats = tuner.view(result := tuner.run()).figures, tool("bcftools", "stats", tmp_path / "in.vcf")
    for name, title in (("variants", "records"), ("SNVs", "SNPs"), ("indels", "indels")):
        assert f"number of {title}:\t{figures[name]}\n" in stats
    transitions, transversions = map(int, stats.partition("\nTSTV\t0\t")[2].split()[:2])
    assert figures["Ti/Tv"] == transitions / transversions and figures["filtered"] == 1
    for name in ("chr20:20:C:A", "chr20:20", "chr20:20:C:T,A", "chr20:40:A:G"):
        assert [stage["count"] for stage in tuner.follow(result, name)["stages"]] == [1, 1]
    assert "filtered as low" in tuner.follow(result, "chr20:10:A:G")["site"]["verdict"]


def test_a_truth_set_with_other_contig_names_is_refused_and_no_calls_have_no_precision(make, tmp_path):
    (tmp_path / "in.vcf").write_text(VCF)
    (tmp_path / "truth.vcf").write_text(VCF.replace("chr20", "20"))
    tuner = make("grep ^#", input="in.vcf", result={"truth": "truth.vcf"})
    with pytest.raises(InputError, match="name contigs differently"):
        tuner.view(tuner.run())
    (tmp_path / "truth.vcf").write_text(VCF)
    figures = tuner.view(tuner.run()).figures
    assert (figures["precision"], figures["recall"], figures["F1"]) == (None, 0, 0)


def test_a_sweep_takes_commas_goes_past_a_failure_and_refuses_one_parameter_twice(make):
    assert split_values('1, "10,25", x') == ["1", "10,25", "x"]
    tuner = make(keep())
    points = tuner.sweep({"s1.x": ["[", "1"]}, sample=50)
    assert "exit status 2" in points[0]["error"] and points[1]["figures"]["lines"] < 50
    with pytest.raises(InputError, match="on both axes"):
        sweep_points(tuner.request(), [("s1.x", "1"), ("s1.x", "2")])
