"""The tbi, bai, csi and sbi indexes: parsing, querying, building, merging and encoding. None of it needs Numba."""
