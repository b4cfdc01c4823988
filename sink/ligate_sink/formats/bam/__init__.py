"""BAM: the header, the layout of raw records, and compiled ways to and from SAM text."""
