"""Between users' records (lines, pysam objects, Arrow batches) and the bytes of a file."""
