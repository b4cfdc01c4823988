"""Small cases whose right calls are known, among them the inputs that broke other callers."""

import pickle
import tracemalloc

import pytest

from harness.calling import CONTIG, Case, other_base, overlapping_in, random_bases, tile
from ligate.caller.active_regions import windows
from ligate.caller.active_regions.activity import ActivityModel
from ligate.caller.options import CallerOptions
from ligate.intervals import Intervals
from ligate_fs.errors import InputError

REFERENCE = random_bases(1200)


def snv(position, reference=REFERENCE):
    return position, reference[position], other_base(reference[position])


def deletion(position, size):
    assert REFERENCE[position] != REFERENCE[position + size], "it would shift left"
    return position, REFERENCE[position : position + size + 1], REFERENCE[position]


def written(edit, *genotypes):
    return edit[0] + 1, *edit[1:], *genotypes


def diploid(one, two, reference=REFERENCE, **more):
    group = more.get("group", "a")
    return tile(reference, one, f"{group}x", **more) + tile(reference, two, f"{group}y", start=5, **more)


def test_snvs_and_indels_get_their_genotypes(tmp_path):
    insertion = 900, REFERENCE[900], REFERENCE[900] + "GATTACA" + other_base(REFERENCE[900])
    case = Case(tmp_path, REFERENCE, diploid([snv(200), snv(450), deletion(702, 15)], [snv(450), insertion]))
    assert case.calls() == [
        written(snv(200), "0/1"),
        written(snv(450), "1/1"),
        written(deletion(702, 15), "0/1"),
        written(insertion, "0/1"),
    ]
    (result,) = case.results()
    assert [result.counts[name] for name in ("snvs", "indels", "regions")] == [2, 2, 4]
    assert result.counts["transitions"] + result.counts["transversions"] == 2


def test_annotations_count_the_reads(tmp_path):
    (record,) = Case(tmp_path, REFERENCE, diploid([snv(452)], [])).records()
    assert record.samples[0] | {"PL": ""} == {"GT": "0/1", "AD": "10,10", "DP": "20", "GQ": "99", "PL": ""}
    expected = {"AC": "1", "AF": "0.500", "AN": "2", "DP": "20", "FS": "0.000", "MQ": "60.00", "SOR": "0.693"}
    assert {key: record.info[key] for key in expected} == expected
    assert float(record.info["QD"]) == pytest.approx(float(record.qual) / 20, abs=0.006)


def test_high_quality_by_depth_is_replaced_the_same_way_each_time(tmp_path):
    close = [snv(450), snv(455)]
    case = Case(tmp_path, REFERENCE, diploid(close, close, quality="K"))
    records = case.records()
    assert all(float(record.qual) / int(record.samples[0]["DP"]) > 35 for record in records)
    assert len({record.info["QD"] for record in records}) == 2
    assert all(15 < float(record.info["QD"]) < 45 for record in records)
    assert case.records(cuts=[453]) == records


@pytest.mark.parametrize("cuts", [(), (703,), (708,), (705, 709, 712)])
def test_snv_under_a_deletion_that_crosses_a_shard_edge(tmp_path, cuts):
    case = Case(tmp_path, REFERENCE, diploid([deletion(702, 15)], [snv(708)]))
    _, ref, alt = snv(708)
    assert case.calls(cuts) == [written(deletion(702, 15), "0/1"), (709, ref, f"*,{alt}", "1/2")]


def test_spanning_deletion_can_count_as_reference(tmp_path):
    case = Case(tmp_path, REFERENCE, diploid([deletion(702, 15)], [snv(708)]))
    assert case.calls(disable_spanning_event_genotyping=True)[1] == written(snv(708), "0/1")


def test_insertion_and_deletion_in_one_homopolymer_give_one_left_aligned_record(tmp_path):
    reference = REFERENCE[:599] + "G" + "T" * 20 + "C" + REFERENCE[621:]
    # The aligner put both at the run's right end.
    reads = diploid([(619, "T", "T" * 7)], [(618, "TT", "T")], reference, step=6)
    assert Case(tmp_path, reference, reads).calls() == [(600, "GT", "G,GTTTTTTT", "1/2")]


def test_extreme_depth_ends_in_bounded_memory(tmp_path):
    reads = []
    for copy in range(100):
        for name, edits in ("x", [snv(600)]), ("y", []):
            reads += tile(REFERENCE, edits, f"{name}{copy}_", start=350, end=850, step=1)
    case = Case(tmp_path, REFERENCE, reads)
    assert overlapping_in(case.batch)(0, 600, 601).count == 20_000
    (record,) = case.records()
    tracemalloc.start()
    (result,) = case.results()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 << 20
    assert result.counts["downsampled_reads"] == 401 * 150
    assert record.brief == written(snv(600), "0/1")
    assert record.samples[0]["DP"] == "5000"
    assert Case(tmp_path, REFERENCE, reads[::-1]).records(cuts=[600, 601]) == [record]


def test_unusable_reads_are_dropped_and_counted(tmp_path):
    bases, good = REFERENCE[440:460], "F" * 20
    dropped = [
        f"clipped 0 {CONTIG} 441 60 20S * 0 0 {bases} {good}",
        f"no_bases 0 {CONTIG} 441 60 20M * 0 0 * *",
        f"no_qualities 0 {CONTIG} 441 60 20M * 0 0 {bases} *",
        f"low_mapq 0 {CONTIG} 441 19 20M * 0 0 {bases} {good}",
        f"no_mapq 0 {CONTIG} 441 255 20M * 0 0 {bases} {good}",
        f"spliced 0 {CONTIG} 441 60 10M50N10M * 0 0 {bases} {good}",
        f"two_indels 0 {CONTIG} 441 60 10M2I3D8M * 0 0 {bases} {good}",
        f"end_deletion 0 {CONTIG} 441 60 2S3D18M * 0 0 {bases} {good}",
        f"inner_clip 0 {CONTIG} 441 60 8M2S10M * 0 0 {bases} {good}",
        *[f"flagged{flag} {flag} {CONTIG} 441 60 20M * 0 0 {bases} {good}" for flag in (4, 256, 512, 1024)],
    ]
    harmless = [f"q2 0 {CONTIG} 441 60 20M * 0 0 {bases} {'#' * 20}", f"one 0 {CONTIG} 451 60 1M * 0 0 A F"]
    reads = diploid([snv(450)], [])
    clean = Case(tmp_path, REFERENCE, reads).text()
    (result,) = Case(tmp_path, REFERENCE, reads + [f"{line} RG:Z:a" for line in dropped + harmless]).results()
    assert result.text.decode() == clean != ""
    assert result.counts["filtered_reads"] == len(dropped) - 3  # Those three are not well-formed.


def test_no_reads_give_no_records_and_one_empty_block(tmp_path):
    case = Case(tmp_path, REFERENCE, [])
    assert case.text() == ""
    block = f"{CONTIG}\t1\t.\t{REFERENCE[0]}\t<NON_REF>\t.\t.\tEND=1200\tGT:DP:GQ:MIN_DP:PL\t0/0:0:0:0:0,0,0\n"
    assert case.text(cuts=[500], emit_ref_confidence="GVCF") == block


def test_reads_whose_mates_are_on_another_contig_count_only_in_depth(tmp_path):
    strays = tile(REFERENCE, [snv(452)], "stray", start=400, end=530)
    strays = [line.replace(" 16 ", " 0 ").replace(" 0 ", " 1 ", 1).replace("* 0 0", "absent 10 0") for line in strays]
    (record,) = Case(tmp_path, REFERENCE, diploid([snv(452)], []) + strays).records()
    assert (record.info["DP"], record.samples[0]["AD"]) == ("24", "10,10")


def test_several_samples_are_called_together(tmp_path):
    reads = diploid([snv(450)], [snv(450)], group="c") + diploid([snv(450)], [], group="a") + diploid([], [], group="b")
    case = Case(tmp_path, REFERENCE, reads, groups="cadb")
    assert case.caller().vcf_header().endswith("FORMAT\ta\tb\tc\td\n")
    (record,) = case.records()
    assert record.brief == written(snv(450), "0/1", "0/0", "1/1", "./.")
    assert (record.info["AC"], record.info["AN"]) == ("3", "6")
    assert case.calls(sample_name="c") == [written(snv(450), "1/1")]
    assert case.calls(sample_name="b") == []


@pytest.mark.parametrize(("ploidy", "carriers", "genotype"), [(1, 4, "1"), (4, 1, "0/0/0/1"), (4, 3, "0/1/1/1")])
def test_ploidy(tmp_path, ploidy, carriers, genotype):
    reads = [line for n in range(4) for line in tile(REFERENCE, [snv(450)] * (n < carriers), f"h{n}_", start=n)]
    assert Case(tmp_path, REFERENCE, reads).calls(sample_ploidy=ploidy) == [written(snv(450), genotype)]


def test_neighbouring_snvs_can_be_joined(tmp_path):
    case = Case(tmp_path, REFERENCE, diploid([snv(450), snv(451)], []))
    assert len(case.calls()) == 2
    assert case.calls(max_mnp_distance=1) == [(451, REFERENCE[450:452], snv(450)[2] + snv(451)[2], "0/1")]


def test_only_the_likeliest_alts_are_kept(tmp_path):
    position, ref, alt = snv(450)
    reads = tile(REFERENCE, [(position, ref, alt)], "x", step=4)
    reads += tile(REFERENCE, [(position, ref, other_base(alt))], "y")
    case = Case(tmp_path, REFERENCE, reads)
    assert case.calls()[0][3] == "1/2"
    assert case.calls(max_alternate_alleles=1) == [written(snv(450), "1/1")]
    assert case.calls(max_genotype_count=3) == [written(snv(450), "1/1")]


def test_evidence_is_genotyped_again_at_another_threshold(tmp_path):
    case = Case(tmp_path, REFERENCE, diploid([snv(200), snv(450)], [snv(450)]))
    evidence = pickle.loads(pickle.dumps(case.caller().candidates([(0, 0, 300), (0, 300, 1200)], case.overlapping)))
    for threshold, records in (30, 2), (500, 1), (5000, 0):
        caller = pickle.loads(pickle.dumps(case.caller(stand_call_conf=threshold)))
        assert caller.genotype(evidence) == case.results(stand_call_conf=threshold)[0]
        assert caller.genotype(evidence).text.count(b"\n") == records


def test_contig_that_the_reference_lacks_is_refused_only_if_it_has_reads(tmp_path):
    spans = [(0, 0, 1200), (1, 0, 5000)]
    case = Case(tmp_path, REFERENCE, diploid([snv(450)], []))
    assert b"absent" not in case.caller(emit_ref_confidence="GVCF").call(spans, case.overlapping).text
    case = Case(tmp_path, REFERENCE, ["lost 0 absent 5 60 4M * 0 0 ACGT FFFF RG:Z:a"])
    with pytest.raises(InputError, match=r"(?s)no contig absent.*chr1"):
        case.caller().call(spans, case.overlapping)


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ("", {}, "no read groups"),
        ("ab", {"emit_ref_confidence": "GVCF"}, "one sample, but the reads are of a, b"),
        ("ab", {"sample_name": "z"}, "--sample-name is z"),
    ],
)
def test_unclear_samples_are_refused(tmp_path, groups, options, message):
    with pytest.raises(InputError, match=message):
        Case(tmp_path, REFERENCE, [], groups).caller(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gvcf_gq_bands": (20, 10)}, "must rise"),
        ({"floor_blocks": True}, "needs -ERC GVCF"),
        ({"min_assembly_region_size": 400}, "must not exceed"),
        ({"sample_ploidy": 0}, "at least 1"),
    ],
)
def test_contradictory_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        CallerOptions(**options)


@pytest.mark.parametrize("mode", ["NONE", "GVCF"])
def test_small_intervals_called_together_give_what_each_gives_alone(tmp_path, mode):
    case = Case(tmp_path, REFERENCE, tile(REFERENCE, [snv(at) for at in range(200, 900, 45)], step=4))
    intervals = Intervals.of((0, start, start + 1 + start % 37) for start in range(100, 1000, 41))
    caller = case.caller(intervals, emit_ref_confidence=mode)
    for spans in intervals.spans, intervals.spans[::2]:
        together = caller.call(spans, case.overlapping)
        assert together.text == b"".join(caller.call([span], case.overlapping).text for span in spans)
        assert together.counts["variants"] > 1


def test_a_long_active_run_is_measured_once(tmp_path, monkeypatch):
    reference = random_bases(12_000)
    case = Case(tmp_path, reference, tile(reference, [snv(at, reference) for at in range(200, 11_800, 40)], step=25))
    expected, measured, measure = case.text(), [], ActivityModel.measure
    monkeypatch.setattr(windows, "_FIRST_WINDOW", 1500)
    monkeypatch.setattr(windows, "_LARGEST_WINDOW", 1500)
    monkeypatch.setattr(ActivityModel, "measure", lambda *given: measured.append(len(given[2])) or measure(*given))
    assert case.text() == expected != ""
    assert len(measured) > 5 and sum(measured) < 2 * len(reference)
