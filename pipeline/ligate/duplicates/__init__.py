"""Duplicate marking, by Picard's rules.

A *duplicate set* is the pairs, or the unpaired reads, of one library whose 5' ends coincide. Its best member is kept.
Secondary and supplementary records and unmapped mates are *dependent*: they are marked as their primary record is.

`keys` describes each read, `pairing` finds mates, and `selection` picks the duplicates of each set. `scanning` does
that within one shard, `deferred` for the reads that no shard can decide alone, and `marks` applies the outcome.
`marking` runs all this over sorted reads, and `file_order` over reads that must keep their order.
"""
