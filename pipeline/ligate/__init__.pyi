from .align.options import AlignOptions as AlignOptions
from .align.options import Fastq as Fastq
from .bqsr.options import BqsrOptions as BqsrOptions
from .caller.options import CallerOptions as CallerOptions
from .duplicates.options import DuplicateOptions as DuplicateOptions
from .explaining.command import explain as explain
from .germline.aligning import align_reads as align_reads
from .germline.aligning import build_index as build_index
from .germline.commands import apply_bqsr as apply_bqsr
from .germline.commands import call as call
from .germline.commands import collect_qc as collect_qc
from .germline.commands import markdup as markdup
from .germline.commands import recalibrate as recalibrate
from .germline.commands import run as run
from .germline.joint_commands import combine_gvcfs as combine_gvcfs
from .germline.joint_commands import genotype as genotype
from .germline.joint_commands import reblock_gvcf as reblock_gvcf
from .germline.settings import Regions as Regions
from .germline.settings import Settings as Settings
from .joint.options import CombineOptions as CombineOptions
from .joint.options import GenotypeOptions as GenotypeOptions
from .joint.options import HardFilters as HardFilters
from .joint.options import ReblockOptions as ReblockOptions
from .report.summary import RunSummary as RunSummary
from .study.command import cohort as cohort

__version__: str
