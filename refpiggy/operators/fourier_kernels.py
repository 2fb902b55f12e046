"""Filtering by FFT, eight lines at a time and two real bands in each complex transform.

General FFT libraries spend most of their time here on what filtering does not need: sorted
frequencies, and a trip through memory between the transform and the product.

A complex plane is stored in strips of WIDTH lines. An entry of a strip is WIDTH real parts, then
WIDTH imaginary parts, so each butterfly works on whole vectors. In space the strips are columns; in
frequency they are rows, in the order that an in-place transform leaves. With F that transform, both
F and Fᵀ are computed, and no reordering is ever needed.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from .._arguments import Array, Indices
from .._jit import inlined, kernel
from .._simd import WIDTH, Vector, load, prefetch, store, zeros

ENTRY = 2 * WIDTH
Complex = tuple[Vector, Vector]
# The radices, whose product is the length, and the two parts of exp(−2πi k / length) for each k.
Axis = tuple[Indices, Array]
# A flat array, the distances in it between planes and between rows, and a plane's shape.
Planes = tuple[Array, int, int, int, int]
_ROOT_HALF = 0.5**0.5
_AHEAD = 2  # rows of a band lie far apart, where the CPU does not foresee them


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
    return _times(z, (roots[k, 0], roots[k, 1]))


@inlined
def _take(data: Array, at: int, gap: int, t: int, roots: Array, turn: int) -> Complex:
    z = _get(data, at + t * gap)
    return _turned(z, roots, t * turn) if t and turn else z


@inlined
def _give(data: Array, at: int, gap: int, t: int, roots: Array, turn: int, z: Complex) -> None:
    _put(data, at + t * gap, _turned(z, roots, t * turn) if t and turn else z)


@inlined
def _dft_4(a: Complex, b: Complex, c: Complex, d: Complex) -> tuple[Complex, ...]:
    (a, c), (b, d) = _plus_minus(a, c), _plus_minus(b, d)
    (a, c), (b, d) = _plus_minus(a, b), _minus_plus_i(c, d)
    return a, b, c, d


@inlined
def _take_dft_4(
    data: Array, at: int, gap: int, first: int, step: int, roots: Array, turn: int
) -> tuple[Complex, ...]:
    return _dft_4(
        _take(data, at, gap, first, roots, turn),
        _take(data, at, gap, first + step, roots, turn),
        _take(data, at, gap, first + 2 * step, roots, turn),
        _take(data, at, gap, first + 3 * step, roots, turn),
    )


# Each butterfly is a DFT of entries `gap` apart. Entry t is turned by root t · before on the way
# in, and by root t · after on the way out.


@inlined
def _butterfly_2(data: Array, at: int, gap: int, roots: Array, before: int, after: int) -> None:
    a, b = _plus_minus(_get(data, at), _take(data, at, gap, 1, roots, before))
    _put(data, at, a)
    _give(data, at, gap, 1, roots, after, b)


@inlined
def _butterfly_4(data: Array, at: int, gap: int, roots: Array, before: int, after: int) -> None:
    outputs = _take_dft_4(data, at, gap, 0, 1, roots, before)
    for t in range(4):
        _give(data, at, gap, t, roots, after, outputs[t])


@inlined
def _butterfly_8(data: Array, at: int, gap: int, roots: Array, before: int, after: int) -> None:
    even = _take_dft_4(data, at, gap, 0, 2, roots, before)
    odd = _take_dft_4(data, at, gap, 1, 2, roots, before)
    for t in range(4):
        z = odd[t]
        if t % 2:
            z = _ROOT_HALF * (z[0] + z[1]), _ROOT_HALF * (z[1] - z[0])
        low, high = _plus_minus(even[t], z) if t < 2 else _minus_plus_i(even[t], z)
        _give(data, at, gap, t, roots, after, low)
        _give(data, at, gap, t + 4, roots, after, high)


@inlined
def _butterfly_odd(
    data: Array, at: int, gap: int, roots: Array, before: int, after: int, radix: int, spare: Array
) -> None:
    first = total = _get(data, at)
    half, unit = radix // 2 + 1, len(roots) // radix
    for t in range(1, half):
        low = _take(data, at, gap, t, roots, before)
        high = _take(data, at, gap, radix - t, roots, before)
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
        _give(data, at, gap, k, roots, after, low)
        _give(data, at, gap, radix - k, roots, after, high)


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
                if radix == 8:
                    _butterfly_8(data, at, gap, roots, before, after)
                elif radix == 4:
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


# In the two kernels below, a row of `pairs` names two real planes; −1 stands for none.
# `filters` holds one spectrum a pair, or is empty. `scratch` is (plane, strip, spare).


@kernel
def to_spectrum(
    stack: Planes,
    pairs: Indices,
    filters: Array,
    spectrum: Array,
    axes: tuple[Axis, Axis],
    scratch: tuple[Array, Array, Array],
) -> None:
    """spectrum = Σ_p filters[p] · F(first plane − i · second plane), planes filled up with 0."""
    (planes, between, pitch, rows, columns), (plane, strip, spare) = stack, scratch
    height, width = plane.shape[1] * ENTRY, spectrum.shape[1] * ENTRY
    whole, used = columns // WIDTH, -(-columns // WIDTH)
    for p in range(len(pairs)):
        plane[whole:] = 0
        plane[:whole, rows:] = 0
        for i in range(rows):
            first, second = pairs[p, 0] * between + i * pitch, pairs[p, 1] * between + i * pitch
            paired = pairs[p, 1] >= 0
            for s in range(whole):
                other = 0 - load(planes, second + s * WIDTH) if paired else zeros(WIDTH)
                prefetch(other, planes, first + s * WIDTH + _AHEAD * pitch)
                prefetch(other, planes, second + s * WIDTH + _AHEAD * pitch)
                _put(plane, s * height + i * ENTRY, (load(planes, first + s * WIDTH), other))
            for j in range(whole * WIDTH, columns):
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
    stack: Planes,
    pairs: Indices,
    filters: Array,
    spectrum: Array,
    axes: tuple[Axis, Axis],
    scratch: tuple[Array, Array, Array],
    gain: float,
    add: bool,
) -> None:
    """first plane + i · second plane (+)= gain · Fᵀ(filters[p] · conj spectrum), cropped."""
    (planes, between, pitch, rows, columns), (plane, strip, spare) = stack, scratch
    height, width = plane.shape[1] * ENTRY, spectrum.shape[1] * ENTRY
    whole, used = columns // WIDTH, -(-columns // WIDTH)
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
        for i in range(rows):
            for part in range(2 if pairs[p, 1] >= 0 else 1):
                row = pairs[p, part] * between + i * pitch
                for s in range(whole):
                    values, to = load(plane, s * height + i * ENTRY + part * WIDTH), row + s * WIDTH
                    prefetch(values, planes, to + _AHEAD * pitch)
                    store(planes, to, values + load(planes, to) if add else values)
                for j in range(whole * WIDTH, columns):
                    value = plane[whole, i, part * WIDTH + j % WIDTH]
                    planes[row + j] = value + planes[row + j] if add else value
