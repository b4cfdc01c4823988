"""Running a chain of tools: cache keys, samples, batches and workers."""
