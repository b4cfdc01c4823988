"""The S3 protocol: addresses and signatures, the one sender, and each operation written once."""
