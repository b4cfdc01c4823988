"""Staging beside an output, and the concatenation of what was staged, which workers anywhere carry out."""
