"""VCF batches with a column for each INFO key and the genotypes as an array of structs, typed as the header says.

The text that the values came from travels with them. A value that is unchanged is written back as it was spelled, and
so is whatever no type can hold: a key that the header lacks, or a value that is not of its type.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ligate_fs.errors import InputError
from ligate_sink.conversion.columns import join_lists
from ligate_sink.formats.vcf.header import Definition, Undeclared, VcfHeader, key_line

INFO_PREFIX = "INFO_"

_OWN_FIELDS = ("sampleId", "calls", "phased", "raw")
_TYPES = {"Integer": pa.int64(), "Float": pa.float64(), "Flag": pa.bool_()}
_READABLE = {
    pa.int64(): r"^-?\d{1,18}$",
    pa.float64(): r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$",
}
_CALLS = pa.list_(pa.field("element", pa.int64()))
_NULL = pa.scalar(None, pa.string())

Texts = dict[str, Any]
"""By key, a column of each value's text: null where the key is absent, and empty for a flag."""


def to_typed(batch: Any, header: VcfHeader) -> Any:
    """From a batch of the usual columns."""
    columns = {name: batch.column(name) for name in batch.schema.names if name not in ("info", "format", "samples")}
    texts = _info_texts(batch.column("info"))
    for key, kind in _types(header, "INFO").items():
        columns[INFO_PREFIX + key] = _parse(texts.get(key, pa.nulls(len(batch), pa.string())), kind)
    columns["raw_info"] = batch.column("info")
    if header.samples:
        raw, count = batch.column("samples").flatten(), len(header.samples)
        texts, absent = _sample_texts(batch.column("format"), raw, count), pa.nulls(len(raw), pa.string())
        fields = {"sampleId": pa.array(header.samples).take(np.arange(len(raw)) % count)}
        fields["calls"], fields["phased"] = _parse_genotypes(texts.get("GT", absent))
        fields |= {key: _parse(texts.get(key, absent), kind) for key, kind in _types(header, "FORMAT").items()}
        structs = pa.StructArray.from_arrays([*fields.values(), raw], [*fields, "raw"])
        columns["genotypes"] = pa.ListArray.from_arrays(np.arange(len(batch) + 1, dtype=np.int32) * count, structs)
        columns["raw_format"] = batch.column("format")
    return pa.record_batch(columns)


def from_typed(batch: Any, header: VcfHeader, name: str) -> Any:
    """With the usual columns `info`, `format` and `samples`, where it lacks them and has typed ones in their place."""
    columns = dict(zip(batch.schema.names, batch.columns))
    present, absent = {column.lower() for column in columns}, pa.nulls(len(batch), pa.string())
    typed = {key.removeprefix(INFO_PREFIX): column for key, column in columns.items() if key.startswith(INFO_PREFIX)}
    if "info" not in present and (typed or "raw_info" in columns):
        raw = columns.get("raw_info", absent).cast(pa.string())
        given = {key: _spell(column, ";", key, name) for key, column in typed.items()}
        texts, changed = _updated(_info_texts(raw), given, _types(header, "INFO"), len(batch))
        entries = [pc.if_else(pc.equal(text, ""), key, _joined([key, text], "=")) for key, text in texts.items()]
        columns["info"] = pc.if_else(changed, _joined_present(entries, ";"), raw) if changed.any() else raw
    if "samples" not in present and "genotypes" in columns:
        raw = columns.get("raw_format", absent).cast(pa.string())
        columns["format"], columns["samples"] = _spell_samples(columns["genotypes"], raw, header, name)
    return pa.record_batch(columns)


def new_key_lines(schema: Any, header: VcfHeader) -> Iterator[str]:
    """Header lines for the typed columns and genotype fields that the header does not define."""
    names = {name.lower() for name in schema.names}
    keys = [("INFO", field) for field in schema if field.name.startswith(INFO_PREFIX) and "info" not in names]
    if "genotypes" in schema.names and "samples" not in names:
        keys += [("FORMAT", field) for field in _struct_fields(schema.field("genotypes").type, "the rows")]
    for kind, field in keys:
        key = field.name.removeprefix(INFO_PREFIX) if kind == "INFO" else field.name
        if key not in header.definitions(kind) and (kind == "INFO" or key not in _OWN_FIELDS):
            is_list = pa.types.is_nested(field.type)
            values = field.type.value_type if is_list else field.type
            if pa.types.is_boolean(values):
                yield Undeclared(kind, key, False).line
            else:
                word = "Integer" if pa.types.is_integer(values) else "Float" if _is_fraction(values) else "String"
                yield key_line(kind, key, "." if is_list else 1, word, f"The column {field.name}")


def _is_fraction(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _types(header: VcfHeader, kind: str) -> dict[str, Any]:
    def of(definition: Definition) -> Any:
        values = _TYPES.get(definition.fields.get("Type", ""), pa.string())
        is_single = definition.fields.get("Number") == "1" or values == pa.bool_()
        return values if is_single else pa.list_(pa.field("element", values))

    apart = ("GT", *_OWN_FIELDS) if kind == "FORMAT" else ()
    return {key: of(definition) for key, definition in header.definitions(kind).items() if key not in apart}


def _info_texts(info: Any) -> Texts:
    entries = pc.split_pattern(pc.if_else(pc.equal(info, "."), _NULL, info), ";")
    parts = pc.extract_regex(entries.flatten(), "^(?P<key>[^=]*)=?(?P<value>.*)")
    keys = parts.field("key").dictionary_encode()
    owners = pc.list_parent_indices(entries).to_numpy()
    return _by_key(keys.dictionary, keys.indices.to_numpy(), owners, parts.field("value"), len(info))


def _sample_texts(formats: Any, samples: Any, count: int) -> Texts:
    """`samples` has `count` cells for each of `formats`."""
    listed, values = pc.split_pattern(formats.fill_null(""), ":"), pc.split_pattern(samples.fill_null(""), ":")
    keys, key_starts = listed.flatten().dictionary_encode(), listed.offsets.to_numpy()
    cells = pc.list_parent_indices(values).to_numpy()
    places = key_starts[cells // count] + np.arange(len(cells)) - values.offsets.to_numpy()[cells]
    numbers = np.where(
        places < key_starts[cells // count + 1], np.append(keys.indices, -1).take(places, mode="clip"), -1
    )
    return _by_key(keys.dictionary, numbers, cells, values.flatten(), len(samples))


def _by_key(keys: Any, numbers: Any, owners: Any, values: Any, size: int) -> Texts:
    """Value i belongs to row owners[i], under keys[numbers[i]]."""
    texts = {}
    for number, key in enumerate(keys.to_pylist()):
        own, rows = np.flatnonzero(numbers == number), np.full(size, -1)
        rows[owners[own]] = own
        texts[key] = values.take(pa.array(rows, mask=rows < 0))
    return {key: text for key, text in texts.items() if key not in ("", ".")}


def _parse(text: Any, kind: Any) -> Any:
    if kind == pa.bool_():
        return text.is_valid()
    text = pc.if_else(pc.is_in(text, pa.array([".", ""])), _NULL, text)
    if pa.types.is_list(kind):
        lists = pc.split_pattern(text, ",")
        return pa.ListArray.from_arrays(lists.offsets, _parse(lists.values, kind.value_type), kind, mask=text.is_null())
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        text = pc.utf8_ltrim(text, "+")
        return pc.if_else(pc.match_substring_regex(text, _READABLE[kind]), text, _NULL).cast(kind)


def _parse_genotypes(text: Any) -> tuple[Any, Any]:
    alleles = pc.split_pattern(pc.utf8_ltrim(pc.replace_substring(text, "|", "/"), "/"), "/")
    numbers = _parse(alleles.values, pa.int64()).fill_null(-1)
    return pa.ListArray.from_arrays(alleles.offsets, numbers, _CALLS, mask=text.is_null()), pc.match_substring(
        text, "|"
    )


def _spell(column: Any, forbidden: str = "", key: str = "", name: str = "") -> Any:
    """Typed values as text, in the one way that makes equal values equal."""
    try:
        if pa.types.is_boolean(column.type):
            return pc.if_else(column, "", _NULL)
        if pa.types.is_nested(column.type):
            column = join_lists(column, ",")
        text = column.cast(pa.string())
    except pa.ArrowException as error:
        raise InputError(f"{name}: {key} is {column.type}, which has no form in a VCF") from error
    if forbidden and pc.any(pc.match_substring(text, forbidden)).as_py():
        raise InputError(f"{name}: a value of {key} holds {forbidden!r}, which VCF spells as %{ord(forbidden):X}")
    return pc.if_else(pc.equal(text, ""), _NULL, text)


def _spell_genotypes(calls: Any, phased: Any) -> Any:
    text = pc.replace_substring(_spell(calls), "-1", ".")
    return pc.if_else(phased.fill_null(False), *(pc.replace_substring(text, ",", mark) for mark in "|/"))


def _spell_samples(genotypes: Any, formats: Any, header: VcfHeader, name: str) -> tuple[Any, Any]:
    """The FORMAT column, and the list of the samples' columns."""
    count, rows, structs = len(header.samples), len(genotypes), genotypes.flatten()
    fields = {field.name: column for field, column in zip(_struct_fields(genotypes.type, name), structs.flatten())}
    expected = pa.array(header.samples * rows, pa.string())
    is_whole = (np.asarray(pc.list_value_length(genotypes).fill_null(0)) == count).all()
    if not (count and is_whole and fields.pop("sampleId", expected).cast(pa.string()).equals(expected)):
        raise InputError(f"{name}: the genotypes of each row must be those of the header's samples, in its order")
    raw = fields.pop("raw", pa.nulls(len(structs))).cast(pa.string())
    calls, phased = fields.pop("calls", None), fields.pop("phased", pa.nulls(len(structs), pa.bool_()))
    given = {} if calls is None else {"GT": _spell_genotypes(calls, phased)}
    given |= {key: _spell(column, ":", key, name) for key, column in fields.items()}
    types = _types(header, "FORMAT") | {"GT": None}
    texts, changed = _updated(_sample_texts(formats, raw, count), given, types, len(structs))
    changed = changed.reshape(rows, count).any(axis=1) | np.asarray(formats.is_null())
    changed |= np.asarray(raw.is_null()).reshape(rows, count).any(axis=1)
    if changed.any():
        texts = dict(sorted(texts.items(), key=lambda item: item[0] != "GT"))
        used = {key: np.asarray(text.is_valid()).reshape(rows, count).any(axis=1) for key, text in texts.items()}
        keys = [pc.if_else(used[key], key, _NULL) for key in texts]
        values = [pc.if_else(np.repeat(used[key], count), text.fill_null("."), _NULL) for key, text in texts.items()]
        formats = pc.if_else(changed, _joined_present(keys, ":"), formats)
        raw = pc.if_else(np.repeat(changed, count), _joined_present(values, ":"), raw)
    return formats, pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * count, raw)


def _struct_fields(kind: Any, name: str) -> list[Any]:
    if not pa.types.is_struct(getattr(kind, "value_type", kind)) or pa.types.is_struct(kind):
        raise InputError(f"{name}: the column 'genotypes' must be an array of structs, not {kind}")
    return list(kind.value_type)


def _updated(old: Texts, given: Texts, types: Mapping[str, Any], size: int) -> tuple[Texts, Any]:
    """The texts to write, and which rows differ from `old`. A key that has a type and is not `given` was dropped."""
    texts, changed, absent = {}, np.zeros(size, np.bool_), pa.nulls(size, pa.string())
    for key in old | given:
        before, new = old.get(key, absent), given.get(key, absent)
        if key in types:
            typed = _spell(_parse(before, types[key])) if types[key] else _spell_genotypes(*_parse_genotypes(before))
        else:
            typed = before if key in given else absent
        same = pc.if_else(pc.and_(typed.is_null(), new.is_null()), True, pc.equal(typed, new)).fill_null(False)
        same = before.is_null() if key in types and key not in given else same
        texts[key] = pc.if_else(same, before, new)
        changed |= ~np.asarray(same)
    return texts, changed


def _joined(parts: list[Any], separator: str) -> Any:
    return pc.binary_join_element_wise(*parts, separator)


def _joined_present(columns: list[Any], separator: str) -> Any:
    """Each row's values that are not null; null if it has none."""
    marked = [_joined([separator, column], "").fill_null("") for column in columns]
    text = pc.utf8_slice_codeunits(_joined(marked, ""), 1) if marked else _NULL
    return pc.if_else(pc.equal(text, ""), _NULL, text)
