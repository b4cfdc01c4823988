"""Which reads count, where they differ from the reference, and the regions that are assembled for that reason."""
