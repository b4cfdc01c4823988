"""S3 and the stores that share its API.

`store.py` has each operation. `library.py` carries them out on aiobotocore, which owns regions, redirects, credentials,
TLS and retries. `fast_path.py` sends the commonest requests with less CPU time, and leaves any surprise to the library.
"""
