"""Google Cloud Storage, in the `gcs` extra.

`store.py` has each operation. `library.py` carries them out on google-cloud-storage, which owns credentials, checksums
and retries. `fast_path.py` sends reads, listings and deletes more cheaply, and leaves any surprise to the library.
"""
