"""Local assembly: from a region's reads by way of a k-mer graph to haplotypes, their events, and a trimmed span."""
