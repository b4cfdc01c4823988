"""The task of a shard: from the gVCFs' windows to the text of a cohort's VCF, or of a combined gVCF."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ligate.genotyping.dbsnp import add_ids
from ligate.genotyping.header import LOW_QUAL_LINE, NON_REF_LINE, field_lines
from ligate.genotyping.options import GenotypingOptions
from ligate.genotyping.variant_file import VariantFile
from ligate.joint import fields, lines
from ligate.joint.filters import HardFilter
from ligate.joint.inputs import Definitions, Opened
from ligate.joint.merging import ROW, no_records
from ligate.joint.options import CombineOptions, GenotypeOptions, HardFilters
from ligate.joint.order import mark_variants
from ligate.joint.shards import LOOKBACK, Shard, Targets
from ligate.joint.windows import Bases, Contigs, Interleaved, read_windows
from ligate_sink.formats.arrays import Buffer, Bytes, Offsets
from ligate_sink.formats.loci import contig_of, locus_of, start_of
from ligate_sink.formats.vcf.header import VcfHeader, contig_line
from ligate_sink.reading.reference import Reference

_OUTPUT_BYTES = 4 << 20
# What describes one sample's call, and what only leads to a final value.
_STALE = {"AC", "AF", "AN", "MLEAC", "MLEAF", "END", "RAW_MQ", *fields.CALLED_AS_KEYS}
_RAW = {"RAW_MQandDP", "QUALapprox", "VarDP", "RAW_GT_COUNT"}
_MEDIANS = {"Integer": fields.INTEGER_MEDIAN, "Float": fields.FLOAT_MEDIAN}


class Genotyper:
    """Picklable. With `CombineOptions` it only combines. Unless `combining`, its one file is taken as combined."""

    def __init__(
        self,
        opened: Opened,
        reference: Reference,
        traversed: Targets,
        targets: Targets,
        options: GenotypeOptions | CombineOptions,
        filters: HardFilters,
        dbsnp: VariantFile | None,
        combining: bool,
    ) -> None:
        self._gvcfs, self._reference, self._options = opened.gvcfs, reference, options
        self._contigs = Contigs.of(reference.names, reference.lengths)
        self._traversed, self._targets, self._dbsnp = traversed, targets, dbsnp
        self._filter = HardFilter(filters) if filters.hard_filter else None
        self._first_sample = np.cumsum([0, *(len(gvcf.samples) for gvcf in opened.gvcfs)])
        samples = [sample for gvcf in opened.gvcfs for sample in gvcf.samples]

        info, formats = _written_fields(opened.definitions, options)
        names, info_keys = fields.number_keys(fields.INFO_KEYS, info)
        types = {
            key: found.fields.get("Type", "") for (kind, key), found in opened.definitions.items() if kind == "INFO"
        }
        medians = [_MEDIANS.get("" if name in _STALE else types.get(name, ""), fields.NO_MEDIAN) for name in names]
        order = np.array(sorted(range(len(samples)), key=samples.__getitem__))
        self._layout = lines.Layout(
            info_keys, np.array(medians), fields.number_keys(fields.FORMAT_KEYS, formats)[1], order
        )
        model = options if isinstance(options, GenotypeOptions) else GenotypingOptions()
        self._rules = lines.Rules(
            combining,
            options.call_genotypes,
            isinstance(options, GenotypeOptions) and options.include_non_variant_sites,
            options.allele_specific,
            model.priors,
            float(model.stand_call_conf),
            model.max_alternate_alleles,
        )

        declared = [*info.values(), *formats.values(), *(self._filter.header_lines() if self._filter else ())]
        declared += (
            [NON_REF_LINE, *field_lines(["INFO/END"])] if isinstance(options, CombineOptions) else [LOW_QUAL_LINE]
        )
        declared += field_lines(["INFO/DB"] if dbsnp else [])
        contigs = map(contig_line, reference.names, reference.lengths)
        self.header = VcfHeader.build([*sorted(declared), *contigs], sorted(samples)).text

    def run(self, shard: Shard, counts: Counter[str]) -> Iterator[Buffer]:
        """Buffers of whole lines, each valid until the next."""
        kernel = lines.genotype_positions if isinstance(self._options, GenotypeOptions) else lines.combine_positions
        progress, out = np.zeros(lines.PROGRESS_SIZE, np.int64), np.empty(_OUTPUT_BYTES, np.uint8)
        bases = Bases(self._reference)
        for interleaved in read_windows(self._gvcfs, shard, self._contigs):
            window, positions = interleaved.window, self._positions(interleaved, shard, bases)
            if positions is None:
                continue
            records = no_records(window, self._first_sample, self._layout.info, self._layout.formats)
            progress[[lines.POSITION, lines.RECORD]] = 0
            while progress[lines.POSITION] < len(positions.loci):
                if 2 * progress[lines.NEEDED] > len(out):
                    out = np.empty(4 * progress[lines.NEEDED], np.uint8)
                try:
                    size = kernel(window, records, positions, self._layout, self._rules, progress, out)
                except fields.RecordError as error:
                    file = int(records.in_hand[0])
                    locus = int(window.start[records.columns[file, ROW]])
                    raise self._contigs.record_error(self._gvcfs[file], locus, error) from None
                yield self._finish(out[:size], counts)
        tallies = progress[[lines.VARIANTS, lines.SNVS, lines.INDELS, lines.SKIPPED]].tolist()
        counts.update(dict(zip(("variants", "snvs", "indels", "skipped_sites"), tallies)))

    def _positions(self, interleaved: Interleaved, shard: Shard, bases: Bases) -> lines.Positions | None:
        begin, stop, window, files, starts = interleaved
        begin, options = max(begin, shard.begin - LOOKBACK), self._options
        if begin >= stop:
            return None
        is_variant = np.empty(len(window.start), np.bool_)
        mark_variants(window.text, window.line_at, is_variant)
        variant_starts, variant_ends = window.start[is_variant], window.end[is_variant]
        if isinstance(options, CombineOptions):
            loci = ends = _block_edges(interleaved, is_variant, self._targets, options)
            loci, ends = loci[:-1], ends[1:]
            chosen = self._targets.overlap(loci, loci + 1)
        elif options.include_non_variant_sites:
            loci = ends = np.arange(begin, min(stop, window.end.max(initial=0)))
            chosen = self._traversed.overlap(loci, loci + 1)
        else:
            loci = ends = np.unique(variant_starts[self._traversed.overlap(variant_starts, variant_ends)])
            chosen = np.ones(len(loci), np.bool_)
        chosen &= (begin <= loci) & (loci < stop)
        loci, ends = loci[chosen], ends[chosen]
        if not len(loci):
            return None
        written = loci >= shard.begin
        if isinstance(options, GenotypeOptions) and options.only_output_calls_starting_in_intervals:
            written &= self._targets.overlap(loci, loci + 1)
        contig, name = contig_of(begin), self._reference.names[contig_of(begin)]
        longest = max(stop, int(variant_ends.max(initial=0))) + LOOKBACK
        letters, own = np.array(list(name.encode()), np.uint8), bases.between(int(loci[0]), longest)
        return lines.Positions(letters, locus_of(contig, 0), loci, ends, written, own, files, starts)

    def _finish(self, text: Bytes, counts: Counter[str]) -> Buffer:
        if not (self._dbsnp or self._filter):
            return text
        found = text.tobytes().splitlines(keepends=True)
        found = add_ids(found, self._dbsnp) if self._dbsnp else found
        return b"".join([self._filter.apply(line, counts) for line in found] if self._filter else found)


def _block_edges(
    interleaved: Interleaved, is_variant: NDArray[np.bool_], targets: Targets, options: CombineOptions
) -> Offsets:
    """Where a combined gVCF's records start, and where the last ends. A variant has one for each of its bases."""
    begin, stop, window, _, _ = interleaved
    following = np.append(window.start[1:], 0)
    filled = np.diff(window.first_row) > 0
    following[window.first_row[1:][filled] - 1] = window.next_start[filled]
    ends = np.minimum(window.end, following)
    lengths = (ends - window.start)[is_variant]
    within = np.repeat(window.start[is_variant] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    edges = [window.start, ends, window.next_start, within]
    edges += [loci[loci.searchsorted(begin) : loci.searchsorted(stop) + 1] for loci in targets]
    if step := 1 if options.convert_to_base_pair_resolution else options.break_bands_at_multiples_of:
        edges.append(np.arange(begin - (start_of(begin) + 1) % step, stop + step, step))
    return np.unique(np.concatenate(edges))


def _written_fields(
    definitions: Definitions, options: GenotypeOptions | CombineOptions
) -> tuple[dict[str, str], dict[str, str]]:
    """The header's lines for the INFO and FORMAT keys that may be written.

    The gVCFs' numbers in INFO become medians. Their other FORMAT values are passed on, unless they go by allele.
    """
    given = {key: found for (kind, key), found in definitions.items() if kind == "INFO" and key not in _STALE}
    info = {key: found.line for key, found in given.items() if found.fields.get("Type") in _MEDIANS}
    formats = {
        key: found.line
        for (kind, key), found in definitions.items()
        if kind == "FORMAT" and found.fields.get("Number") not in ("A", "R", "G") and key not in ("GP", "PP", "PG")
    }
    own_info, own_formats = ["DP"], ["GT", "AD", "DP", "GQ", "PL"]
    if isinstance(options, CombineOptions):
        info |= {key: given[key].line for key in fields.RAW_AS_KEYS if key in given and options.allele_specific}
    else:
        info = {key: line for key, line in info.items() if key not in _RAW}
        dropped = {"MIN_DP"} if "StrandBiasBySample" in options.annotation else {"MIN_DP", "SB"}
        formats = {key: line for key, line in formats.items() if key not in dropped}
        own_info += [*fields.CALLED_KEYS, *(fields.CALLED_AS_KEYS if options.allele_specific else ())]
        own_formats.append("RGQ")
    info |= zip(own_info, field_lines(f"INFO/{key}" for key in own_info))
    formats |= zip(own_formats, field_lines(f"FORMAT/{key}" for key in own_formats))
    return info, formats
