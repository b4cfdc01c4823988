"""One file at a time: what is at a path, listings, manifests, ligate's own records, reading and writing."""
