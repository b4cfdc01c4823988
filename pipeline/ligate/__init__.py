"""GATK's germline pipeline, straight on an object store. Names are imported on first use, for a quick start."""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
