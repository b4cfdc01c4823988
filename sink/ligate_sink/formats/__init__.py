"""What differs between VCF and BAM. The rest of the sink sees only a `Format`."""
