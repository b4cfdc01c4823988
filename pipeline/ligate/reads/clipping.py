"""Where a read runs through its fragment into the adaptor. Positions are 0-based and `end` is exclusive."""

from ligate.reads.flags import MATE_REVERSE, MATE_UNMAPPED, PAIRED, REVERSE, UNMAPPED
from ligate_sink.jit.kernels import leaf

NO_BOUNDARY = -(2**40)


@leaf
def is_sound_fragment(flag: int, start: int, end: int, mate_start: int, template_length: int) -> bool:
    """Whether both mates are mapped and face each other, so that the template length can be believed."""
    if template_length == 0 or mate_start < 0 or flag & (PAIRED | UNMAPPED | MATE_UNMAPPED) != PAIRED:
        return False
    if (flag & REVERSE != 0) == (flag & MATE_REVERSE != 0):
        return False
    if flag & REVERSE:
        return end - 1 > mate_start
    return start <= mate_start + template_length


@leaf
def adaptor_boundary(flag: int, start: int, end: int, mate_start: int, template_length: int) -> int:
    """The position of the adaptor base next to the fragment, or NO_BOUNDARY. It may lie outside the read.

    The adaptor covers it and all to its right on a forward read, and it and all to its left on a reverse read.
    """
    if not is_sound_fragment(flag, start, end, mate_start, template_length):
        return NO_BOUNDARY
    return mate_start - 1 if flag & REVERSE else start + abs(template_length)
