import pytest

from harness import cohorts


@pytest.fixture(scope="session")
def people(tmp_path_factory):
    return cohorts.population(tmp_path_factory.mktemp("people"), 12_000, spacing=45)


@pytest.fixture(scope="session")
def gvcfs(people):
    """Enough files for GATK's order of alleles to depend on all that came before."""
    return [cohorts.odd_gvcf(people, number, people.reference.with_name(f"{number}.g.vcf.gz")) for number in range(24)]
