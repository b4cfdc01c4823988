import random

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.tuning import fasta, fastq
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import blob_of
from ligate.tune.data.formats import FORMATS, Malformed
from ligate.tune.data.streams import stream_of

VCF = b"##fileformat=VCFv4.2\n#CHROM\n" + b"chr1\t5\t.\tA\tG\t50\tPASS\t.\n" * 14


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.sampled_from(
        [
            ("fasta", fasta(9)),
            ("fastq", fastq(9)),
            ("pairs", fastq(9)),
            ("vcf", VCF),
            ("bam", b"BAM\1" + bytes(99)),
        ]
    ),
    st.lists(
        st.tuples(st.integers(0, 400), st.sampled_from([b"", b"\n", b">", b"@", b"\r", b"#", b"\xff\xff"])), max_size=3
    ),
    st.integers(1, 300),
)
def test_cutting_loses_nothing_and_ignores_how_the_bytes_arrive(case, edits, size):
    name, data = case
    for at, new in edits:
        data = data[:at] + new + data[at + 1 :]
    kept = {}

    def keep(view):
        kept[blob_of(view)] = bytes(view)
        return blob_of(view)

    def batches(step, strict=False):
        chunks = (data[at : at + step] for at in range(0, len(data), step))
        rules = Rules(FORMATS[name], size, strict=strict)
        return cut(stream_of(chunks), rules, keep)

    found = batches(random.Random(size).randint(1, 50))
    assert found == batches(10_000)
    assert kept.get(found[0].header, b"") + b"".join(kept[batch.body] for batch in found) == data
    try:
        assert batches(7, strict=True) == found
    except Malformed as error:
        assert 0 <= error.args[0] <= len(data) + 2
