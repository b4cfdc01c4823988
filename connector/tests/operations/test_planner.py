from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ligate_fs.errors import InputError
from ligate_fs.operations.planner import plan_join
from ligate_fs.stores.rules import COMPOSE_RULES, MIB, Rules

SMALL = Rules(min_part=10, max_part=200, max_parts=12, upload_part=16, copy_part=40)


def check(sizes, rules, copyable=None):
    parts = plan_join(sizes, rules, copyable)
    assert [part.number for part in parts] == list(range(1, len(parts) + 1))
    assert len(parts) <= rules.max_parts
    assert all(0 < part.size <= rules.max_part for part in parts)
    assert all(part.size >= rules.min_part for part in parts[:-1])
    if rules.equal_parts:
        assert all(part.size == parts[0].size >= parts[-1].size for part in parts[:-1])
    reached, last_source = [0] * len(sizes), 0
    for part in parts:
        for source, start, length in part.spans:
            assert (start, source >= last_source) == (reached[source], True)
            reached[source], last_source = start + length, source
        if part.copied:
            assert len(part.spans) == 1 and rules.part_copy and (copyable is None or copyable[last_source])
            assert sizes[last_source] > rules.min_part or part.size == sizes[last_source]
    assert reached == list(sizes)
    return parts


def fetched(parts):
    return sum(part.size for part in parts if not part.copied)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 25) | st.integers(0, 600), st.booleans()), max_size=30),
    st.booleans(),
    st.booleans(),
)
def test_every_plan_is_legal_and_holds_each_byte_once(sources, equal_parts, part_copy):
    sizes, rules = [size for size, _ in sources], replace(SMALL, equal_parts=equal_parts, part_copy=part_copy)
    if sum(sizes) > rules.max_part * rules.max_parts:
        with pytest.raises(InputError, match="do not fit"):
            plan_join(sizes, rules)
    else:
        check(sizes, rules)
        check(sizes, rules, [copyable for _, copyable in sources])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 300), max_size=20))
def test_at_most_two_minimum_parts_of_any_source_are_fetched(sizes):
    parts = check(sizes, replace(SMALL, max_parts=10_000))
    for source in range(len(sizes)):
        assert (
            sum(span.length for part in parts if not part.copied for span in part.spans if span.source == source) < 20
        )


@pytest.mark.parametrize(
    ("sizes", "through_client"),
    [
        ([4 * MIB, 10 * MIB], 5 * MIB),
        ([6 << 30, 10 * MIB], 0),
        ([Rules().copy_part + MIB, 1], 1),
        ([100, 1 << 40], 108 * MIB),
        ([8_000_000] * 64, 0),
        ([250_000] * 30_000, 250_000 * 30_000),
        ([6 * MIB] * 12_000, 6 * MIB * 12_000),
    ],
    ids=[
        "4+10 MiB",
        "6 GiB+10 MiB",
        "just over a copy part",
        "header and 1 TiB",
        "64x8 MB",
        "30,000 small",
        "12,000 large",
    ],
)
def test_cases_at_real_scale(sizes, through_client):
    assert fetched(check(sizes, Rules())) <= through_client


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3) | st.integers(0, 20 * MIB), st.booleans()), max_size=40))
def test_under_the_rules_of_compose_every_copyable_source_is_one_whole_part(sources):
    sizes, copyable = [size for size, _ in sources], [can for _, can in sources]
    copied = [part.spans for part in check(sizes, COMPOSE_RULES, copyable) if part.copied]
    assert copied == [((source, 0, size),) for source, size in enumerate(sizes) if size and copyable[source]]
