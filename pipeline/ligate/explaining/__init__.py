"""Why a variant was called or missed: one neighbourhood, run again with the caller's own code."""
