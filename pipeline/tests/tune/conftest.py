import pytest

from harness.tuning import numbers, write_pipeline
from ligate.tune import Tuner


@pytest.fixture
def make(tmp_path):
    """Opens a pipeline of these stages over the numbers from 0 to 999."""
    (tmp_path / "in.txt").write_bytes(numbers(1000))
    opened = []

    def make(*stages, input="in.txt", **top):
        opened.append(Tuner(write_pipeline(tmp_path, input, *stages, **{"batch_size": 1000} | top), workers=2))
        return opened[-1]

    yield make
    for tuner in opened:
        tuner.__exit__()
