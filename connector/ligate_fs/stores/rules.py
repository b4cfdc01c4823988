"""What each kind of store allows. The planner and the writers ask these rules, never which store it is."""

from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Rules:
    """A store's limits, and the part sizes that ligate aims for within them. The defaults are those of AWS."""

    min_part: int = 5 * MIB
    max_part: int = 5 << 30
    max_parts: int = 10_000
    upload_part: int = 8 * MIB
    copy_part: int = 64 * MIB
    equal_parts: bool = False
    """Every part but the last must have the same size."""
    part_copy: bool = True
    """The store can make a part out of another object, so that its bytes pass through no client."""
    whole_objects: bool = False
    """It can do so only out of a whole object, of any size, which must stay until the upload is completed."""
    keeps_empty_uploads: bool = True
    """Creating an upload leaves something in the store, even before it has a part."""
    pinned_part_copy: bool = True
    """The store checks the source's ETag when it copies a part."""
    bulk_delete: bool = True
    conditional_writes: bool = True
    copy_condition_prefix: str = ""
    """What the store puts before If-None-Match on a copy."""


STORE_RULES = {
    "aws": Rules(),
    "r2": Rules(
        equal_parts=True, upload_part=32 * MIB, pinned_part_copy=False, copy_condition_prefix="cf-copy-destination-"
    ),
    "gcs": Rules(part_copy=False, bulk_delete=False, conditional_writes=False),
}
"""For stores that are reached through the S3 API, by the value of the storage option `store`."""

COMPOSE_RULES = Rules(
    min_part=1, max_part=5 << 40, max_parts=1_000_000, copy_part=5 << 40, whole_objects=True, keeps_empty_uploads=False
)
"""For gs://, where a tree of compose requests concatenates any number of objects."""

DISK_RULES = Rules(upload_part=64 * MIB, part_copy=False)
