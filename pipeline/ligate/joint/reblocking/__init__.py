"""ReblockGVCF: shrinks one sample's gVCF by dropping uncalled alleles and merging blocks into wider GQ bands."""
