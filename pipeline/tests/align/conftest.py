import gzip

import pytest

from ligate.simulation import simulate


@pytest.fixture(scope="package")
def sample(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sample"), length=20_000, depth=10, read_length=100, seed=4)


@pytest.fixture(scope="package")
def pairs(sample):
    """The text of the first reads' records, and of their mates'."""
    files = (gzip.decompress(file.read_bytes()).splitlines(keepends=True) for file in sample.write_fastq())
    return tuple([b"".join(lines[at : at + 4]) for at in range(0, len(lines), 4)] for lines in files)
