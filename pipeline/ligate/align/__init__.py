"""Alignment: FASTQ or unaligned BAM is cut into batches, aligned on the workers and handed to the sort."""
