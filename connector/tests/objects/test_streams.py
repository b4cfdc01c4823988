"""How far a stream reads ahead."""

from concurrent.futures import Future

import pytest

from ligate_fs.objects.streams import ReadAhead

KIB, MIB = 1 << 10, 1 << 20


class Zeros:
    """A source that notes how much is asked of it."""

    size, beginning, asked = 1 << 30, bytes(64 * KIB), 0

    def read_ahead(self, start, end):
        self.asked += end - start
        block = Future()
        block.set_result(bytes(end - start))
        return block


@pytest.mark.parametrize(
    ("start", "length", "least", "most"),
    [(0, 300 * KIB, 0, MIB), (500 * MIB, 2 * MIB, 0, 40 * MIB), (0, 4 * MIB, 64 * MIB, 128 * MIB)],
    ids=["a header", "a region", "the whole file, it seems"],
)
def test_it_reaches_far_only_for_a_reader_that_goes_on_from_the_start(start, length, least, most):
    source = Zeros()
    reader = ReadAhead(source)
    for at in range(start, start + length, 4 * KIB):
        reader.read(at, at + 4 * KIB)
    assert least <= source.asked <= most
