"""An object-store filesystem with concat and safe commits. Names are imported on first use, for a quick start.

The folders are layers, and each imports only from those before it: stores, objects, operations, jobs, fsspec_api,
hadoop, adapter.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
