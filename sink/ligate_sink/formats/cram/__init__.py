"""CRAM: containers, the .crai index, and the encoding of raw BAM records."""
