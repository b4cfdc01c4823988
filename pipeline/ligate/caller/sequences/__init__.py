"""What compiled code does with sequences of bases: vector operations, comparing, and aligning."""
