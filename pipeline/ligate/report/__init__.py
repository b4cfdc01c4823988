"""What `--report` writes: where the time and the money of a run went."""
