"""Local assembly: from a region's reads to its candidate haplotypes."""
