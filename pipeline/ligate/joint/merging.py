"""Makes one site of the records that the samples have at a position, as CombineGVCFs does.

A file's record at a position is its last one that starts there or before, if that reaches so far. An allele that a
sample's record does not name gets the likelihoods and the depth of that record's <NON_REF>.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.genotyping.alleles import NON_REF, SPANNING_DELETION
from ligate.genotyping.genotypes import Indices, Ints, genotype_count, genotypes_within
from ligate.genotyping.text import put_text
from ligate.joint.fields import (
    ABSENT,
    AD,
    BAR,
    COLON,
    COMMA,
    DOT,
    DP,
    EQUALS,
    GT,
    INFO_DP,
    LESS,
    MIN_DP,
    NEWLINE,
    OLD_RAW_MQ,
    PL,
    RAW_MQ,
    SB,
    SEMICOLON,
    SLASH,
    STAR,
    TAB,
    Keys,
    RecordError,
    find_key,
    is_non_ref,
    next_column,
    read_counts,
    skip_to,
)
from ligate.joint.order import Window
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.text import byte_at, parse_digits
from ligate_sink.jit.kernels import leaf, routine

NO_CALL = -1
# The columns of `Records.columns`. PARSED is the row that the others describe.
ROW, PARSED, ACTIVE, ID_AT, REF_AT, ALT_AT, ALLELES, DEPTH, _COLUMNS = range(9)

_MOST_LIKELIHOODS = 1 << 27
MOST_FORMAT_KEYS = 64
_N = ord("N")


class Records(NamedTuple):
    """Each file's current record. A reference block is parsed once, however many sites it covers."""

    columns: Indices  # [file, column]
    info: Indices  # [file, key]: where the value starts in the text, or ABSENT
    values: Indices  # [sample, key]: the ploidy for GT, the number for DP, GQ and MIN_DP, else as in `info`
    genotype_at: Indices  # [sample]
    first_sample: Indices  # of each file, and one more
    in_hand: Indices  # [1]: the file that an error is about


class Alleles(NamedTuple):
    letters: Bytes
    begin: Indices
    lengths: Indices  # REF first, and <NON_REF> last


class Samples(NamedTuple):
    values: Indices  # as in `Records`, but AD and PL only tell whether they are ABSENT
    genotypes: Ints  # [sample, copy]
    phased: NDArray[np.bool_]
    pls: Ints
    depths: Ints  # [sample, allele]


class Site(NamedTuple):
    alleles: Alleles
    samples: Samples
    starting: Ints  # the files whose variant record starts here, in GATK's order
    sources: Indices  # [file, allele]: the allele's number in the file's variant record, or ABSENT
    depth: int
    text_size: int  # of all the records' lines


def no_records(window: Window, first_sample: Indices, info: Keys, formats: Keys) -> Records:
    files, samples = len(first_sample) - 1, int(first_sample[-1])
    columns = np.full((files, _COLUMNS), ABSENT)
    columns[:, ROW] = window.first_row[:-1] - 1
    tables = np.full((files, len(info.codes)), ABSENT), np.full((samples, len(formats.codes)), ABSENT)
    return Records(columns, *tables, np.zeros(samples, np.int64), first_sample, np.zeros(1, np.int64))


@routine
def merge_site(
    window: Window,
    records: Records,
    newest: Ints,
    locus: int,
    bases: Bytes,
    info_codes: Indices,
    format_codes: Indices,
    combining: bool,
) -> Site:
    """`newest` are the files whose records start at `locus`, in turn. `bases` are the reference's from there on."""
    text, columns, first_sample = window.text, records.columns, records.first_sample
    slots, number = np.empty(MOST_FORMAT_KEYS, np.int64), np.empty(1, np.int32)
    depth, text_size, most_alleles = _parse_records(window, records, locus, info_codes, format_codes, slots, number)

    starting, count, ref_length, alts = np.empty(len(newest), np.int32), 0, 1, 0
    for index in range(len(newest) - 1, -1, -1):
        file = newest[index]
        if columns[file, ALLELES] > 2:
            starting[count], count, alts = file, count + 1, alts + columns[file, ALLELES]
            ref_length = max(ref_length, columns[file, ALT_AT] - 1 - columns[file, REF_AT])
    letters = np.empty(text_size + (alts + 1) * ref_length + 16, np.uint8)
    found = Alleles(letters, np.zeros(alts + 4, np.int64), np.zeros(alts + 4, np.int64))
    size = _collect_alleles(window, records, starting[:count], newest, locus, bases, combining, found)
    alleles = Alleles(letters, found.begin[: size + 1], found.lengths[:size])

    ploidy = 0
    for sample in range(len(records.values)):
        ploidy = max(ploidy, records.values[sample, GT])
    width = genotype_count(ploidy, max(size, most_alleles))
    if not 0 < width <= _MOST_LIKELIHOODS // len(records.values) or (ploidy > 2 and ploidy * size > 2000):
        raise RecordError("is at a site whose alleles and ploidy allow more genotypes than can be held")
    total = len(records.values)
    samples = Samples(
        np.empty((total, len(format_codes)), np.int64),
        np.empty((total, max(ploidy, 1)), np.int32),
        np.zeros(total, np.bool_),
        np.empty((total, genotype_count(ploidy, size)), np.int32),
        np.zeros((total, size), np.int32),
    )
    sources = np.empty((len(columns), size), np.int64)
    own, mapped = np.zeros(size, np.int64), np.zeros(size, np.int64)
    counts, genotypes, mapped_ploidy = np.empty(max(width, most_alleles), np.int32), own, 0
    for file in range(len(columns)):
        records.in_hand[0] = file
        starts_here = columns[file, ACTIVE] and window.start[columns[file, ROW]] == locus
        _find_sources(text, columns, file, starts_here, alleles, sources)
        for sample in range(first_sample[file], first_sample[file + 1]):
            _read_sample(text, records, file, sample, ploidy, alleles, samples)
            _choose_alleles(text, records, file, sample, starts_here, alleles.lengths, sources, counts, own)
            if samples.values[sample, PL] != ABSENT:
                changed = samples.values[sample, GT] != mapped_ploidy
                for allele in range(size):
                    changed, mapped[allele] = changed or mapped[allele] != own[allele], own[allele]
                if changed:  # Most samples are in reference blocks, whose likelihoods all move alike.
                    mapped_ploidy = samples.values[sample, GT]
                    genotypes = genotypes_within(mapped_ploidy, own)
                for index in range(len(genotypes)):
                    samples.pls[sample, index] = counts[genotypes[index]]
            if samples.values[sample, AD] != ABSENT:
                given = read_counts(text, samples.values[sample, AD], counts)
                for allele in range(size):
                    samples.depths[sample, allele] = counts[own[allele]] if own[allele] < given else 0
    return Site(alleles, samples, starting[:count], sources, depth, text_size)


@leaf
def _parse_records(
    window: Window,
    records: Records,
    locus: int,
    info_codes: Indices,
    format_codes: Indices,
    slots: Indices,
    number: Ints,
) -> tuple[int, int, int]:
    """Returns the records' total depth, the size of their text, and the most alleles that one has."""
    text, columns, values = window.text, records.columns, records.values
    depth = text_size = most_alleles = 0
    for file in range(len(columns)):
        row, first, last = columns[file, ROW], records.first_sample[file], records.first_sample[file + 1]
        columns[file, ACTIVE] = row >= window.first_row[file] and window.end[row] > locus
        if not columns[file, ACTIVE] or columns[file, PARSED] != row:
            for sample in range(first, last):
                for key in range(values.shape[1]):
                    values[sample, key] = ABSENT
        if not columns[file, ACTIVE]:
            continue
        if columns[file, PARSED] != row:
            records.in_hand[0], columns[file, PARSED] = file, row
            at = _parse_fixed_columns(text, window.line_at[row], columns, records.info, file, info_codes)
            keys, at = parse_format(text, at, format_codes, slots)
            sample_depths = 0
            for sample in range(first, last):
                records.genotype_at[sample] = at
                at = parse_sample(text, at, slots, keys, values, sample, number)
                sample_depths += max(values[sample, DP] if values[sample, MIN_DP] < 0 else values[sample, MIN_DP], 0)
            stated = records.info[file, INFO_DP]
            columns[file, DEPTH] = sample_depths if stated == ABSENT else parse_digits(text, stated)[0]
        depth, text_size = depth + columns[file, DEPTH], text_size + window.line_at[row + 1] - window.line_at[row]
        most_alleles = max(most_alleles, columns[file, ALLELES])
    return depth, text_size, most_alleles


@leaf
def _parse_fixed_columns(text: Bytes, at: int, columns: Indices, info: Indices, file: int, codes: Indices) -> int:
    """Returns where FORMAT starts."""
    columns[file, ID_AT] = at = next_column(text, next_column(text, at))
    columns[file, REF_AT] = at = next_column(text, at)
    columns[file, ALT_AT] = at = next_column(text, at)
    columns[file, ALLELES] = 2
    while not is_non_ref(text, at):
        at = skip_to(text, at, COMMA) + 1
        if byte_at(text, at - 1) != COMMA:
            raise RecordError("lacks <NON_REF> as its last ALT, so it is not from a gVCF")
        columns[file, ALLELES] += 1
    at = next_column(text, next_column(text, next_column(text, at)))
    for key in range(len(codes)):
        info[file, key] = ABSENT
    while True:
        key, at = find_key(text, at, codes)
        if key != ABSENT and byte_at(text, at) == EQUALS:
            info[file, key] = at + 1
        at = skip_to(text, at, SEMICOLON) + 1
        if byte_at(text, at - 1) != SEMICOLON:
            break
    if info[file, OLD_RAW_MQ] != ABSENT and info[file, RAW_MQ] == ABSENT:
        raise RecordError("has RAW_MQ, as GATK wrote before 4.1, in place of RAW_MQandDP: call the sample again")
    return at


@leaf
def parse_format(text: Bytes, at: int, codes: Indices, slots: Indices) -> tuple[int, int]:
    """Put the numbers of FORMAT's keys in `slots`. Returns how many there are, and where the first sample starts."""
    keys = 0
    while keys == 0 or byte_at(text, at - 1) == COLON:
        if keys == len(slots):
            raise RecordError("has more than 64 FORMAT keys")
        slots[keys], at = find_key(text, at, codes)
        keys, at = keys + 1, skip_to(text, at, COLON) + 1
    if slots[0] != GT:
        raise RecordError("has no GT")
    return keys, at


@leaf
def parse_sample(text: Bytes, at: int, slots: Indices, keys: int, values: Indices, sample: int, number: Ints) -> int:
    """Returns where the next column starts."""
    values[sample, GT] = 1
    while byte_at(text, at) != COLON and byte_at(text, at) > NEWLINE:
        values[sample, GT] += byte_at(text, at) == SLASH or byte_at(text, at) == BAR
        at += 1
    for index in range(1, keys):
        if byte_at(text, at) != COLON:
            break
        key, first = slots[index], at + 1
        at = skip_to(text, first, COLON)
        missing = at == first or (
            byte_at(text, first) == DOT and (at == first + 1 or byte_at(text, first + 1) == COMMA)
        )
        if key > GT and not missing:
            if key <= MIN_DP or key == SB:  # SB is read now only so that a fault in it is laid to the right file.
                read_counts(text, first, number)
            values[sample, key] = number[0] if key <= MIN_DP else first
    return next_column(text, at)


@leaf
def _collect_alleles(
    window: Window,
    records: Records,
    starting: Ints,
    newest: Ints,
    locus: int,
    bases: Bytes,
    combining: bool,
    alleles: Alleles,
) -> int:
    """The longest REF, the ALTs as they are met, `*` if a variant spans the position, and <NON_REF>; and how many."""
    text, columns = window.text, records.columns
    letters, begin, lengths = alleles
    letters[0], lengths[0] = bases[0], 1
    for file in newest:
        records.in_hand[0] = file
        length = columns[file, ALT_AT] - 1 - columns[file, REF_AT]
        for index in range(length):
            letter = byte_at(text, columns[file, REF_AT] + index) & ~32
            if index >= len(bases) or (letter != bases[index] and bases[index] != _N):
                raise RecordError("has a REF that differs from the reference's bases: it was called on another")
            if columns[file, ALLELES] > 2 or index == 0:
                letters[index], lengths[0] = letter, max(lengths[0], index + 1)
    begin[1], size = lengths[0], 1
    for file in starting:
        records.in_hand[0] = file
        at, own_length = columns[file, ALT_AT], columns[file, ALT_AT] - 1 - columns[file, REF_AT]
        is_mnp = own_length > 1
        for _ in range(columns[file, ALLELES] - 2):
            end = skip_to(text, at, COMMA)
            if byte_at(text, at) == LESS or end == at:
                raise RecordError("has an ALT that is neither bases, * nor a last <NON_REF>")
            is_mnp &= end - at == own_length
            if _find_allele(text, at, end, own_length, alleles, size) == ABSENT:
                size = _add_allele(text[at:end], own_length, alleles, size)
            at = end + 1
        if is_mnp and combining:
            raise RecordError("is an MNP, which cannot be merged: call the sample without --max-mnp-distance")
    spanned = False
    for file in range(len(columns)):
        if columns[file, ACTIVE] and columns[file, ALLELES] > 2 and window.start[columns[file, ROW]] < locus:
            spanned |= combining or _next_deletion(text, columns, file, 0) != ABSENT
    for allele in range(size):
        spanned &= lengths[allele] != SPANNING_DELETION
    if spanned:
        letters[begin[size]], lengths[size], begin[size + 1] = STAR, SPANNING_DELETION, begin[size] + 1
        size += 1
    begin[size + 1], lengths[size] = put_text(letters, begin[size], b"<NON_REF>"), NON_REF
    return size + 1


@leaf
def _add_allele(own: Bytes, ref_length: int, alleles: Alleles, size: int) -> int:
    """An ALT of a shorter REF than the site's gets the bases that the site's has more."""
    letters, begin, lengths = alleles
    at = begin[size]
    for index in range(len(own)):
        letters[at + index] = own[index] if own[index] == STAR else own[index] & ~32
    at += len(own)
    begin[size + 1] = at if own[0] == STAR else put_text(letters, at, letters[ref_length : lengths[0]])
    lengths[size] = SPANNING_DELETION if own[0] == STAR else begin[size + 1] - begin[size]
    return size + 1


@leaf
def _find_allele(text: Bytes, at: int, end: int, ref_length: int, alleles: Alleles, size: int) -> int:
    """Which of the first `size` alleles is the ALT at text[at:end] of a REF so long, or ABSENT."""
    letters, begin, lengths = alleles
    is_star, more = byte_at(text, at) == STAR, lengths[0] - ref_length
    for allele in range(1, size):
        if is_star and lengths[allele] == SPANNING_DELETION:
            return allele
        if lengths[allele] == end - at + more:
            same = True
            for index in range(end - at):
                same &= letters[begin[allele] + index] == byte_at(text, at + index) & ~32
            for index in range(more):
                same &= letters[begin[allele] + end - at + index] == letters[ref_length + index]
            if same:
                return allele
    return ABSENT


@leaf
def _next_deletion(text: Bytes, columns: Indices, file: int, after: int) -> int:
    """The first allele after a given one that is shorter than the record's REF, or ABSENT."""
    at = columns[file, ALT_AT]
    for allele in range(1, columns[file, ALLELES] - 1):
        end = skip_to(text, at, COMMA)
        if allele > after and end - at < columns[file, ALT_AT] - 1 - columns[file, REF_AT]:
            return allele
        at = end + 1
    return ABSENT


@leaf
def _find_sources(
    text: Bytes, columns: Indices, file: int, starts_here: bool, alleles: Alleles, sources: Indices
) -> None:
    size = len(alleles.lengths)
    for allele in range(size):
        sources[file, allele] = ABSENT
    sources[file, 0], sources[file, size - 1] = 0, columns[file, ALLELES] - 1
    at = columns[file, ALT_AT]
    for own in range(1, columns[file, ALLELES] - 1 if starts_here else 0):
        end = skip_to(text, at, COMMA)
        allele = _find_allele(text, at, end, columns[file, ALT_AT] - 1 - columns[file, REF_AT], alleles, size)
        sources[file, allele], at = own, end + 1


@leaf
def _read_sample(
    text: Bytes, records: Records, file: int, sample: int, ploidy: int, alleles: Alleles, samples: Samples
) -> None:
    """As in GATK, a called ALT is looked for as it is spelled, and is past the site's alleles if none is like it."""
    for key in range(samples.values.shape[1]):
        samples.values[sample, key] = records.values[sample, key]
    for copy in range(ploidy):
        samples.genotypes[sample, copy] = NO_CALL
    if not records.columns[file, ACTIVE]:
        samples.values[sample, GT] = ploidy
        return
    at, size = records.genotype_at[sample], len(alleles.lengths)
    for copy in range(samples.values[sample, GT]):
        own, end = parse_digits(text, at)
        if end == at:
            end += byte_at(text, at) == DOT
        elif own >= records.columns[file, ALLELES]:
            raise RecordError("has a GT that names an allele which it lacks")
        elif own == 0 or own == records.columns[file, ALLELES] - 1:
            samples.genotypes[sample, copy] = size - 1 if own else 0
        else:
            first = records.columns[file, ALT_AT]
            for _ in range(own - 1):
                first = skip_to(text, first, COMMA) + 1
            found = _find_allele(text, first, skip_to(text, first, COMMA), alleles.lengths[0], alleles, size)
            samples.genotypes[sample, copy] = size if found == ABSENT else found
        samples.phased[sample] |= byte_at(text, end) == BAR
        at = end + (byte_at(text, end) != TAB and byte_at(text, end) != NEWLINE)


@leaf
def _choose_alleles(
    text: Bytes,
    records: Records,
    file: int,
    sample: int,
    starts_here: bool,
    lengths: Indices,
    sources: Indices,
    pls: Ints,
    own: Indices,
) -> None:
    """Read the sample's `pls`, and say which of its `own` alleles stands for each of the site's.

    `*` is the likeliest homozygous among the deletions of a record that started before.
    """
    count, ploidy, pl_at = records.columns[file, ALLELES], records.values[sample, GT], records.values[sample, PL]
    if pl_at != ABSENT and read_counts(text, pl_at, pls) != genotype_count(ploidy, count):
        raise RecordError("has too many or too few PLs for its alleles and ploidy")
    for allele in range(len(own)):
        own[allele] = count - 1 if sources[file, allele] == ABSENT else sources[file, allele]
        if lengths[allele] == SPANNING_DELETION and count > 2 and records.columns[file, ACTIVE] and not starts_here:
            best = other = _next_deletion(text, records.columns, file, 0)
            while other != ABSENT and pl_at != ABSENT:
                if pls[genotype_count(ploidy, other + 1) - 1] < pls[genotype_count(ploidy, best + 1) - 1]:
                    best = other
                other = _next_deletion(text, records.columns, file, other)
            own[allele] = count - 1 if best == ABSENT else best
