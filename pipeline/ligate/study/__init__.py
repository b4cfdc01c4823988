"""`ligate cohort`: a whole study, from a sample sheet to each sample's files, the joint VCF and a page of QC."""
