"""The header of the caller's VCF and gVCF."""

import itertools
from collections.abc import Sequence

from ligate.caller.options import CallerOptions
from ligate.caller.vcf.info_fields import chosen_fields
from ligate.caller.vcf.records import chosen_formats
from ligate.genotyping.header import LOW_QUAL_LINE, NON_REF_LINE, field_lines
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.vcf.header import VcfHeader, contig_line


def vcf_header(header: BamHeader, samples: Sequence[str], options: CallerOptions) -> str:
    fields = {f"INFO/{field.key}" for field in chosen_fields(options)}
    fields.update(f"FORMAT/{key}" for key in [*chosen_formats(options), "DP"])
    fields.update(["INFO/DB"] if options.dbsnp is not None else [])
    lines = [LOW_QUAL_LINE, NON_REF_LINE] if options.reference_confidence else [LOW_QUAL_LINE]
    if options.emit_ref_confidence == "BP_RESOLUTION":
        fields.add("FORMAT/AD")
    if options.emit_ref_confidence == "GVCF":
        fields.update(["FORMAT/MIN_DP", "INFO/END"])
        for low, high in itertools.pairwise(sorted({0, *options.gvcf_gq_bands, 100})):
            lines.append(f"##GVCFBlock{low}-{high}=minGQ={low}(inclusive),maxGQ={high}(exclusive)")
    contigs = map(contig_line, header.contigs, header.lengths)
    return VcfHeader.build([*sorted(lines + field_lines(fields)), *contigs, "##source=ligate"], samples).text
