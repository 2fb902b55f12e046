"""x or y as kernels see it, and the work that concerns only one of the two."""

import functools
from typing import Any

import numpy as np

from .._arguments import Array
from .._jit import bound
from ..functions import Separable, kernels
from ..functions.base import KernelFunction, place_of
from ..layout import Layout
from ..operators.program import Action, Work, whole


class Side:
    def __init__(self, layout: Layout, functions: Separable, lanes: int) -> None:
        self.layout, self.functions, self.array = layout, functions, layout.allocate(lanes)
        self.data = [
            function.spread_data(layout, block) if isinstance(function, KernelFunction) else ()
            for block, function in enumerate(functions.functions)
        ]
        self.frozen: Array | None = None

    def lines(self, array: Array, first: int, last: int) -> Array:
        if (first, last) == (0, self.layout.lines):
            return array  # contiguous, which NumPy handles fastest
        return array[:, self.layout.margin + first : self.layout.margin + last]

    def kernel_work(self, kernel: Any, block: int, before: Any, after: Any) -> Work:
        def bind(first: int, last: int) -> Action:
            place = place_of(self.layout, block, first, last)
            return bound(kernel, *before, place, *after)

        return Work(bind)

    def freeze(self, point: Array, subgradient: Array, sizes: Array) -> None:
        """From now on, apply only the prox's Jacobian, at point + size · subgradient."""
        if self.frozen is None:
            self.frozen = self.layout.allocate(1)[0]
        self.layout.pack(point, self.frozen)
        for block, part in enumerate(self.functions.slices):
            self.layout.pack_block(block, subgradient[part], self.frozen, float(sizes[block]))

    def difference_work(self, v: Array | None, data: Array, gains: Array) -> list[Work]:
        """What adds gains · (v − data) to the leading entries of the last lane."""
        return [
            self.kernel_work(
                kernels.add_scaled_difference,
                block,
                (self.array[-1], v),
                (self.layout.spread(block, values), float(gains[block])),
            )
            for block, values in self.padded_parts(data)
        ]

    def prox_work(self, sizes: Array) -> list[Work]:
        if self.frozen is not None:
            lanes: Any = self.frozen, self.array[0], True
        else:
            lanes = self.array[0], self.array[1] if len(self.array) > 1 else None, None
        work = []
        for block, function in enumerate(self.functions.functions):
            size = float(sizes[block])
            if not isinstance(function, KernelFunction):
                work.append(whole(functools.partial(self._flat_prox, block, size, *lanes)))
            elif call := function.kernel_call(size):
                work.append(self.kernel_work(call[0], block, lanes, (*self.data[block], *call[1])))
        return work

    def _flat_prox(
        self, block: int, size: float, v: Array, V: Array | None, frozen: bool | None
    ) -> None:
        function, layout = self.functions.functions[block], self.layout
        point = layout.unpack_block(block, v)
        if V is not None:
            direction = layout.unpack_block(block, V)
            layout.pack_block(block, function.prox_jacobian(point, size, direction), V)
        if not frozen:
            layout.pack_block(block, function.prox(point, size), v)

    def leading_blocks(self, size: int) -> list[tuple[int, slice]]:
        return [(k, part) for k, part in enumerate(self.functions.slices) if part.start < size]

    def padded_parts(self, leading: Array) -> list[tuple[int, Array]]:
        """The blocks that a vector's leading entries touch, filled up with zeros."""
        parts = self.leading_blocks(len(leading))
        if parts and parts[-1][1].stop > len(leading):
            leading = np.pad(leading, (0, parts[-1][1].stop - len(leading)))
        return [(block, leading[part]) for block, part in parts]

    def add(self, leading: Array, gains: Array) -> None:
        """Add gains · vector to the last lane."""
        for block, values in self.padded_parts(leading):
            self.layout.pack_block(block, values, self.array[-1], float(gains[block]))
