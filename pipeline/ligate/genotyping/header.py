"""How a VCF header declares the INFO and FORMAT fields that ligate writes."""

from collections.abc import Iterable

from ligate_sink.formats.vcf.header import id_line, key_line

_RANK_SUM = "Mann-Whitney z of ALT reads against REF reads, by"
_RANKED = {
    "BaseQ": "base quality",
    "Clipping": "hard-clipped bases",
    "MQ": "mapping quality",
    "ReadPos": "distance from the read's end",
}
_FIELDS = {
    "FORMAT/AD": ("R", "Integer", "Informative reads for each allele"),
    "FORMAT/AF": ("A", "Float", "Share of the informative reads that have each ALT allele"),
    "FORMAT/DP": ("1", "Integer", "Informative reads"),
    "FORMAT/GQ": ("1", "Integer", "Genotype quality"),
    "FORMAT/GT": ("1", "String", "Genotype"),
    "FORMAT/MIN_DP": ("1", "Integer", "Lowest depth in the block"),
    "FORMAT/PGT": ("1", "String", "Which haplotype of the phase set carries the ALT allele"),
    "FORMAT/PID": ("1", "String", "Name of the phase set"),
    "FORMAT/PL": ("G", "Integer", "Phred-scaled genotype likelihoods, the best being 0"),
    "FORMAT/PS": ("1", "Integer", "Position of the first call in the phase set"),
    "FORMAT/RGQ": ("1", "Integer", "Phred-scaled confidence that the sample holds only REF"),
    "FORMAT/SB": ("4", "Integer", "Informative reads: REF forward, REF reverse, ALT forward, ALT reverse"),
    "INFO/AC": ("A", "Integer", "Count of each ALT allele in the genotypes"),
    "INFO/AF": ("A", "Float", "Frequency of each ALT allele in the genotypes"),
    "INFO/AN": ("1", "Integer", "Alleles in the called genotypes"),
    "INFO/DB": ("0", "Flag", "The variant is in the file given as --dbsnp"),
    "INFO/DP": ("1", "Integer", "Reads at the site after filtering, informative or not"),
    "INFO/END": ("1", "Integer", "Last position of the block"),
    "INFO/ExcessHet": ("1", "Float", "Phred-scaled p-value of the exact test for too many heterozygotes"),
    "INFO/FS": ("1", "Float", "Phred-scaled p-value of Fisher's exact test for strand bias"),
    "INFO/InbreedingCoeff": ("1", "Float", "Inbreeding coefficient, from the genotype likelihoods"),
    "INFO/MLEAC": ("A", "Integer", "Likeliest count of each ALT allele"),
    "INFO/MLEAF": ("A", "Float", "Likeliest frequency of each ALT allele"),
    "INFO/MQ": ("1", "Float", "Root mean square of mapping quality"),
    "INFO/MQ0": ("1", "Integer", "Reads of mapping quality 0"),
    "INFO/QD": ("1", "Float", "QUAL divided by the depth of the variant samples"),
    "INFO/RAW_MQandDP": ("2", "Integer", "Sum of squared mapping qualities, and the number of reads"),
    "INFO/SOR": ("1", "Float", "Symmetric odds ratio for strand bias"),
    "INFO/AS_RAW_MQ": ("1", "String", "Sum of squared mapping qualities, for each allele"),
    "INFO/AS_SB_TABLE": ("1", "String", "Forward and reverse reads, for each allele"),
}
_FIELDS |= {f"INFO/{key}RankSum": ("1", "Float", f"{_RANK_SUM} {value}") for key, value in _RANKED.items()}
_FIELDS |= {
    f"INFO/AS_RAW_{key}RankSum": ("1", "String", f"Histogram for each allele of the {_RANK_SUM} {value}")
    for key, value in _RANKED.items()
}
_FIELDS |= {
    f"INFO/AS_{key}": ("A", "Float", f"{_FIELDS[f'INFO/{key}'][2]}, for each ALT allele")
    for key in ("FS", "InbreedingCoeff", "MQ", "QD", "SOR", "BaseQRankSum", "MQRankSum", "ReadPosRankSum")
}

LOW_QUAL_LINE = id_line("FILTER", "LowQual", "Low quality")
NON_REF_LINE = id_line("ALT", "NON_REF", "Any allele that REF and ALT do not name")


def field_lines(fields: Iterable[str]) -> list[str]:
    """The lines for fields that are named as in bcftools, such as `INFO/QD` and `FORMAT/AD`."""
    return [key_line(*field.partition("/")[::2], *_FIELDS[field]) for field in fields]
