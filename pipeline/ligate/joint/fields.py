"""The INFO and FORMAT keys that compiled code knows by number, and how it reads their values from a line's text."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ligate.genotyping.genotypes import HIGHEST_PL, Indices, Ints
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.text import byte_at, parse_digits
from ligate_sink.jit.kernels import leaf

ABSENT = -1

# Those after GT, up to MIN_DP, hold one number.
FORMAT_KEYS = ("GT", "DP", "GQ", "MIN_DP", "PL", "AD", "SB", "PGT", "RGQ")
GT, DP, GQ, MIN_DP, PL, AD, SB, PGT, RGQ = range(len(FORMAT_KEYS))

RANK_SUMS = ("BaseQRankSum", "MQRankSum", "ReadPosRankSum")
RAW_AS_KEYS = ("AS_RAW_MQ", "AS_SB_TABLE", "AS_QUALapprox", *(f"AS_RAW_{key}" for key in RANK_SUMS))
CALLED_KEYS = ("MQ", "MLEAC", "MLEAF", "AC", "AF", "AN", "QD", "FS", "SOR", "ExcessHet", "InbreedingCoeff")
CALLED_AS_KEYS = ("AS_MQ", "AS_FS", "AS_SOR", "AS_QD", "AS_InbreedingCoeff", *(f"AS_{key}" for key in RANK_SUMS))
INFO_KEYS = ("DP", "RAW_MQ", "RAW_MQandDP", *RAW_AS_KEYS, *CALLED_KEYS, *CALLED_AS_KEYS)
INFO_DP, OLD_RAW_MQ, RAW_MQ, AS_RAW_MQ, AS_SB_TABLE, AS_QUAL_APPROX, AS_RAW_RANK_SUMS = range(7)
MQ, MLEAC, MLEAF, AC, AF, AN, QD, FS, SOR, EXCESS_HET, INBREEDING = (INFO_KEYS.index(key) for key in CALLED_KEYS)
AS_MQ, AS_FS, AS_SOR, AS_QD, AS_INBREEDING, AS_RANK_SUMS = (INFO_KEYS.index(key) for key in CALLED_AS_KEYS[:6])

# How the samples' values of an INFO key become the site's, unless the key has a rule of its own.
NO_MEDIAN, INTEGER_MEDIAN, FLOAT_MEDIAN = range(3)

TAB, NEWLINE, COLON, SEMICOLON, COMMA, DOT, BAR, SLASH, EQUALS, STAR, LESS = b"\t\n:;,.|/=*<"
_ZERO, _MINUS, _PLUS, _LOWER_E = b"0-+e"
_NON_REF = b"<NON_REF>"


class RecordError(Exception):
    """What is wrong with the record in hand. The kernel's caller adds the file and the line."""


class Keys(NamedTuple):
    codes: Indices  # as `find_key` computes them
    names: Bytes  # key k is names[name_at[k] : name_at[k + 1]]
    name_at: Indices
    written: Indices  # the keys that may be written, in the order of writing


def number_keys(known: Iterable[str], written: Iterable[str]) -> tuple[list[str], Keys]:
    """All keys' names, and their table. As in htsjdk, GT is written first and the others are sorted."""
    written = sorted(set(written), key=lambda key: (key != "GT", key))
    names = list(dict.fromkeys([*known, *written]))
    encoded = [name.encode(errors="surrogateescape") for name in names]
    codes = [0] * len(names)
    for number, name in enumerate(encoded):
        for letter in name:
            codes[number] = _add_letter(codes[number], letter)
    return names, Keys(
        np.array(codes, np.int64),
        np.array(list(b"".join(encoded)), np.uint8),
        np.cumsum([0, *map(len, encoded)]),
        np.array([names.index(key) for key in written], np.int64),
    )


@leaf
def _add_letter(code: int, letter: int) -> int:
    return (code * 131 + letter) & (1 << 55) - 1


@leaf
def skip_to(text: Bytes, at: int, separator: int) -> int:
    """The next place of a separator, or the end of the column. Every line ends in a newline."""
    while byte_at(text, at) != separator and byte_at(text, at) > NEWLINE:
        at += 1
    return at


@leaf
def next_column(text: Bytes, at: int) -> int:
    while byte_at(text, at) > NEWLINE:
        at += 1
    return at + 1


@leaf
def is_non_ref(text: Bytes, at: int) -> bool:
    index = 0
    while index < len(_NON_REF) and byte_at(text, at + index) == _NON_REF[index]:
        index += 1
    return index == len(_NON_REF) and byte_at(text, at + index) == TAB


@leaf
def find_key(text: Bytes, at: int, codes: Indices) -> tuple[int, int]:
    """The number of the key that starts here, or ABSENT, and where it ends."""
    code, letter = 0, byte_at(text, at)
    while letter > NEWLINE and letter != COLON and letter != SEMICOLON and letter != EQUALS:
        code, at = _add_letter(code, letter), at + 1
        letter = byte_at(text, at)
    for key in range(len(codes)):
        if codes[key] == code:
            return key, at
    return ABSENT, at


@leaf
def read_counts(text: Bytes, at: int, counts: Ints) -> int:
    """Read a sample's list of numbers, as many as fit, and return how many it has."""
    count = 0
    while True:
        value, end = parse_digits(text, at)
        if end == at or (byte_at(text, end) != COMMA and byte_at(text, end) != COLON and byte_at(text, end) > NEWLINE):
            raise RecordError("has an AD, DP, GQ, PL or SB that is not made of whole numbers")
        if count < len(counts):
            counts[count] = min(value, HIGHEST_PL)
        count, at = count + 1, end + 1
        if byte_at(text, end) != COMMA:
            return count


@leaf
def read_float(text: Bytes, at: int) -> tuple[float, int]:
    """A number, or NaN if none starts here, and where it ends."""
    negative = byte_at(text, at) == _MINUS
    at += negative
    first, digits, exponent, decimal = at, 0.0, 0, False
    while 0 <= byte_at(text, at) - _ZERO <= 9 or (byte_at(text, at) == DOT and not decimal):
        if byte_at(text, at) == DOT:
            decimal = True
        else:
            digits, exponent = digits * 10 + (byte_at(text, at) - _ZERO), exponent - decimal
        at += 1
    if at - first == decimal:
        return math.nan, at
    if byte_at(text, at) | 32 == _LOWER_E:
        sign = byte_at(text, at + 1)
        power, at = parse_digits(text, at + 1 + (sign == _MINUS or sign == _PLUS))
        exponent += -min(power, 99) if sign == _MINUS else min(power, 99)
    value = digits / 10.0**-exponent if exponent < 0 else digits * 10.0**exponent
    return -value if negative else value, at
