"""The pipeline file, parsed and checked: stages, their command templates and their parameters."""
