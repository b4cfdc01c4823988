from harness.connector import fs, hadoop, root, store  # noqa: F401
