"""The Spark data sources `vcf` and `bam`."""
