"""Making `where` use the index.

Spark's own way, `pushFilters`, loses rows: up to 4.3 it keeps one plan for all scans of a loaded Python source, so one
query's filters apply to the next, and one branch's to another. Instead, a filtered DataFrame gets a source of its own,
which is told the regions that the condition allows. The condition is still applied, so the regions need only be wide
enough.
"""

import functools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from py4j.protocol import Py4JError

from ligate_sink.formats.records import UNPLACED
from ligate_sink.formats.regions import FAR, Region
from ligate_sink.spark.options import WITHIN

_MAX_BOUNDS = 100_000
_ROW_BY_ROW = ("Filter", "Project", "SubqueryAlias", "View")
# For `column OPERATOR value`, the column's least and greatest value, counted from that value.
_LIMITS = {
    "EqualTo": (0, 0),
    "GreaterThan": (1, None),
    "GreaterThanOrEqual": (0, None),
    "LessThan": (None, -1),
    "LessThanOrEqual": (None, 0),
}


class Bound(NamedTuple):
    """Records on a contig, or on any, that reach `low` and start by `high`. Both are 1-based."""

    contig: str | None = None
    low: int = 0
    high: int = FAR

    def region(self) -> Region:
        high = min(max(self.high, 1), FAR)
        return Region(str(self.contig), min(self.low, high) - 1, high)


def narrow_filters(frame_class: Any) -> None:
    """Wrap `DataFrame.filter`, and so `where`. Other sources' frames pass through."""
    plain = frame_class.filter
    if getattr(plain, "ligate_wrapped", False):
        return

    @functools.wraps(plain)
    def narrowing_filter(self: Any, condition: Any) -> Any:
        frame = plain(self, condition)
        try:
            return _narrowed(frame)
        except Py4JError:  # plans are not Spark's public interface; where they differ, the same rows come more slowly
            return frame

    narrowing_filter.ligate_wrapped = True  # type: ignore[attr-defined]
    frame_class.filter = narrowing_filter


def _narrowed(frame: Any) -> Any:
    *above, source = _descent(frame._jdf.queryExecution().analyzed(), _ROW_BY_ROW)
    if source.nodeName() != "DataSourceV2Relation" or (kind := source.table().name().lower()) not in ("vcf", "bam"):
        return frame
    # The optimizer has moved the conditions down to the scan and folded their constants, or else found a cache.
    *steps, scan = _descent(frame.alias("rows")._jdf.queryExecution().optimizedPlan())
    if not (steps and steps[-1].nodeName() == "Filter" and scan.nodeName() == "DataSourceV2ScanRelation"):
        return frame
    bounds = _bounds(steps[-1].condition(), kind)
    if any(bound.contig in (None, UNPLACED) for bound in bounds):
        return frame

    session, jvm = frame.sparkSession._jsparkSession, frame._sc._jvm
    reader = session.read().format(kind).schema(source.schema()).options(source.options())
    within = json.dumps([bound.region() for bound in bounds])
    own = reader.option(WITHIN, within).load().queryExecution().analyzed()
    # It keeps the old source's columns, so that such references as `frame.pos` stay valid.
    fields = frame._sc._gateway.new_array(jvm.Object, own.productArity())
    for at in range(len(fields)):
        fields[at] = (source if own.productElementName(at) == "output" else own).productElement(at)
    plan = own.makeCopy(fields)
    plan.copyTagsFrom(source)
    for step in reversed(above):
        plan = step.withNewChildren(jvm.PythonUtils.toSeq([plan]))
    return type(frame)(jvm.org.apache.spark.sql.classic.Dataset.ofRows(session, plan), frame.sparkSession)


def _descent(node: Any, through: tuple[str, ...] | None = None) -> Iterator[Any]:
    """A plan's nodes from the top down, for as long as each has one child and is of a kind in `through`."""
    yield node
    while (through is None or node.nodeName() in through) and node.children().size() == 1:
        yield (node := node.children().head())


def _bounds(condition: Any, kind: str) -> list[Bound]:
    """Every record that meets the condition is within one of these."""
    operator = condition.nodeName()
    if operator == "Or":
        return [bound for operand in _operands(condition) for bound in _bounds(operand, kind)]
    if operator == "And":
        return functools.reduce(_both, (_bounds(operand, kind) for operand in _operands(condition)))
    if operator not in (*_LIMITS, "In", "InSet"):
        return [Bound()]
    column, *others = _items(condition.children())
    least, greatest = _LIMITS.get(operator, (0, 0))
    if column.nodeName() == "Literal" and len(others) == 1:
        column, others = others[0], [column]
        least, greatest = (None if limit is None else -limit for limit in (greatest, least))
    if column.nodeName() != "AttributeReference" or any(other.nodeName() != "Literal" for other in others):
        return [Bound()]
    values = _items(condition.hset()) if operator == "InSet" else (other.value() for other in others)
    values = (value for value in values if value is not None)
    name = column.name().lower()
    if name in ("chrom", "rname") and least == greatest:
        return [Bound(value.toString()) for value in values]
    # Tools disagree on where a VCF record ends, so its index vouches only for `pos`.
    if name == "pos" or (name, kind) == ("end", "bam"):
        return [
            Bound(None, 0 if least is None else value + least, FAR if greatest is None else value + greatest)
            for value in values
        ]
    return [Bound()]


def _both(first: list[Bound], second: list[Bound]) -> list[Bound]:
    if len(first) * len(second) > _MAX_BOUNDS:
        return first
    return [
        Bound(one.contig or other.contig, max(one.low, other.low), min(one.high, other.high))
        for one in first
        for other in second
        if one.contig == other.contig or None in (one.contig, other.contig)
    ]


def _operands(condition: Any) -> Iterator[Any]:
    """Of a chain of `and` or of `or`, which may be too deep for recursion."""
    operator, pending = condition.nodeName(), [condition]
    while pending:
        if (node := pending.pop()).nodeName() == operator:
            pending += [node.right(), node.left()]
        else:
            yield node


def _items(collection: Any) -> Iterator[Any]:
    iterator = collection.iterator()
    while iterator.hasNext():
        yield iterator.next()
