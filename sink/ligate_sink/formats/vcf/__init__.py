"""VCF and gVCF: the header, one record as Python values, and compiled scans of many lines."""
