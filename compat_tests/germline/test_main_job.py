"""`ligate run` from bucket to bucket on real reads, judged by a truth set and by other people's tools."""

import json
import random

import pytest

from harness.commands import ligate, tool, vcf_records
from ligate.qc.concordance import compare, read_alleles
from ligate_sink.reading.reference import open_reference

INPUTS = ["known.vcf.gz", "reads.bam", "ref.fa.gz"]


@pytest.mark.parametrize("store_fixture", ["moto_store", "minio_store"])
def test_na12878_from_bucket_to_bucket(store_fixture, request, shared_data, tmp_path):
    store, data = request.getfixturevalue(store_fixture), shared_data / "na12878-chr20"
    for name in INPUTS:
        store.put(name, (data / name).read_bytes())
    known, reads, reference = map(store.url, INPUTS)
    for workers in (1, 2):
        ligate(
            *("run", "-I", reads, "-R", reference, "--known-sites", known, "-O", store.url(f"{workers}.vcf.gz")),
            *("--workers", workers, "--report", tmp_path / "report.json"),
            environ=store.environ,
        )
    assert store.keys() == ["1.vcf.gz", "1.vcf.gz.tbi", "2.vcf.gz", "2.vcf.gz.tbi", *INPUTS]
    assert store.uploads() == []
    records = vcf_records(store.get("2.vcf.gz"))
    assert records == vcf_records(store.get("1.vcf.gz"))
    assert json.loads((tmp_path / "report.json").read_text())["counts"]["variants"] == len(records)

    vcf = tmp_path / "2.vcf.gz"
    for name in ("2.vcf.gz", "2.vcf.gz.tbi"):
        (tmp_path / name).write_bytes(store.get(name))
    genome = open_reference(str(data / "ref.fa.gz"))
    confident = [
        (c, int(s), int(e)) for c, s, e, *_ in map(str.split, (data / "confident.bed").read_text().splitlines())
    ]
    score = compare(read_alleles(vcf, genome), read_alleles(data / "truth.vcf.gz", genome), confident)
    assert score.snvs.f1 >= 0.99
    assert score.indels.f1 >= 0.95

    assert len(tool("bcftools", "view", "-H", vcf).splitlines()) == len(records)
    spans = [(int(row[1]), int(row[1]) + len(row[3]) - 1) for row in map(str.split, records)]
    rng = random.Random(1)
    for first in rng.sample(range(9_995_000, 10_105_000), 30):
        last = first + rng.choice([0, 300, 20_000])
        scanned = [line for line, (start, end) in zip(records, spans) if start <= last and end >= first]
        assert tool("tabix", vcf, f"chr20:{first}-{last}").splitlines() == scanned
