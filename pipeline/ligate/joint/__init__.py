"""From gVCFs to a cohort's VCF, with no database and no combined file in between.

`lists` and `inputs` find and check the files, and `shards` cuts the genome up. In a task, `windows` streams all files
side by side and `order` interleaves their records. At each position `merging` makes one site of the samples' records,
`calls` genotypes it, and `info` and `lines` print it. `genotyper` is the task that ties these together.
`reblocking` shrinks a single gVCF.
"""
