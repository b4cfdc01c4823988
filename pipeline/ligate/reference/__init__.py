"""Checks that a reference is the one that the reads were aligned to. `ligate_sink.reading.reference` reads it."""
