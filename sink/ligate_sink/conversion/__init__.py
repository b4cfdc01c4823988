"""Between the records that users hold (lines, rows, pysam records, Arrow batches) and the bytes of a format."""
