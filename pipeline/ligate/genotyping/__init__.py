"""The arithmetic of genotyping, which the haplotype caller and the joint genotyper share.

All of it is compiled routines, for other kernels to call. They describe a site in the same way:

- `pls` is int32 [sample, genotype] in VCF order. A row may be longer than its sample has genotypes.
- `ploidy` is int32 [sample]. A sample of ploidy 0 has no likelihoods, and is passed over.
- `lengths` is int64 [allele], REF first. `*` and `<NON_REF>` have the lengths SPANNING_DELETION and NON_REF.
- `kept` is int64: some of the alleles, by index, REF first.
"""
