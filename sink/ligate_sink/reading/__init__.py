"""Reading files by ranges, wherever they are: BGZF, text, VCF and BAM, their indexes, and the reference."""
