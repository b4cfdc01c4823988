"""The task that reblocks some contigs of a gVCF."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ligate.genotyping.genotypes import HIGHEST_GQ, Indices
from ligate.genotyping.header import NON_REF_LINE, field_lines
from ligate.joint.fields import ABSENT, FORMAT_KEYS, RecordError, number_keys
from ligate.joint.inputs import Opened
from ligate.joint.options import ReblockOptions
from ligate.joint.order import mark_variants
from ligate.joint.reblocking import blocks
from ligate.joint.reblocking.blocks import BASE, END, PLS, START
from ligate.joint.reblocking.pruning import KEPT_INFO, prune
from ligate.joint.shards import Targets
from ligate.joint.windows import Bases, Contigs, Cursor
from ligate_fs.errors import InputError
from ligate_sink.formats.loci import PAST_ALL, contig_of, loci_of, locus_of, start_of
from ligate_sink.formats.vcf.header import VcfHeader, contig_line, key_line
from ligate_sink.formats.vcf.records import VcfRecord
from ligate_sink.reading.reference import Reference

_SHARD_BYTES = 16 << 20
_FEWEST_ROWS = 20_000
_ADDED_LINES = [
    key_line("INFO", "QUALapprox", 1, "Integer", "The PL of the reference genotype, which approximates QUAL"),
    key_line("INFO", "AS_QUALapprox", 1, "String", "QUALapprox for each allele"),
    key_line("INFO", "VarDP", 1, "Integer", "Informative reads of a sample that carries an ALT"),
    key_line("INFO", "AS_VarDP", 1, "String", "VarDP for each allele"),
    key_line("INFO", "RAW_GT_COUNT", 3, "Integer", "Genotypes with two, one and no copies of REF"),
]


class ContigRun(NamedTuple):
    begin: int
    end: int
    offset: int
    expected_end: int


def seek_loci(contigs: int) -> Indices:
    return loci_of(np.arange(contigs + 1), 0)


class Reblocker:
    """Picklable. `opened` has the offsets of `seek_loci`."""

    def __init__(self, opened: Opened, reference: Reference, targets: Targets, options: ReblockOptions) -> None:
        self._gvcf, self._reference, self._targets, self._options = opened.gvcfs[0], reference, targets, options
        self._offsets, self._contigs = opened.offsets[0], Contigs.of(reference.names, reference.lengths)
        self._bounds = np.unique([0, *options.gvcf_gq_bands, HIGHEST_GQ + 1])
        url, given = self._gvcf.url, opened.definitions
        if len(self._gvcf.samples) > 1:
            raise InputError(f"{url} has {len(self._gvcf.samples)} samples, but only one sample's gVCF is reblocked")
        for key in [*options.annotations_to_keep, *["TREE_SCORE"] * (options.tree_score_threshold_to_no_call > 0)]:
            if ("INFO", key) not in given or given["INFO", key].fields.get("Number") == "A":
                raise InputError(f"{url} does not declare the INFO key {key}, or has a value of it for each ALT")
        self._by_allele = {
            key
            for (kind, key), each in given.items()
            if each.fields.get("Number") in ("A", "R", "G") and kind == "FORMAT"
        }

        added = [
            NON_REF_LINE,
            *_ADDED_LINES,
            *field_lines(["INFO/DP", "INFO/END", "INFO/RAW_MQandDP", "FORMAT/MIN_DP"]),
        ]
        added += [key_line("FORMAT", "FT", 1, "String", "The site's FILTER")] * options.add_site_filters_to_genotype
        lines = {line.partition(",")[0]: line for line in added}
        kept, removed = {*KEPT_INFO, *options.annotations_to_keep}, options.format_annotations_to_remove
        for (kind, key), each in given.items():
            if (key in kept) if kind == "INFO" else (key not in removed):
                lines.setdefault(f"##{kind}=<ID={key}", each.line)
        bands = itertools.pairwise(self._bounds.tolist())
        band_lines = [f"##GVCFBlock{low}-{high}=minGQ={low}(inclusive),maxGQ={high}(exclusive)" for low, high in bands]
        contigs = map(contig_line, reference.names, reference.lengths)
        self.header = VcfHeader.build([*sorted([*lines.values(), *band_lines]), *contigs], self._gvcf.samples).text

    def shards(self, shard_size: int | None) -> list[ContigRun]:
        """A block may be as long as its contig, so no contig is cut."""
        positions = self._offsets >> 16
        _, firsts = np.unique(positions[:-1] // (shard_size or _SHARD_BYTES), return_index=True)
        runs = itertools.pairwise([*firsts.tolist(), len(positions) - 1])
        return [ContigRun(locus_of(a, 0), locus_of(b, 0), int(self._offsets[a]), int(positions[b])) for a, b in runs]

    def run(self, shard: ContigRun, counts: Counter[str]) -> Iterator[bytes]:
        cursor = Cursor(self._gvcf, shard.offset, shard.expected_end, self._contigs)
        pending, bases = _Pending(), Bases(self._reference)
        tables, held, horizon = [blocks.new_blocks(0, 2)], 0, 0
        while horizon < PAST_ALL:
            horizon = PAST_ALL if not cursor.read() or horizon >= shard.end else horizon
            if len(cursor.start) and horizon < PAST_ALL:
                horizon = int(cursor.start[-1])
                tables.append(self._rows(cursor, shard, pending))
                cursor.drop(len(cursor.start))
            # Waiting for twice what is held keeps the cost of one very long band in proportion.
            if horizon < PAST_ALL and sum(map(len, tables)) < 2 * held + _FEWEST_ROWS:
                continue
            rows = blocks.stacked(tables)
            bands = blocks.merge_bands(blocks.visible_pieces(rows), self._bounds)
            done = int(bands.blocks[:, END].searchsorted(horizon))
            cut = min([horizon, *bands.blocks[done : done + 1, START].tolist()])
            variants = [each for each in pending.variants if each[0] < cut]
            del pending.variants[: len(variants)]
            lines = heapq.merge(variants, itertools.islice(self._block_lines(bands, pending.names, bases), done))
            yield "".join([line for _, line in lines]).encode(errors="surrogateescape")
            counts.update(variants=len(variants), blocks=done)
            rows = rows[rows[:, END] > cut]
            rows[:, BASE] *= rows[:, START] >= cut
            rows[:, START] = np.maximum(rows[:, START], cut)
            tables, held = [rows], len(rows)

    def _rows(self, cursor: Cursor, shard: ContigRun, pending: "_Pending") -> Indices:
        """The cursor's records as blocks, in the order in which they cover each other."""
        is_variant = np.empty(len(cursor.start), np.bool_)
        mark_variants(cursor.text, cursor.line_at, is_variant)
        wanted = (
            self._targets.overlap(cursor.start, cursor.end) & (shard.begin <= cursor.start) & (cursor.start < shard.end)
        )
        plain, in_hand = np.flatnonzero(wanted & ~is_variant), np.zeros(1, np.int64)
        codes, ploidy, table = number_keys(FORMAT_KEYS, ())[1].codes, 2, blocks.new_blocks(0, 0)
        try:
            while table.shape[1] <= PLS + ploidy:
                table = blocks.new_blocks(len(plain), ploidy)
                ploidy = blocks.parse_blocks(cursor.text, cursor.line_at[plain], codes, table, in_hand)
        except RecordError as error:
            raise self._contigs.record_error(self._gvcf, int(cursor.start[plain[in_hand[0]]]), error) from None
        table[:, START], table[:, END] = cursor.start[plain], cursor.end[plain]

        made: list[list[int]] = []
        order: list[int] = []
        text, chosen = cursor.text.tobytes(), np.flatnonzero(wanted & is_variant)
        columns = chosen, cursor.line_at[chosen], cursor.line_at[chosen + 1], cursor.start[chosen], cursor.end[chosen]
        for row, low, high, start, end in zip(*(column.tolist() for column in columns)):
            given = VcfRecord.parse(text[low:high].decode(errors="surrogateescape"), self._gvcf.url)
            try:
                record, block = prune(given, start < pending.variants_end, self._by_allele, self._options)
            except RecordError as error:
                raise self._contigs.record_error(self._gvcf, start, error) from None
            if block:
                name = ABSENT if record or given.id == "." else pending.number(given.id)
                base = 0 if record else ord(given.ref[0])
                made.append([start + block.skipped, end, base, name, len(block.pls) - 1, *block[1:3], *block.pls])
            if record:
                pending.variants.append((start, str(record)))
                pending.variants_end = max(pending.variants_end, start + len(record.ref))
                made.append([start, start + len(record.ref), 0, ABSENT, blocks.VARIANT])
            order += [row] * (len(made) - len(order))
        width = max([table.shape[1], *map(len, made)])
        others = np.array([each + [ABSENT] * (width - len(each)) for each in made], np.int64).reshape(-1, width)
        return blocks.stacked([table, others])[np.argsort(np.append(plain, order), kind="stable")]

    def _block_lines(self, bands: blocks.Bands, names: list[str], bases: Bases) -> Iterator[tuple[int, str]]:
        contigs, floored = self._reference.names, self._options.floor_blocks
        for block, lowest, floor in zip(*(column.tolist() for column in bands)):
            start, end, base, name, ploidy, depth, quality = block[:PLS]
            keys, values = ("GT:GQ", "") if depth == ABSENT else ("GT:DP:GQ", f"{depth}:")
            if floored:
                values += str(floor)
            else:
                pls = block[PLS : PLS + ploidy + 1] if block[PLS] != ABSENT else []
                values += str(min(sorted(pls)[1] - min(pls) if pls else quality, HIGHEST_GQ))
                keys, values = (keys, values) if depth == ABSENT else (f"{keys}:MIN_DP", f"{values}:{lowest}")
                keys, values = (f"{keys}:PL", f"{values}:{','.join(map(str, pls))}") if pls else (keys, values)
            place = f"{contigs[contig_of(start)]}\t{start_of(start) + 1}\t{'.' if name == ABSENT else names[name]}"
            ref, genotype = chr(base or bases.between(start, start + 1)[0]), "0" + "/0" * (ploidy - 1)
            yield start, f"{place}\t{ref}\t<NON_REF>\t.\t.\tEND={start_of(end)}\t{keys}\t{genotype}:{values}\n"


class _Pending:
    """What a task keeps beside the rows of blocks."""

    def __init__(self) -> None:
        self.variants: list[tuple[int, str]] = []  # the loci and lines of those not yet written
        self.variants_end = 0
        self.names: list[str] = []  # the IDs of variants that became blocks

    def number(self, name: str) -> int:
        self.names.append(name)
        return len(self.names) - 1
