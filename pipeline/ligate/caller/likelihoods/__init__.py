"""How likely each read is on each haplotype, and from that on each allele of each site."""
