"""Why the built-in caller did or did not call a variant: `ligate explain`, on the reads that the stage was given."""

import contextlib
import os
import threading
from typing import Any

import pysam
from pysam.utils import SamtoolsError

from ligate.explaining.command import explain
from ligate.explaining.page import render_page
from ligate.explaining.text import render_text
from ligate.germline.settings import Regions
from ligate.tune.cache import outputs
from ligate.tune.cache.stopping import owner_of
from ligate.tune.cache.store import discard
from ligate.tune.config.pipeline_file import Pipeline
from ligate.tune.data.datasets import Dataset
from ligate.tune.germline.workspace import intervals_of
from ligate.tune.project import Project
from ligate_fs.stores.settings import StorageOptions

_copying = threading.Lock()


def explain_site(
    reads: str, pipeline: Pipeline, options: Any, sampled: list[str], name: str, storage_options: StorageOptions
) -> dict[str, Any]:
    """`name` is CHROM:POS or CHROM:POS:REF:ALT."""
    contig, position, *alleles = name.split(":")
    story = explain(
        None,
        f"{contig}:{position}",
        allele="/".join(alleles) if alleles and alleles[1].isalpha() else None,
        reads=reads,
        reference=pipeline.locate(pipeline.reference),
        regions=Regions(sampled) if sampled else intervals_of(pipeline),
        caller=options,
        storage_options=storage_options,
    )
    return {"called": story.called, "verdict": story.verdict, "text": render_text(story), "page": render_page(story)}


def reads_file(project: Project, data: Dataset) -> str:
    """The reads as one file, which stays until `gc`. On a disk it is indexed, so that the next site is quick."""
    if data.origin:
        return data.origin[0]
    folder = project.store.open_workspace(owner_of(f"{project.home}/running"), data.digest)
    url = f"{folder}/reads.{data.kind.extension}"
    index = f"{url}.csi"

    def digests() -> list[str]:
        present = (file for file in (url, index) if outputs.exists(file, project.storage_options))
        return list(map(project.fingerprints.of, present))

    with _copying:
        if digests() != project.database.recall(f"copy {url}"):
            outputs.write(project.store, data, url, project.storage_options)
            if os.path.isfile(url):
                discard(index)
                with contextlib.suppress(SamtoolsError):  # A tool's output may be SAM, or unsorted.
                    pysam.index("-c", url, catch_stdout=False)
            project.database.remember(f"copy {url}", digests())
    return url
