"""Making sure that htslib and htsjdk can both read some VCF lines, and finding what their header must still define.

It asks no more than they do: a value that both take is written as it was given.
"""

import functools
import re
from typing import Any

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, read_only
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.formats.text import byte_at, find_byte, long, parse_digits
from ligate_sink.formats.vcf.header import Undeclared, VcfHeader
from ligate_sink.jit.kernels import kernel, leaf

MAX_UNDECLARED = 1000

_KINDS = ("FILTER", "INFO", "FORMAT")
_FILTER, _INFO, _FORMAT = map(long, range(3))
# What a key's values must be. A key that has had no value yet is taken for a flag until it has one.
_UNKNOWN, _ANY, _FLAG_SO_FAR, _GENOTYPE, _INTEGER, _INTEGERS, _FLOATS = map(long, range(7))
_TAB, _COMMA, _COLON, _SEMICOLON, _EQUALS = map(long, b"\t,:;=")
_DOT, _PLUS, _MINUS, _ZERO, _SLASH, _BAR, _STAR, _LESS, _MORE, _OPEN, _CLOSE, _E = b".+-0/|*<>[]e"
_NAN, _INF, _INFINITY = (np.frombuffer(word, np.uint8) for word in (b"nan", b"inf", b"infinity"))
_IS_BASE = np.isin(np.arange(256), list(b"ACGTNacgtn"))
_MAX_KEYS = 1024
_SAFE_ID = re.compile(r'[^\s,<>"=\[\]]+(?<!^\.)')
_PROBLEMS = (
    "has an empty column",
    "has a REF with letters other than A, C, G, T and N",
    "has an ALT that is neither bases (A, C, G, T, N) nor *, <ID> or a breakend",
    "names an allele twice",
    "has a QUAL that is negative or not a number",
    "has a value that is not of the Type in the header",
    "has GT after another FORMAT key, or over a thousand keys",
    "has a GT that is malformed or names an allele that the record lacks",
    "has a sample with more values than FORMAT has keys",
)
_EMPTY, _REF, _ALT, _TWICE, _QUAL, _TYPE, _KEYS, _GT, _SURPLUS = range(len(_PROBLEMS))
_NEW_KEY, _SOUND = 100, -1  # A new key's fault is _NEW_KEY plus its kind.


class Checker:
    """For the batches of one partition."""

    def __init__(self, header: VcfHeader, name: str) -> None:
        self._header, self._name = header, name
        self._rules = dict(_declared_rules(header))
        self._found: dict[tuple[str, str], Undeclared] = {}
        self._table = _as_table(self._rules)

    @property
    def undeclared(self) -> tuple[Undeclared, ...]:
        return tuple(self._found.values())

    def check(self, text: Buffer, records: RecordSpans) -> None:
        for contig in records.names:
            if contig not in self._header.lengths and contig[0] != "<":  # <ID> is one of ##assembly's.
                self._note(Undeclared("contig", contig, False))
        data, record = read_only(text), 0
        while True:
            record, fault, start, end = _check(
                data, records.offsets, record, self._table, np.empty(_MAX_KEYS, np.int64)
            )
            if fault == _SOUND:
                return
            word = data[start:end].tobytes().decode(errors="surrogateescape")
            if fault < _NEW_KEY:
                raise InputError(
                    f"{self._name}: the record at {records.describe(record)} {_PROBLEMS[fault]}: {word!r:.80}"
                )
            new = Undeclared(_KINDS[fault - _NEW_KEY], word, bool(fault - _NEW_KEY == _FORMAT or data[end] == _EQUALS))
            self._note(new)
            is_flag = new.kind == "INFO" and not new.has_value
            self._rules[_key_hash(new.kind, word)] = _FLAG_SO_FAR if is_flag else _rule(new.kind, word, *new.shape)
            self._table = _as_table(self._rules)

    def _note(self, new: Undeclared) -> None:
        if not _SAFE_ID.fullmatch(new.id) or (new.kind, new.id) == ("FILTER", "0"):
            raise InputError(
                f"{self._name}: {new.id!r:.80} is not in the header, and is no valid name for a {new.kind}"
            )
        self._found[new.kind, new.id] = new
        if new.kind != "contig" and len(self._rules) - len(_declared_rules(self._header)) > MAX_UNDECLARED:
            raise InputError(f"{self._name} has more than {MAX_UNDECLARED:,} keys that its header does not define")


@functools.lru_cache(maxsize=4)
def _declared_rules(header: VcfHeader) -> dict[int, int]:
    rules = {_key_hash("FILTER", "PASS"): _ANY}
    for kind in _KINDS:
        for key, definition in header.definitions(kind).items():
            rules[_key_hash(kind, key)] = _rule(kind, key, *map(definition.fields.get, ("Number", "Type")))
    return rules


def _rule(kind: str, key: str, number: str | None, value_type: str | None) -> int:
    if (kind, key) == ("INFO", "END") or (kind, number, value_type) == ("FORMAT", "1", "Integer"):
        return int(_INTEGER)
    if kind == "FORMAT":
        return int(_GENOTYPE if key == "GT" else {"Integer": _INTEGERS, "Float": _FLOATS}.get(value_type or "", _ANY))
    return int(_ANY)


def _key_hash(kind: str, key: str) -> int:
    word = read_only(key.encode(errors="surrogateescape"))
    return int(_hash(word, 0, len(word), _KINDS.index(kind)))


def _as_table(rules: dict[int, int]) -> Offsets:
    return np.array(sorted(rules.items()), np.int64)


@leaf
def _hash(data: Bytes, start: int, end: int, kind: int) -> int:
    value = kind + 1
    for i in range(start, end):
        value = (value * 131 + byte_at(data, i)) & (1 << 55) - 1
    return value


@leaf
def _look_up(table: Offsets, data: Bytes, start: int, end: int, kind: int) -> int:
    wanted, low, high = _hash(data, start, end, kind), 0, len(table)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if table[middle, 0] <= wanted else (low, middle)
    return table[low, 1] if table[low, 0] == wanted else _UNKNOWN  # type: ignore[no-any-return]


@leaf
def _until(data: Bytes, at: int, stop: int, one: int, other: int) -> int:
    while at < stop and byte_at(data, at) != one and byte_at(data, at) != other:
        at += 1
    return at


@leaf
def _same_letters(data: Bytes, start: int, end: int, other: Bytes, other_start: int, other_end: int) -> bool:
    same = end - start == other_end - other_start
    for i in range(end - start if same else 0):
        same &= byte_at(data, start + i) | 32 == byte_at(other, other_start + i) | 32
    return same


@leaf
def _past_digits(data: Bytes, at: int) -> int:
    while 0 <= byte_at(data, at) - _ZERO <= 9:
        at += 1
    return at


@leaf
def _number_end(data: Bytes, start: int, is_float: Any) -> int:
    """Where a number or a dot ends; `start` if there is neither."""
    first = start + ((byte_at(data, start) == _PLUS) | (byte_at(data, start) == _MINUS))
    at = _past_digits(data, first)
    if byte_at(data, at) == _DOT and (is_float or at == start):
        at = _past_digits(data, at + 1) if is_float else at + 1
    if is_float and at == first:
        while 0 <= (byte_at(data, at) | 32) - ord("a") < 26:
            at += 1
        is_named = _same_letters(data, first, at, _NAN, long(0), long(3))
        is_named |= _same_letters(data, first, at, _INF, long(0), long(3))
        return at if is_named or _same_letters(data, first, at, _INFINITY, long(0), long(8)) else start
    if is_float and byte_at(data, at) | 32 == _E:
        digits = at + 1 + ((byte_at(data, at + 1) == _PLUS) | (byte_at(data, at + 1) == _MINUS))
        at = _past_digits(data, digits) if _past_digits(data, digits) > digits else at
    return at if at > first else start


@leaf
def _are_bases(data: Bytes, start: int, end: int) -> bool:
    for i in range(start, end):
        if not _IS_BASE[data[np.uint64(i)]]:
            return False
    return end > start


@leaf
def _check_alleles(data: Bytes, ref: int, alt: int, stop: int) -> tuple[int, int]:
    """Returns a fault, and the number of ALT alleles."""
    if not _are_bases(data, ref, alt - 1):
        return _REF, 0
    at, count = alt, 0
    while at <= stop and not (stop == alt + 1 and byte_at(data, alt) == _DOT):
        end = _until(data, at, stop, _COMMA, _COMMA)
        first, last = byte_at(data, at), byte_at(data, end - 1)
        is_symbolic = (first == _LESS) | (last == _MORE) | (first == _DOT) | (last == _DOT)
        is_symbolic = end - at > 1 and (is_symbolic or _until(data, at, end, long(_OPEN), long(_CLOSE)) < end)
        if not (is_symbolic or _are_bases(data, at, end) or (end - at == 1 and first == _STAR)):
            return _ALT, 0
        earlier = ref
        while earlier < at:
            earlier_end = _until(data, earlier, at, _COMMA, _TAB)
            if _same_letters(data, earlier, earlier_end, data, at, end):
                return _TWICE, 0
            earlier = earlier_end + 1
        at, count = end + 1, count + 1
    return _SOUND, count


@leaf
def _check_keys(data: Bytes, at: int, stop: int, kind: int, table: Offsets) -> tuple[int, int, int]:
    """For FILTER or INFO. Returns a fault and the text at fault."""
    is_missing = stop == at + 1 and byte_at(data, at) == _DOT
    while at <= stop and not is_missing:
        end = find_byte(data, _SEMICOLON, at, stop)
        key_end = _until(data, at, end, _EQUALS, _EQUALS) if kind == _INFO else end
        rule = _look_up(table, data, at, key_end, kind) if end > at or kind == _FILTER else _ANY
        if rule == _UNKNOWN or (rule == _FLAG_SO_FAR and key_end < end):
            return _NEW_KEY + kind, at, key_end
        if rule == _INTEGER and not (key_end + 1 < end == _number_end(data, key_end + 1, np.bool_(False))):
            return _TYPE, at, end
        at = end + 1
    return _SOUND, at, at


@leaf
def _genotype_end(data: Bytes, start: int, alts: int) -> int:
    """`start` if it is malformed."""
    at = start + ((byte_at(data, start) == _SLASH) | (byte_at(data, start) == _BAR))
    while True:
        allele, end = (long(0), at + 1) if byte_at(data, at) == _DOT else parse_digits(data, at)
        if end == at or allele > max(alts, 1):  # The specification's own examples have 0/1 with no ALT.
            return start
        if (byte_at(data, end) != _SLASH) & (byte_at(data, end) != _BAR):
            return end
        at = end + 1


@leaf
def _check_samples(data: Bytes, at: int, stop: int, alts: int, table: Offsets, rules: Offsets) -> tuple[int, int, int]:
    """`at` is where FORMAT starts."""
    keys, samples = 0, find_byte(data, _TAB, at, stop) + 1
    is_missing = samples == at + 2 and byte_at(data, at) == _DOT
    while at < samples:
        end = _until(data, at, stop, _COLON, _TAB)
        rule = _ANY if is_missing else _look_up(table, data, at, end, _FORMAT)
        if rule == _UNKNOWN:
            return _NEW_KEY + _FORMAT, at, end
        if keys == len(rules) or (keys and rule == _GENOTYPE):
            return _KEYS, at, end
        rules[keys], at, keys = rule, end + 1, keys + 1
    key, column = 0, at
    while at <= stop:
        rule, end = rules[np.uint64(key)], at
        if rule == _GENOTYPE:
            end = _genotype_end(data, at, alts)
        elif rule == _ANY:
            end = _until(data, at, stop, _COLON, _TAB)
        else:
            end = _number_end(data, at, rule == _FLOATS)
            while byte_at(data, end) == _COMMA:
                end = _number_end(data, end + 1, rule == _FLOATS)
        goes_on = byte_at(data, end) == _COLON
        if not (goes_on or byte_at(data, end) == _TAB or end == stop) or (end == at and _GENOTYPE <= rule <= _INTEGER):
            return _GT if rule == _GENOTYPE else _TYPE, column, find_byte(data, _TAB, column, stop)
        if (goes_on and key + 1 == keys) or (end == column and not goes_on):
            return _SURPLUS if goes_on else _EMPTY, column, find_byte(data, _TAB, column, stop)
        at = end + 1
        key, column = (key + 1, column) if goes_on else (0, at)
    return _SOUND, at, at


@kernel
def _check(data: Bytes, offsets: Offsets, first: int, table: Offsets, rules: Offsets) -> tuple[int, int, int, int]:
    """From record `first` on. Returns a record, its fault, and where the text at fault starts and ends."""
    columns = np.empty(9, np.int64)
    for record in range(first, len(offsets) - 1):
        columns[0], stop = offsets[record], offsets[record + 1] - 1
        for column in range(8):
            columns[column + 1] = find_byte(data, _TAB, columns[column], stop) + 1
            if columns[column + 1] == columns[column] + 1:
                return record, _EMPTY, columns[0], stop
        fault, alts = _check_alleles(data, columns[3], columns[4], columns[5] - 1)
        start, end = columns[3], columns[5] - 1
        is_number = _number_end(data, columns[5], np.bool_(True)) == columns[6] - 1
        if fault == _SOUND and (not is_number or byte_at(data, columns[5]) == _MINUS):
            fault, start, end = _QUAL, columns[5], columns[6] - 1
        if fault == _SOUND:
            fault, start, end = _check_keys(data, columns[6], columns[7] - 1, _FILTER, table)
        if fault == _SOUND:
            fault, start, end = _check_keys(data, columns[7], columns[8] - 1, _INFO, table)
        if fault == _SOUND and columns[8] <= stop:
            fault, start, end = _check_samples(data, columns[8], stop, alts, table, rules)
        if fault != _SOUND:
            return record, fault, start, end
    return 0, _SOUND, 0, 0
