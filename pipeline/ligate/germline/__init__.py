"""The commands: they open inputs, run the first pass and the second, and publish outputs."""
