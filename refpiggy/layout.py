"""Where kernels keep the entries of a vector.

Users see flat vectors: field after field, plane after plane, each plane in row-major order.
Kernels see an array of shape (lanes, lines, width), in which line i holds row i of every plane,
side by side, aligned and with zeros between. So a stencil needs no border cases, and any range
of lines is a slice. A lane is one vector: the state, or the adjoint state that rides on it.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._arguments import Array, Indices, Shape
from ._jit import kernel
from ._simd import WIDTH


@dataclass(frozen=True)
class Field:
    """One block of a vector: a stack of planes. A flat field has no geometry of its own."""

    planes: tuple[Shape, ...]
    is_flat: bool = False

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def flat(size: int, components: int = 1) -> "Field":
        return Field(((1, size // components),) * components, is_flat=True)

    @functools.cached_property
    def starts(self) -> Indices:
        """Each plane's position in the flat vector, then the field's size."""
        return np.cumsum([0, *(rows * columns for rows, columns in self.planes)])

    @functools.cached_property
    def size(self) -> int:
        return int(self.starts[-1])


Space = tuple[Field, ...]


def block_slices(space: Space) -> list[slice]:
    """Each field's part of a flat vector."""
    slices, start = [], 0
    for field in space:
        slices.append(slice(start, start + field.size))
        start += field.size
    return slices


class Span(NamedTuple):
    """The columns of a layout that one field occupies."""

    start: int
    pitch: int
    planes: int

    @property
    def width(self) -> int:
        return self.pitch * self.planes

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)


def _whole_vectors(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


class Layout:
    """`lines` lines of data with `margin` zero lines around them, planes `gap` zeros apart."""

    def __init__(self, space: Space, lines: int, margin: int, gap: int) -> None:
        self.space, self.lines, self.margin = space, lines, margin
        self.size = sum(field.size for field in space)
        self.spans: list[Span] = []
        self._planes: list[Indices] = []
        column = _whole_vectors(gap)
        for field in space:
            lengths = [
                _whole_vectors(-(-columns // lines)) if field.is_flat else columns
                for _, columns in field.planes
            ]
            span = Span(column, _whole_vectors(max(lengths, default=0) + gap), len(lengths))
            starts = column + span.pitch * np.arange(span.planes)
            table: list[Any] = [field.starts[:-1], field.starts[1:], lengths, starts]
            self._planes.append(np.column_stack(table).astype(np.int64))
            self.spans.append(span)
            column += span.width
        # One spare vector a line and one spare line let kernels run past the end of a row.
        self.shape = (lines + 2 * margin + 1, column + WIDTH)
        self.columns = np.array([*(span.start for span in self.spans), column], dtype=np.int64)
        self._blocks = block_slices(space)

    def allocate(self, lanes: int) -> Array:
        """Zeros that start on a cache line."""
        size = lanes * math.prod(self.shape)
        buffer = np.zeros(size + WIDTH)
        skip = -buffer.ctypes.data // 8 % WIDTH
        return buffer[skip : skip + size].reshape(lanes, *self.shape)

    def pack_block(self, block: int, flat: Array, lane: Array, gain: float | None = None) -> None:
        """Write one field into a lane or, given a gain, add that multiple of it."""
        flat = np.ascontiguousarray(flat, dtype=np.float64).view()
        flat.flags.writeable = False  # one compiled version serves both kinds of array
        _pack(flat, lane, self._planes[block], self.margin, gain is not None, gain or 0.0)

    def unpack_block(self, block: int, lane: Array, out: Array | None = None) -> Array:
        flat = np.empty(self.space[block].size) if out is None else out
        _unpack(lane, flat, self._planes[block], self.margin)
        return flat

    def pack(self, flat: Array, lane: Array) -> None:
        for block, part in enumerate(self._blocks):
            self.pack_block(block, flat[part], lane)

    def unpack(self, lane: Array, out: Array | None = None) -> Array:
        flat = np.empty(self.size) if out is None else out
        for block, part in enumerate(self._blocks):
            self.unpack_block(block, lane, flat[part])
        return flat

    def spread(self, block: int, values: Array) -> Array:
        """Per-entry data of one field as (lines, span.width), with zeros where it has no entry."""
        span = self.spans[block]
        planes = self._planes[block] - np.array([0, 0, 0, span.start])
        flat = np.ascontiguousarray(np.broadcast_to(values, self.space[block].size)).view()
        flat.flags.writeable = False
        data = np.zeros((self.lines, span.width))
        _pack(flat, data, planes, 0, False, 0.0)
        return data

    def addresses(self, block: int) -> Indices:
        """The position in a lane of each entry of a field."""
        parts = [np.zeros(0, dtype=np.int64)]
        for begin, end, length, column in self._planes[block]:
            line, offset = np.divmod(np.arange(end - begin), max(length, 1))
            parts.append((self.margin + line) * self.shape[1] + column + offset)
        return np.concatenate(parts)

    def planes(self, block: int, array: Array) -> Array:
        """A view (lanes, planes, rows, columns) of a field whose planes have one shape."""
        span, (rows, columns) = self.spans[block], self.space[block].planes[0]
        lines = array[:, self.margin : self.margin + rows, span.columns]
        split = lines.reshape(len(array), rows, span.planes, span.pitch)
        return split[..., :columns].swapaxes(1, 2)


@functools.lru_cache(maxsize=256)
def layout_for(space: Space, lines: int = 1, margin: int = 0, gap: int = 0) -> Layout:
    return Layout(space, lines, margin, gap)


@kernel
def _pack(flat: Array, lane: Array, planes: Indices, top: int, add: bool, gain: float) -> None:
    for plane in range(len(planes)):
        end, length, column = planes[plane, 1], max(planes[plane, 2], 1), planes[plane, 3]
        for line, begin in enumerate(range(planes[plane, 0], end, length)):
            source, target = flat[begin : min(begin + length, end)], lane[top + line, column:]
            for j in range(len(source)):
                target[j] = target[j] + gain * source[j] if add else source[j]


@kernel
def _unpack(lane: Array, flat: Array, planes: Indices, top: int) -> None:
    for plane in range(len(planes)):
        end, length, column = planes[plane, 1], max(planes[plane, 2], 1), planes[plane, 3]
        for line, begin in enumerate(range(planes[plane, 0], end, length)):
            source, target = lane[top + line, column:], flat[begin : min(begin + length, end)]
            for j in range(len(target)):
                target[j] = source[j]
