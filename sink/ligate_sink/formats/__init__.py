"""One home for each file format: bytes in, bytes out. Nothing here opens a file or knows of a store."""
