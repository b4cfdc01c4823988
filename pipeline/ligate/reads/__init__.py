"""Aligned reads, from users' files to batches in a worker. From the bottom:

- `batch` holds reads in columns, and `flags`, `cigar`, `clipping`, `names`, `tags`, `decoding`, `ordering` and
  `validity` work on one batch;
- `files` reads BAM, CRAM and SAM, and sorts what is not sorted;
- `shards` cuts the genome, `sorted_reads` gives a worker the reads of a shard, and `passes` visits them all;
- `inputs` opens files as sorted reads, and `file_order` reads them as they lie.
"""
