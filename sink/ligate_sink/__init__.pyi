from .formats.order import UnsortedError as UnsortedError
from .merging.merge import merge as merge
from .spark.sources import register as register
from .writing.jobs import write_bam as write_bam
from .writing.jobs import write_vcf as write_vcf
from .writing.output import BamOutput as BamOutput
from .writing.output import VcfOutput as VcfOutput
from .writing.output import Written as Written
