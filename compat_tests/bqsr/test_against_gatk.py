"""Tables and recalibrated qualities against GATK's: its stored answers, and the real program."""

import dataclasses

import numpy as np
import pysam
import pytest

from harness.gatk import gatk
from harness.reads import load_bam, with_odd_fields
from harness.recalibration import odd_sample, qualities, train
from ligate.bqsr.applying import Recalibrator
from ligate.bqsr.options import BqsrOptions
from ligate.bqsr.table import RecalibrationTable
from ligate.reads.validity import well_formed


def flags(options):
    words = []
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if value != field.default:
            for item in value if isinstance(value, tuple) else [value]:
                words += [field.metadata["option"].flags[-1], str(item).lower()]
    return words


def recalibrated(bam, table, options):
    header, batch = load_bam(bam)
    return Recalibrator(table, header, options).apply(batch.take(well_formed(batch, header)))


def quality_tags(batch):
    """Each read's OQ, BI and BD. GATK sorts the tags."""
    ends = batch.record_at + 4 + np.array([batch.data[at : at + 4].view("<i4")[0] for at in batch.record_at])
    tags = (batch.data[start:end].tobytes().split(b"\0") for start, end in zip(batch.qual_at + batch.length, ends))
    return [sorted(tag for tag in own if tag[:3] in (b"OQZ", b"BIZ", b"BDZ")) for own in tags]


def prepare_for_gatk(reference, known):
    pysam.faidx(str(reference))
    pysam.dict("-o", str(reference.with_suffix(".dict")), str(reference))
    return pysam.tabix_index(str(known), preset="vcf", keep_original=True, force=True)


def compare_training(reads, reference, known, options, folder):
    gatk("BaseRecalibrator", "-I", reads, "-R", reference, "--known-sites", known, "-O", folder / "t", *flags(options))
    table = train(reads, reference, [known], options)
    assert table.report().splitlines() == (folder / "t").read_text().splitlines()
    return table


def compare_applying(reads, table, options, folder):
    (folder / "ours").write_text(table.report())
    gatk("ApplyBQSR", "-I", reads, "--bqsr-recal-file", folder / "ours", "-O", folder / "out.bam", *flags(options))
    expected = load_bam(folder / "out.bam")[1]
    for model in (table, RecalibrationTable.load(folder / "ours")):
        ours = recalibrated(reads, model, options)
        assert qualities(ours) == qualities(expected)
        assert quality_tags(ours) == quality_tags(expected)


@pytest.mark.parametrize(("folder", "table"), [("bqsr", "expected.table"), ("bqsr/apply", "recal.table.gz")])
def test_stored_tables_give_the_stored_qualities(shared_data, folder, table):
    folder = shared_data / folder
    ours = recalibrated(folder / "reads.bam", RecalibrationTable.load(folder / table), BqsrOptions())
    assert qualities(ours) == qualities(load_bam(folder / "expected.bam")[1])


def test_observations_equal_the_stored_table(shared_data):
    folder = shared_data / "bqsr"
    (ours,) = train(folder / "reads.bam", folder / "ref.fa.gz", [folder / "known.vcf.gz"]).groups.values()
    (theirs,) = RecalibrationTable.load(folder / "expected.table").groups.values()
    assert ours.reported_quality == theirs.reported_quality
    assert np.array_equal(ours.by_context[0], theirs.by_context[0])
    assert np.array_equal(ours.by_cycle[0], theirs.by_cycle[0])


def test_odd_reads(tmp_path):
    reads, reference, known = odd_sample(tmp_path, seed=1, count=9000)
    reads = with_odd_fields(reads, tmp_path / "odd.bam", seed=1)
    table = compare_training(reads, reference, prepare_for_gatk(reference, known), BqsrOptions(), tmp_path)
    compare_applying(reads, table, BqsrOptions(), tmp_path)


def test_gathered_tables(tmp_path):
    paths = []
    for seed, count in (1, 900), (2, 3), (3, 2000):
        reads, reference, known = odd_sample(tmp_path, seed, count)
        paths.append(tmp_path / f"{seed}.table")
        paths[-1].write_text(train(reads, reference, [known]).report())
    gatk("GatherBQSRReports", *(word for path in paths for word in ("-I", path)), "-O", tmp_path / "gathered")
    gathered = RecalibrationTable.gather([RecalibrationTable.load(path) for path in paths])
    assert gathered.report().splitlines() == (tmp_path / "gathered").read_text().splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "training", "applying"),
    [
        (2, {"context_size": 3, "quantizing_levels": 4}, {"quantize_quals": -1, "emit_original_quals": True}),
        (3, {"use_original_qualities": True, "context_size": 1}, {"use_original_qualities": True, "quantize_quals": 3}),
        (4, {"low_quality_tail": 12, "preserve_below": 13}, {"preserve_below": 13, "global_prior": 17.5}),
        (5, {"context_size": 6, "maximum_cycle": 200}, {"static_quantized_quals": (10, 30, 20)}),
        (6, {}, {"static_quantized_quals": (12, 25), "round_down_quantized": True}),
    ],
)
def test_options(tmp_path, seed, training, applying):
    reads, reference, known = odd_sample(tmp_path, seed, count=20_000)
    table = compare_training(reads, reference, prepare_for_gatk(reference, known), BqsrOptions(**training), tmp_path)
    compare_applying(reads, table, BqsrOptions(**applying), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pipeline", "bqsr", "na12878-chr20"])
def test_real_reads(shared_data, tmp_path, name):
    folder, reads, reference = shared_data / name, tmp_path / "reads.bam", tmp_path / "ref.fa"
    with pysam.AlignmentFile(folder / "reads.bam") as source:
        header = source.header.to_dict()
        header["RG"] = [{"PL": "ILLUMINA", **group} for group in header["RG"]]  # GATK insists on a platform.
        with pysam.AlignmentFile(reads, "wb", header=header) as copy:
            for read in source:
                copy.write(read)
    with pysam.BGZFile(str(folder / "ref.fa.gz")) as packed:
        reference.write_bytes(packed.read())
    pysam.faidx(str(reference))
    pysam.dict("-o", str(reference.with_suffix(".dict")), str(reference))
    table = compare_training(reads, reference, folder / "known.vcf.gz", BqsrOptions(), tmp_path)
    compare_applying(reads, table, BqsrOptions(), tmp_path)
