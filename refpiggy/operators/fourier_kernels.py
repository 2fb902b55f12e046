"""Filtering by FFT, eight lines at a time and two real bands in each complex transform.

General FFT libraries spend most of their time here on what filtering does not need: sorted
frequencies, and a trip through memory between the transform and the product.

A complex plane is stored in strips of WIDTH lines. An entry of a strip is WIDTH real parts, then
WIDTH imaginary parts, so each butterfly works on whole vectors. In space the strips are columns; in
frequency they are rows, in the order that an in-place transform leaves. With F that transform, both
F and Fᵀ are computed, and no reordering is ever needed.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from .._arguments import Array, Indices
from .._jit import inlined, kernel
from .._simd import WIDTH, Vector, load, store, zeros

ENTRY = 2 * WIDTH
Complex = tuple[Vector, Vector]


class Axis(NamedTuple):
    radices: Indices  # their product is the length
    roots: Array  # (length, 2): the parts of exp(−2πi k / length)


def _transpose_tile(source: Array, at: int, target: Array, to: int) -> None:
    """Copy WIDTH vectors that lie ENTRY apart, exchanging rows and columns."""
    places = ENTRY * np.arange(WIDTH)[:, None] + np.arange(WIDTH)
    target.reshape(-1)[to + places] = source.reshape(-1)[at + places.T]


@intrinsic
def _shuffle_tile(typing_context: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    vector = ir.VectorType(ir.DoubleType(), WIDTH)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pointers(argument: int) -> list[Any]:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            first = builder.gep(array.data, [values[argument + 1]])
            rows = (builder.gep(first, [ir.IntType(64)(ENTRY * k)]) for k in range(WIDTH))
            return [builder.bitcast(row, vector.as_pointer()) for row in rows]

        rows = [builder.load(pointer, align=8, typ=vector) for pointer in pointers(0)]
        for level in range(WIDTH.bit_length() - 1):  # exchange one bit of the row and the column
            bit = 1 << level
            rows = [
                builder.shuffle_vector(
                    rows[k & ~bit],
                    rows[k | bit],
                    ir.Constant(
                        ir.VectorType(ir.IntType(32), WIDTH),
                        [(WIDTH if j & bit else 0) + (j & ~bit | k & bit) for j in range(WIDTH)],
                    ),
                )
                for k in range(WIDTH)
            ]
        for row, pointer in zip(rows, pointers(2), strict=True):
            builder.store(row, pointer, align=8)
        return context.get_dummy_value()

    return types.none(source, at, target, to), emit


@overload(_transpose_tile, inline="always")
def _compiled_tile(source, at, target, to):  # type: ignore[no-untyped-def]
    return lambda source, at, target, to: _shuffle_tile(source, at, target, to)


@inlined
def _get(data: Array, at: int) -> Complex:
    return load(data, at), load(data, at + WIDTH)


@inlined
def _put(data: Array, at: int, z: Complex) -> None:
    store(data, at, z[0])
    store(data, at + WIDTH, z[1])


@inlined
def _plus_minus(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inlined
def _minus_plus_i(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@inlined
def _times(a: Complex, b: Any) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inlined
def _turned(z: Complex, roots: Array, k: int) -> Complex:
    return _times(z, (roots[k, 0], roots[k, 1])) if k else z


# Each butterfly is a DFT of entries `gap` apart. Entry t is turned by root t · before on the way
# in, and by root t · after on the way out.


@inlined
def _butterfly_2(data: Array, at: int, gap: int, roots: Array, before: int, after: int) -> None:
    a, b = _plus_minus(_get(data, at), _turned(_get(data, at + gap), roots, before))
    _put(data, at, a)
    _put(data, at + gap, _turned(b, roots, after))


@inlined
def _butterfly_4(data: Array, at: int, gap: int, roots: Array, before: int, after: int) -> None:
    a, b = _get(data, at), _get(data, at + gap)
    c, d = _get(data, at + 2 * gap), _get(data, at + 3 * gap)
    if before:
        b, c = _turned(b, roots, before), _turned(c, roots, 2 * before)
        d = _turned(d, roots, 3 * before)
    (a, c), (b, d) = _plus_minus(a, c), _plus_minus(b, d)
    (a, c), (b, d) = _plus_minus(a, b), _minus_plus_i(c, d)
    if after:
        b, c = _turned(b, roots, after), _turned(c, roots, 2 * after)
        d = _turned(d, roots, 3 * after)
    _put(data, at, a)
    _put(data, at + gap, b)
    _put(data, at + 2 * gap, c)
    _put(data, at + 3 * gap, d)


@inlined
def _butterfly_odd(
    data: Array, at: int, gap: int, roots: Array, before: int, after: int, radix: int, spare: Array
) -> None:
    first = total = _get(data, at)
    half, unit = radix // 2 + 1, len(roots) // radix
    for t in range(1, half):
        low = _turned(_get(data, at + t * gap), roots, t * before)
        high = _turned(_get(data, at + (radix - t) * gap), roots, (radix - t) * before)
        even, odd = _plus_minus(low, high)
        _put(spare, 2 * t * ENTRY, even)
        _put(spare, (2 * t + 1) * ENTRY, odd)
        total = total[0] + even[0], total[1] + even[1]
    _put(data, at, total)
    for k in range(1, half):
        cosines, sines, power = first, (zeros(WIDTH), zeros(WIDTH)), 0
        for t in range(1, half):
            power += k - radix if power + k >= radix else k
            cosine, sine = roots[power * unit, 0], -roots[power * unit, 1]
            even, odd = _get(spare, 2 * t * ENTRY), _get(spare, (2 * t + 1) * ENTRY)
            cosines = cosines[0] + cosine * even[0], cosines[1] + cosine * even[1]
            sines = sines[0] + sine * odd[0], sines[1] + sine * odd[1]
        low, high = _minus_plus_i(cosines, sines)
        _put(data, at + k * gap, _turned(low, roots, k * after))
        _put(data, at + (radix - k) * gap, _turned(high, roots, (radix - k) * after))


@kernel
def _transform(data: Array, start: Any, axis: Axis, transposed: bool, spare: Array) -> None:
    """F, or Fᵀ, along the strip at `start`."""
    radices, roots = axis
    end = start + len(roots) * ENTRY
    span = 1 if transposed else len(roots)
    for stage in range(len(radices)):
        radix = radices[len(radices) - 1 - stage if transposed else stage]
        block = span * radix if transposed else span
        count, unit = block // radix, len(roots) // block
        span, gap = block if transposed else count, count * ENTRY
        for j in range(count):
            before, after = (j * unit, 0) if transposed else (0, j * unit)
            at = start + j * ENTRY
            while at < end:
                if radix == 4:
                    _butterfly_4(data, at, gap, roots, before, after)
                elif radix == 2:
                    _butterfly_2(data, at, gap, roots, before, after)
                elif radix == 3:  # a constant radix lets the compiler unroll
                    _butterfly_odd(data, at, gap, roots, before, after, 3, spare)
                elif radix == 5:
                    _butterfly_odd(data, at, gap, roots, before, after, 5, spare)
                else:
                    _butterfly_odd(data, at, gap, roots, before, after, radix, spare)
                at += block * ENTRY


# In the two kernels below, the real planes have `shape` and lie in the flat array `planes`, with
# rows `pitch` apart. A row of `pairs` gives the starts of two of them; −1 stands for none.
# `filters` holds one spectrum a pair, or is empty. `scratch` is (plane, strip, spare).


@kernel
def to_spectrum(
    planes: Array,
    pitch: int,
    shape: tuple[int, int],
    pairs: Indices,
    filters: Array,
    spectrum: Array,
    axes: tuple[Axis, Axis],
    scratch: tuple[Array, Array, Array],
) -> None:
    """spectrum = Σ_p filters[p] · F(first plane − i · second plane), planes filled up with 0."""
    plane, strip, spare = scratch
    height, width = plane.shape[1] * ENTRY, spectrum.shape[1] * ENTRY
    whole, used = shape[1] // WIDTH, -(-shape[1] // WIDTH)
    for p in range(len(pairs)):
        plane[whole:] = 0
        plane[:whole, shape[0] :] = 0
        for i in range(shape[0]):
            first, second = pairs[p, 0] + i * pitch, pairs[p, 1] + i * pitch
            paired = pairs[p, 1] >= 0
            for s in range(whole):
                other = 0 - load(planes, second + s * WIDTH) if paired else zeros(WIDTH)
                _put(plane, s * height + i * ENTRY, (load(planes, first + s * WIDTH), other))
            for j in range(whole * WIDTH, shape[1]):
                plane[whole, i, j % WIDTH] = planes[first + j]
                plane[whole, i, WIDTH + j % WIDTH] = -planes[second + j] if paired else 0.0
        for s in range(used):
            _transform(plane, s * height, axes[0], False, spare)
        for r in range(len(spectrum)):
            for s in range(len(plane)):
                at, to = s * height + r * WIDTH * ENTRY, s * WIDTH * ENTRY
                _transpose_tile(plane, at, strip, to)
                _transpose_tile(plane, at + WIDTH, strip, to + WIDTH)
            _transform(strip, np.int64(0), axes[1], False, spare)
            for at in range(0, width, ENTRY):
                z, here = _get(strip, at), r * width + at
                if len(filters):
                    z = _times(z, _get(filters, p * spectrum.size + here))
                _put(spectrum, here, _plus_minus(z, _get(spectrum, here))[0] if p else z)


@kernel
def from_spectrum(
    planes: Array,
    pitch: int,
    shape: tuple[int, int],
    pairs: Indices,
    filters: Array,
    spectrum: Array,
    axes: tuple[Axis, Axis],
    scratch: tuple[Array, Array, Array],
    gain: float,
    add: bool,
) -> None:
    """first plane + i · second plane (+)= gain · Fᵀ(filters[p] · conj spectrum), cropped."""
    plane, strip, spare = scratch
    height, width = plane.shape[1] * ENTRY, spectrum.shape[1] * ENTRY
    whole, used = shape[1] // WIDTH, -(-shape[1] // WIDTH)
    for p in range(len(pairs)):
        for r in range(len(spectrum)):
            for at in range(0, width, ENTRY):
                real, imaginary = _get(spectrum, r * width + at)
                z = gain * real, -gain * imaginary
                if len(filters):
                    z = _times(z, _get(filters, p * spectrum.size + r * width + at))
                _put(strip, at, z)
            _transform(strip, np.int64(0), axes[1], True, spare)
            for s in range(used):
                at, to = s * WIDTH * ENTRY, s * height + r * WIDTH * ENTRY
                _transpose_tile(strip, at, plane, to)
                _transpose_tile(strip, at + WIDTH, plane, to + WIDTH)
        for s in range(used):
            _transform(plane, s * height, axes[0], True, spare)
        for i in range(shape[0]):
            for part in range(2 if pairs[p, 1] >= 0 else 1):
                row = pairs[p, part] + i * pitch
                for s in range(whole):
                    values, to = load(plane, s * height + i * ENTRY + part * WIDTH), row + s * WIDTH
                    store(planes, to, values + load(planes, to) if add else values)
                for j in range(whole * WIDTH, shape[1]):
                    value = plane[whole, i, part * WIDTH + j % WIDTH]
                    planes[row + j] = value + planes[row + j] if add else value
