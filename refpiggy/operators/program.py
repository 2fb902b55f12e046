"""Turning an operator into passes over laid-out vectors, once, before any loop."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Array
from .._jit import bound
from ..layout import Layout, Space, layout_for
from .base import Expansion, Operator, Term, require_rows
from .matrix import Matrix
from .run_kernel import add_product
from .runs import PlacedPattern, Runs, matrix_runs, stencil_runs
from .stencil import Stencil

Action = Callable[[], object]
BACKENDS = ("numba", "scipy")
_FLAT_LINE_LENGTH = 2048


class Work(NamedTuple):
    """Something to do to a vector. `bind(first, last)` gives the call for a range of lines.

    Work that is not `by_lines` needs the whole vector at once.
    """

    bind: Callable[[int, int], Action]
    by_lines: bool = True


def whole(action: Action) -> Work:
    return Work(lambda first, last: action, by_lines=False)


class Pass(NamedTuple):
    """target += terms · source, through runs or, without them, through the one term's leaf."""

    source: int
    target: int
    terms: list[Term]
    runs: Runs | None
    weights: Array
    covers_target: bool


class Program:
    def __init__(self, terms: list[Term], layouts: list[Layout], backend: str) -> None:
        self.layouts, self.backend = layouts, backend
        by_target: dict[int, list[Term]] = {}
        for term in terms:  # moving a target to the end puts it after all that it reads
            by_target[term.target.vector] = [*by_target.pop(term.target.vector, []), term]
        self.passes = [each for group in by_target.values() for each in self._passes(group)]
        self._factors = {id(term.leaf): term.leaf.factors() for term in terms if backend == "scipy"}

    def _passes(self, terms: list[Term]) -> list[Pass]:
        target = terms[0].target.vector
        stencils: dict[int, list[Term]] = defaultdict(list)
        passes = []
        for term in terms:
            leaf, source = term.leaf, term.source.vector
            if self.backend == "numba" and isinstance(leaf, Stencil):
                stencils[source].append(term)
            elif self.backend == "numba" and isinstance(leaf, Matrix):
                ends = self.layouts[source], term.source.block, self.layouts[target]
                runs = matrix_runs(leaf.matrix, *ends, term.target.block)
                weights = term.scale * leaf.matrix.data[runs.entries]
                passes.append(Pass(source, target, [term], runs, weights, False))
            else:
                covers = self.backend == "numba" and len(self.layouts[target].space) == 1
                passes.append(Pass(source, target, [term], None, np.zeros(0), covers))
        return [self._stencil_pass(group) for group in stencils.values()] + passes

    def _stencil_pass(self, terms: list[Term]) -> Pass:
        placed, weights = [], []
        for leaf, scale, source, target in terms:
            assert isinstance(leaf, Stencil)
            used = (leaf.weights != 0).tobytes()
            placed.append(PlacedPattern(leaf.pattern, used, source.block, target.block))
            weights.append(scale * leaf.weights)
        layout = self.layouts[target.vector]
        runs = stencil_runs(tuple(placed), self.layouts[source.vector], layout)
        covers = runs.planes == sum(span.planes for span in layout.spans)
        stored = np.concatenate([*weights, [0.0]])[runs.entries]
        return Pass(source.vector, target.vector, terms, runs, stored, bool(covers))

    def temporaries(self, lanes: int) -> list[Array]:
        return [layout.allocate(lanes) for layout in self.layouts[2:]]

    def work(
        self, vectors: list[Array], gains: Array, add: bool, threads: int = 1
    ) -> list[tuple[int, Work]]:
        """What computes vectors[1] (+)= gains · (operator @ vectors[0]), with one gain a block.

        Each piece comes with the number of the vector that it writes.
        """
        pieces, started = [], {1} if add else set()
        for each in self.passes:
            source, target = vectors[each.source], vectors[each.target]
            layout = self.layouts[each.target]
            clear = each.target not in started
            started.add(each.target)
            if clear and not each.covers_target:
                pieces.append((each.target, Work(functools.partial(_clearing, target, layout))))
                clear = False
            scales = gains if each.target == 1 else np.ones(len(layout.space))
            if each.runs is None:
                arguments = each.terms[0], source, target, scales, clear, threads
                pieces.append((each.target, whole(functools.partial(self._multiply, *arguments))))
            else:
                tables = *each.runs[:3], each.weights * scales[each.runs.blocks], layout.margin
                bind = functools.partial(_product, (target, source, *tables), clear)
                pieces.append((each.target, Work(bind)))
        return pieces

    def _multiply(
        self, term: Term, source: Array, target: Array, gains: Array, clear: bool, threads: int
    ) -> None:
        reading, writing = self.layouts[term.source.vector], self.layouts[term.target.vector]
        gain = term.scale * gains[term.target.block]
        if self.backend == "numba":
            views = (
                reading.planes(term.source.block, source),
                writing.planes(term.target.block, target),
            )
            term.leaf.multiply(*views, gain, not clear, threads)
            return
        for source_lane, target_lane in zip(source, target, strict=True):
            vector = reading.unpack_block(term.source.block, source_lane)
            for factor in reversed(self._factors[id(term.leaf)]):
                vector = factor @ vector
            writing.pack_block(term.target.block, vector, target_lane, gain)

    def apply(self, vectors: Array) -> Array:
        """The product with each row of `vectors`, as flat vectors."""
        reading, writing = self.layouts[:2]
        require_rows("vectors", vectors, reading.size)
        arrays = [layout.allocate(1) for layout in self.layouts]
        pieces = self.work(arrays, np.ones(len(writing.space)), add=False)
        actions = [work.bind(0, writing.lines) for _, work in pieces]
        products = np.empty((len(vectors), writing.size))
        for vector, product in zip(vectors, products, strict=True):
            reading.pack(vector, arrays[0][0])
            for action in actions:
                action()
            writing.unpack(arrays[1][0], product)
        return products


def _product(arguments: Any, clear: bool, first: int, last: int) -> Action:
    return bound(add_product, *arguments, first, last, clear)


def _clearing(array: Array, layout: Layout, first: int, last: int) -> Action:
    return functools.partial(array[:, layout.margin + first : layout.margin + last].fill, 0.0)


def compile_programs(operator: Operator, backend: str, ends: tuple[Space, Space]) -> list[Program]:
    """Programs for an operator and for its transpose, on the same two layouts.

    `ends` are the domain and codomain, with flat fields split as the prox kernels need them.
    """
    expansions = [Expansion(operator), Expansion(operator.T)]
    spaces: dict[tuple[int, int], Space] = {}
    gaps: dict[tuple[int, int], int] = defaultdict(int)
    margin = 0

    def key(side: int, vector: int) -> tuple[int, int]:
        return (0, vector ^ side) if vector < 2 else (side, vector)

    for side, expansion in enumerate(expansions):
        for vector, space in enumerate(expansion.spaces):
            spaces[key(side, vector)] = space
        for leaf, _, source, _ in expansion.terms:
            if isinstance(leaf, Stencil):
                read = key(side, source.vector)
                margin = max(margin, leaf.pattern.overhang[0])
                gaps[read] = max(gaps[read], leaf.pattern.overhang[1])
    spaces[0, 0], spaces[0, 1] = ends

    fields = [field for space in spaces.values() for field in space]
    heights = [rows for field in fields if not field.is_flat for rows, _ in field.planes]
    lines = max(1, max(heights, default=max(f.size for f in fields) // _FLAT_LINE_LENGTH))
    layouts = {name: layout_for(space, lines, margin, gaps[name]) for name, space in spaces.items()}
    return [
        Program(each.terms, [layouts[key(side, v)] for v in range(len(each.spaces))], backend)
        for side, each in enumerate(expansions)
    ]
