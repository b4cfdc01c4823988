"""The header of the caller's VCF and gVCF."""

import itertools
from collections.abc import Sequence

from ligate.caller.options import CallerOptions
from ligate_sink.formats.bam.header import BamHeader

Field = tuple[str, str, str, str, str]  # Section, ID, Number, Type, Description.

_RANK_SUM = "Mann-Whitney z of ALT reads against REF reads, by"
_ALWAYS: list[Field] = [
    ("FORMAT", "AD", "R", "Integer", "Informative reads for each allele"),
    ("FORMAT", "DP", "1", "Integer", "Informative reads"),
    ("FORMAT", "GQ", "1", "Integer", "Genotype quality"),
    ("FORMAT", "GT", "1", "String", "Genotype"),
    ("FORMAT", "PL", "G", "Integer", "Phred-scaled genotype likelihoods, the best being 0"),
    ("INFO", "BaseQRankSum", "1", "Float", f"{_RANK_SUM} base quality"),
    ("INFO", "DP", "1", "Integer", "Reads at the site after filtering, informative or not"),
    ("INFO", "ExcessHet", "1", "Float", "Phred-scaled p-value of the exact test for too many heterozygotes"),
    ("INFO", "InbreedingCoeff", "1", "Float", "Inbreeding coefficient, from the genotype likelihoods"),
    ("INFO", "MLEAC", "A", "Integer", "Likeliest count of each ALT allele"),
    ("INFO", "MLEAF", "A", "Float", "Likeliest frequency of each ALT allele"),
    ("INFO", "MQRankSum", "1", "Float", f"{_RANK_SUM} mapping quality"),
    ("INFO", "ReadPosRankSum", "1", "Float", f"{_RANK_SUM} distance from the read's end"),
]
_VARIANTS_ONLY: list[Field] = [
    ("INFO", "AC", "A", "Integer", "Count of each ALT allele in the genotypes"),
    ("INFO", "AF", "A", "Float", "Frequency of each ALT allele in the genotypes"),
    ("INFO", "AN", "1", "Integer", "Alleles in the called genotypes"),
    ("INFO", "FS", "1", "Float", "Phred-scaled p-value of Fisher's exact test for strand bias"),
    ("INFO", "MQ", "1", "Float", "Root mean square of mapping quality"),
    ("INFO", "QD", "1", "Float", "QUAL divided by the depth of the variant samples"),
    ("INFO", "SOR", "1", "Float", "Symmetric odds ratio for strand bias"),
]
_REFERENCE_CONFIDENCE: list[Field] = [
    ("FORMAT", "SB", "4", "Integer", "Informative reads: REF forward, REF reverse, ALT forward, ALT reverse"),
    ("INFO", "RAW_MQandDP", "2", "Integer", "Sum of squared mapping qualities, and the number of reads"),
]
_BLOCKS: list[Field] = [
    ("FORMAT", "MIN_DP", "1", "Integer", "Lowest depth in the block"),
    ("INFO", "END", "1", "Integer", "Last position of the block"),
]
_PHASING: list[Field] = [
    ("FORMAT", "PGT", "1", "String", "Which haplotype of the phase set carries the ALT allele"),
    ("FORMAT", "PID", "1", "String", "Name of the phase set"),
    ("FORMAT", "PS", "1", "Integer", "Position of the first call in the phase set"),
]


def vcf_header(header: BamHeader, samples: Sequence[str], options: CallerOptions) -> str:
    """It holds no date, path or command line, so that equal calls give equal files."""
    fields = _ALWAYS + (_REFERENCE_CONFIDENCE if options.reference_confidence else _VARIANTS_ONLY)
    fields += _PHASING if options.physical_phasing else []
    lines = ['##FILTER=<ID=LowQual,Description="Low quality">']
    if options.reference_confidence:
        lines.append('##ALT=<ID=NON_REF,Description="Any allele that REF and ALT do not name">')
    if options.emit_ref_confidence == "GVCF":
        fields += _BLOCKS
        for low, high in itertools.pairwise(sorted({0, *options.gvcf_gq_bands, 100})):
            lines.append(f"##GVCFBlock{low}-{high}=minGQ={low}(inclusive),maxGQ={high}(exclusive)")
    lines += ['##{}=<ID={},Number={},Type={},Description="{}">'.format(*field) for field in fields]
    contigs = [f"##contig=<ID={name},length={length}>" for name, length in zip(header.contigs, header.lengths)]
    columns = "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples])
    return "\n".join(["##fileformat=VCFv4.2", *sorted(lines), *contigs, "##source=ligate", columns, ""])
