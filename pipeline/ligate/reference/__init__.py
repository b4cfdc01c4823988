"""The reference genome: FASTA read by byte ranges, and checks that it is the one the reads were aligned to."""
