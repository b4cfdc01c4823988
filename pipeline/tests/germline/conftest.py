import pytest

import ligate
from harness.commands import vcf_records
from ligate.simulation import simulate


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sample"), length=60_000, seed=5)


@pytest.fixture(scope="session")
def expected(sample, tmp_path_factory):
    output = tmp_path_factory.mktemp("expected") / "out.vcf.gz"
    ligate.run(sample.reads, sample.reference, sample.known, output, settings=ligate.Settings(workers=1))
    records = vcf_records(output.read_bytes())
    assert len(records) > 30
    return records
