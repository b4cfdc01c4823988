"""From sites to lines: genotypes, phasing, annotations, reference confidence, and the text of a VCF or gVCF."""
