"""The best paths of a graph that has too many to list.

Which paths are best depends on how GATK rewrites its graph first: it joins unbranched chains and factors out what
branches share. That keeps every path's bases but moves some weights, so the same rewriting is done here, in the same
order. Few regions get this far, and each then costs far more in likelihoods, so this is plain Python.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

_MOST_ROUNDS, _ROUNDS_BEFORE_COMPARING = 100, 6
_DESCENDING = bytes(range(255, -1, -1))  # translating by this reverses the order of byte strings
_SLACK = 1e-9


class SequenceGraph:
    """An acyclic graph with one source and one sink. Its vertices hold bases, and are numbered as they are made."""

    def __init__(self, vertices: Iterable[tuple[int, bytes]], edges: Iterable[tuple[int, int, int]]) -> None:
        self._bases = dict(vertices)
        self._after: dict[int, dict[int, int]] = {vertex: {} for vertex in self._bases}  # with the edges' weights
        self._before: dict[int, dict[int, int]] = {vertex: {} for vertex in self._bases}
        self._numbers = itertools.count(max(self._bases) + 1)
        for edge in edges:
            self._link(*edge)

    def simplify(self) -> None:
        for _ in range(2):
            self._join_chains()
            previous = None
            for turn in range(_MOST_ROUNDS):
                changed = self._rewrite_all(self._factor_bubble)
                changed |= self._split_all_suffixes()
                changed |= self._rewrite_all(self._absorb_equal_predecessors)
                changed |= self._join_chains()
                # Splitting and absorbing can undo each other for ever.
                shape = self._shape() if turn >= _ROUNDS_BEFORE_COMPARING else None
                if not changed or (shape is not None and shape == previous):
                    break
                previous = shape

    def best_paths(self, count: int) -> list[tuple[float, bytes]]:
        """The scores and bases of the best paths, best first; of equals, the last in alphabetical order first."""
        costs = {vertex: list(self._costs(vertex)) for vertex in self._bases}
        order = self._sink_first()
        # The cheapest few ways on from each vertex show which beginnings cannot be among the best.
        onward = {order[0]: np.zeros(1)}
        for vertex in order[1:]:
            onward[vertex] = np.sort(np.concatenate([onward[target] + cost for target, cost in costs[vertex]]))[:count]
        affordable = float(onward[order[-1]][-1]) + _SLACK
        cheapest = {vertex: float(ways[0]) for vertex, ways in onward.items()}

        keys = {vertex: bases.translate(_DESCENDING) for vertex, bases in self._bases.items()}
        heap = [(0.0, keys[order[-1]] + b"\xff", order[-1])]
        visits = dict.fromkeys(order, 0)
        paths: list[tuple[float, bytes]] = []
        while heap and len(paths) < count:
            spent, key, vertex = heapq.heappop(heap)
            visits[vertex] += 1
            if vertex == order[0]:
                paths.append((-spent, key[:-1].translate(_DESCENDING)))
            elif visits[vertex] <= count:
                for target, cost in costs[vertex]:
                    if spent + cost + cheapest[target] <= affordable:
                        heapq.heappush(heap, (spent + cost, key[:-1] + keys[target] + b"\xff", target))
        return paths

    def _costs(self, vertex: int) -> Iterator[tuple[int, float]]:
        total = sum(self._after[vertex].values())
        return ((target, math.log10(total) - math.log10(weight)) for target, weight in self._after[vertex].items())

    def _sink_first(self) -> list[int]:
        pending = {vertex: len(targets) for vertex, targets in self._after.items()}
        order = [vertex for vertex, count in pending.items() if not count]
        for vertex in order:
            for source in self._before[vertex]:
                pending[source] -= 1
                if not pending[source]:
                    order.append(source)
        return order

    def _shape(self) -> tuple[int, int, set[tuple[bytes, bytes]]]:
        edges = [(self._bases[one], self._bases[other]) for one in self._after for other in self._after[one]]
        return len(self._bases), len(edges), set(edges)

    def _add(self, bases: bytes) -> int:
        vertex = next(self._numbers)
        self._bases[vertex], self._after[vertex], self._before[vertex] = bases, {}, {}
        return vertex

    def _link(self, source: int, target: int, weight: int) -> None:
        """A second edge between two vertices is dropped."""
        self._before[target][source] = self._after[source].setdefault(target, weight)

    def _remove(self, vertices: Iterable[int]) -> None:
        for vertex in vertices:
            del self._bases[vertex]
            for target in self._after.pop(vertex):
                del self._before[target][vertex]
            for source in self._before.pop(vertex):
                del self._after[source][vertex]

    def _replace(self, firsts: list[int], others: list[int], bases: bytes) -> int:
        """One vertex in place of all these, entered as `firsts` are and left as the last of `others` is."""
        merged = self._add(bases)
        for first in firsts:
            for source, weight in self._before[first].items():
                self._link(source, merged, weight)
        for target, weight in self._after[others[-1]].items():
            self._link(merged, target, weight)
        self._remove(firsts + others)
        return merged

    def _join_chains(self) -> bool:
        following = {}
        for vertex, targets in self._after.items():
            if len(targets) == 1:
                (target,) = targets
                if len(self._before[target]) == 1:
                    following[vertex] = target
        for first in sorted(following.keys() - following.values()):
            chain = [first]
            while chain[-1] in following:
                chain.append(following[chain[-1]])
            self._replace([first], chain[1:], b"".join([self._bases[vertex] for vertex in chain]))
        return bool(following)

    def _rewrite_all(self, rewrite: Callable[[int], list[int]]) -> bool:
        """Rewrite at the oldest vertex that allows it, until none does. A rewrite says which vertices it affects."""
        heap, changed = list(self._bases), False
        while heap:
            vertex = heapq.heappop(heap)
            for affected in rewrite(vertex) if vertex in self._bases else ():
                heapq.heappush(heap, affected)
                changed = True
        return changed

    def _factor_bubble(self, top: int) -> list[int]:
        """Where all ways from `top` meet after one vertex, give their common prefix and suffix a vertex each."""
        middles = list(self._after[top])
        if len(middles) < 2 or any(len(self._before[each]) != 1 or len(self._after[each]) != 1 for each in middles):
            return []
        (bottom,) = self._after[middles[0]]
        if self._before[bottom].keys() != set(middles):
            return []
        sequences = [self._bases[each] for each in middles]
        prefix = _common_prefix(sequences)
        suffix = _common_suffix([each[len(prefix) :] for each in sequences])
        if not prefix and not suffix:
            return []
        rests = [each[len(prefix) : len(each) - len(suffix)] for each in sequences]
        weights = [(self._after[top][each], self._before[bottom][each]) for each in middles]
        self._remove(middles)
        middles = [self._add(rest) if rest else -1 for rest in rests]
        fork, meeting = self._add(prefix) if prefix else top, self._add(suffix) if suffix else bottom
        if prefix:
            self._link(top, fork, 1)
        if suffix:
            self._link(meeting, bottom, 1)
        # A way with no bases left becomes one edge, which weighs as much as both its edges did.
        direct = sum(entry + leaving for rest, (entry, leaving) in zip(rests, weights) if not rest)
        for middle, (entry, leaving) in zip(middles, weights):
            if middle < 0:
                self._link(fork, meeting, direct)
            else:
                self._link(fork, middle, entry)
                self._link(middle, meeting, leaving)
        return [fork, *self._before[top]]

    def _funnel(self, bottom: int) -> list[int]:
        """The vertices before `bottom`, if they all lead nowhere else."""
        sources = list(self._before[bottom])
        return sources if all(len(self._after[source]) == 1 for source in sources) else []

    def _split_all_suffixes(self) -> bool:
        """Cut the common suffix off the vertices before each vertex, also before those that this makes."""
        queue, changed = list(self._bases), False
        for bottom in queue:
            sources = self._funnel(bottom) if bottom in self._bases else []
            sequences = [self._bases[source] for source in sources]
            suffix = _common_suffix(sequences) if len(set(sequences)) > 1 else b""
            if not suffix:
                continue
            for source, bases in zip(sources, sequences):
                entry = tail = self._add(suffix)
                queue.append(tail)
                if bases != suffix:
                    entry = self._add(bases[: -len(suffix)])
                    queue.append(entry)
                    self._link(entry, tail, 1)
                self._link(tail, bottom, self._after[source][bottom])
                for earlier, weight in self._before[source].items():
                    self._link(earlier, entry, weight)
            self._remove(sources)
            changed = True
        return changed

    def _absorb_equal_predecessors(self, bottom: int) -> list[int]:
        sources = self._funnel(bottom)
        if len({self._bases[each] for each in sources}) != 1 or not all(self._before[each] for each in sources):
            return []
        merged = self._replace(sources, [bottom], self._bases[sources[0]] + self._bases[bottom])
        return [merged, *self._after[merged]]


def _common_prefix(sequences: list[bytes]) -> bytes:
    first, last = min(sequences), max(sequences)
    return first[: next((at for at, letter in enumerate(first) if letter != last[at]), None)]


def _common_suffix(sequences: list[bytes]) -> bytes:
    return _common_prefix([each[::-1] for each in sequences])[::-1]
