"""One indexed VCF, BAM or CRAM from any number of workers, with no record through the driver.

The layers, from the bottom: jit, formats, conversion, reading, writing, merging, spark.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
