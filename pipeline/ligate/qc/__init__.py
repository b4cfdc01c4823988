"""Quality control: figures on reads, coverage, sex and variants, and the accuracy of calls against a truth set."""
