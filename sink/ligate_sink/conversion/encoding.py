"""Whatever a partition holds, as buffers of whole VCF lines or whole raw BAM records."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any

from ligate_fs.errors import InputError
from ligate_sink.conversion.items import grouped, joined
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.vcf.header import VcfHeader


def encode_variants(partition: Any, header: VcfHeader, name: str) -> Iterator[Buffer]:
    for kind, items in grouped(partition, name):
        if kind == "table":
            from ligate_sink.conversion.vcf_table import from_batch

            yield from_batch(items, header, name)
        elif kind == "pysam":
            for own_header, records in itertools.groupby(items, lambda record: getattr(record, "header", None)):
                # The same number of samples in another order would pass every later check.
                if own_header is not None and list(own_header.samples) != header.samples:
                    raise InputError(f"{name}: the records' samples are not those of the header, in its order")
                yield from encode_variants(map(str, records), header, name)
        else:
            yield joined(items)


def encode_reads(partition: Any, header: BamHeader, name: str) -> Iterator[Buffer]:
    """Strings are SAM lines; bytes are whole raw BAM records."""
    from ligate_sink.conversion import sam

    for kind, items in grouped(partition, name):
        if kind == "table":
            from ligate_sink.conversion.bam_table import from_batch, from_raw_batch

            if "record" in items.schema.names and not {"qname", "name"} & {key.lower() for key in items.schema.names}:
                yield from_raw_batch(items, header, name)
            else:
                yield from sam.from_sam(from_batch(items, name), header, name, verbatim=True)
        elif kind == "pysam":
            for own_header, records in itertools.groupby(items, operator.attrgetter("header")):
                if own_header is None or own_header.references == header.contigs:
                    yield from sam.from_pysam(records, header, name)
                else:  # their contig numbers mean something else
                    yield from encode_reads(map(sam.sam_line, records), header, name)
        elif kind == "text":
            yield from sam.from_sam(joined(items), header, name)
        else:
            yield b"".join(items)
