"""What is kept between runs: the store of outputs, the history, and the digests of files."""
