"""Files of reads. A sorted BAM or an indexed CRAM is read in place; any other is first staged and sorted in the job."""
