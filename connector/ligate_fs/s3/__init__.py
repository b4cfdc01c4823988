"""The S3 protocol: addresses and signatures, the one sender, and each operation written once."""

from ligate_fs.s3.tls import import_aiohttp

import_aiohttp()
