"""Compiling inner loops with Numba, and keeping the machine code on disk."""
