"""The haplotype caller: from sorted reads to the lines of a VCF or gVCF.

`calling.Caller` is the way in. It walks along the genome in windows, and `region_calling.RegionCaller` takes batches
of regions through the steps, which live in these folders, each built on those before it:

    sequences/       vector operations and Smith-Waterman
    active_regions/  which reads count, where they differ from the reference, and each region's copy of them
    assembly/        haplotypes, their events, and trimming
    likelihoods/     the PairHMM, realignment, and each site's alleles and evidence
    vcf/             genotypes, phasing, annotations, reference confidence, and the text of the lines

A step is a Python function around one or two kernels. It takes all regions of a batch at once, and returns a named
tuple of flat arrays. Where that has `edges`, rows edges[r] to edges[r + 1] belong to region r. Positions are 0-based,
and ranges are half-open.
"""
