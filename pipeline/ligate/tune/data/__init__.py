"""Data as batches of whole records, named by their content."""
