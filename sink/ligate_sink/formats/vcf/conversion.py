"""Users' records to VCF text."""

import itertools
from collections.abc import Iterator
from typing import Any

from ligate_fs.errors import InputError
from ligate_sink.formats.bgzf import Buffer
from ligate_sink.formats.items import grouped, joined
from ligate_sink.formats.vcf.format import VcfFormat


def encode(partition: Any, header: VcfFormat, name: str) -> Iterator[Buffer]:
    for kind, items in grouped(partition, name):
        if kind == "table":
            from ligate_sink.formats.vcf.table import from_batch

            yield from_batch(items, header, name)
        elif kind == "pysam":
            for own_header, records in itertools.groupby(items, lambda record: getattr(record, "header", None)):
                # The same number of samples in another order would pass every later check.
                if own_header is not None and list(own_header.samples) != header.samples:
                    raise InputError(f"{name}: the records' samples are not those of the header, in its order")
                yield from encode(map(str, records), header, name)
        else:
            yield joined(items)
