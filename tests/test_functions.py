"""The contract of every convex function, against twins that share no code with the kernels."""

import os
import pickle
import subprocess
import sys
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy

from refpiggy import functions, testing
from refpiggy.functions import (
    L1,
    Box,
    Conjugate,
    GroupBall,
    GroupNorm,
    Poisson,
    Quadratic,
    Separable,
    SmoothAbsConjugate,
)

SIZE = 60  # several vectors of the kernels and a remainder, for 1 to 5 components
CENTER = np.resize([0.5, -1.0, 0.0, 2.0, 0.25, -0.125, 1.0], SIZE)
LOWER = np.resize([-1.0, -np.inf, 0.5, -np.inf, 0.0], SIZE)
UPPER = np.resize([0.5, 1.0, 0.5, np.inf, np.inf], SIZE)
COUNTS = np.resize([0.0, 1.0, 0.25, 7.0], SIZE)


class Twin(NamedTuple):
    """A function, with its prox and the prox of its conjugate in plain NumPy."""

    function: Any
    prox: Any
    conjugate: Any


def bisect(increasing, low, high):
    for _ in range(64):
        middle = (low + high) / 2
        above = increasing(middle) > 0
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return (low + high) / 2


def radial(components, new_length):
    def prox(v, step):
        groups = v.reshape(components, -1)
        length = np.hypot.reduce(groups, initial=0)
        return (groups / np.where(length > 0, length, 1) * new_length(length, step)).ravel()

    return prox


def quadratic(center, weight):
    return Twin(
        Quadratic(center, weight),
        lambda v, t: (v + t * weight * center) / (1 + t * weight),
        lambda v, t: weight * (v - t * center) / (weight + t),
    )


def box(lower, upper, linear, eps):
    def conjugate(v, t):  # y + t x = v, where x = ∇f*(y) is at a bound or has y = linear + eps x
        return np.clip((t * linear + eps * v) / (t + eps), v - t * upper, v - t * lower)

    return Twin(
        Box(lower, upper, linear, eps),
        lambda v, t: np.clip((v - t * linear) / (1 + t * eps), lower, upper),
        conjugate,
    )


def absolute(center):
    return Twin(
        L1(center),
        lambda v, t: center + np.sign(v - center) * np.maximum(np.abs(v - center) - t, 0),
        lambda v, t: np.clip(v - t * center, -1, 1),
    )


def poisson(counts):  # f*(y) = −counts · log(1 − y)
    return Twin(
        Poisson(counts),
        lambda v, t: (v - t + np.sqrt((v - t) ** 2 + 4 * t * counts)) / 2,
        lambda v, t: (v + 1 - np.sqrt((v - 1) ** 2 + 4 * t * counts)) / 2,
    )


def smooth_abs(eps):
    def prox(v, t):
        return bisect(lambda s: s - v + t * eps * np.sign(s) * (1 - np.sqrt(1 - abs(s))), -1, 1)

    def slope(x):  # of φ(x) = x² / ε − |x|³ / (3 ε²) + ε / 3 within ±ε, and |x| beyond
        return np.sign(x) * (1 - np.maximum(1 - abs(x) / eps, 0) ** 2 if eps else 1)

    return Twin(
        SmoothAbsConjugate(eps),
        prox,
        lambda v, t: bisect(lambda x: x - v + t * slope(x), v - t, v + t),
    )


def group_norm(weight, d, eps):  # f*(y) = (|y| − weight)₊² / (2 eps)
    return Twin(
        GroupNorm(weight, d, eps),
        radial(d, lambda r, t: np.maximum(r - t * weight, 0) / (1 + t * eps)),
        radial(d, lambda r, t: np.minimum(r, (eps * r + t * weight) / (eps + t))),
    )


def group_ball(radius, d, eps):  # f* is Huber's function
    return Twin(
        GroupBall(radius, d, eps),
        radial(d, lambda r, t: np.minimum(r / (1 + t * eps), radius)),
        radial(d, lambda r, t: np.maximum(r - t * radius, eps * r / (eps + t))),
    )


def conjugated(twin):
    return Twin(Conjugate(twin.function), twin.conjugate, twin.prox)


def separable(first, second, cut):
    def joined(a, b):
        return lambda v, t: np.concatenate([a(v[:cut], t), b(v[cut:], t)])

    function = Separable([first.function, second.function], [cut, SIZE - cut])
    return Twin(function, *map(joined, first[1:], second[1:]))


TWINS = {
    "quadratic": quadratic(CENTER, 0.7),
    "quadratic about 0": quadratic(0.0, 2.0),
    "zero": quadratic(0.0, 0.0),
    "box": box(LOWER, UPPER, 0.0, 0.0),
    "tilted box": box(LOWER, UPPER, CENTER, 0.3),
    "box without 0": box(0.5, 2.0, -0.25, 0.0),
    "l1": absolute(CENTER),
    "poisson": poisson(COUNTS),
    "smooth abs": smooth_abs(0.5),
    "abs": smooth_abs(0.0),
    **{f"norm of {d}": group_norm(0.75, d, 0.2 * (d % 2)) for d in (1, 2, 3, 4)},
    **{f"ball of {d}": group_ball(1.25, d, 0.2 * (d % 2)) for d in (2, 3, 5)},
    "norm of weight 0": group_norm(0.0, 2, 0.5),
    "ball of radius 0": group_ball(0.0, 2, 0.0),
    "conjugate": conjugated(group_norm(0.75, 3, 0.2)),
    "separable": separable(group_norm(0.5, 3, 0.0), poisson(2.0), 21),
}
every_twin = pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)


def test_every_exported_type_has_a_twin():
    covered = {type(twin.function).__name__ for twin in TWINS.values()}
    assert covered == set(functions.__all__) - {"Function", "Proximable"}


@every_twin
def test_prox_laws(twin):
    applied = testing.check_prox(twin.function, size=SIZE, conjugate=twin.conjugate, examples=4)
    assert len(applied) == (7 if isinstance(twin.function, Conjugate) else 8)


@every_twin
@pytest.mark.parametrize("step", [0.01, 1.0, 30.0])
def test_kernels_match_their_twins_and_leave_inputs_alone(twin, step, rng):
    for v in (np.zeros(SIZE), *(rng.normal(0, size, SIZE) for size in (0.1, 1, 3, 100))):
        d = rng.normal(size=SIZE)
        before = v.copy(), d.copy()
        prox, product = twin.function.prox(v, step), twin.function.prox_jacobian(v, step, d)
        np.testing.assert_allclose(prox, twin.prox(v, step), rtol=1e-12, atol=1e-12)
        np.testing.assert_array_equal((v, d), before)
        assert not np.shares_memory(prox, v)
        assert not np.shares_memory(product, d)
        if v.any():
            quotient = (twin.prox(v + 1e-7 * d, step) - twin.prox(v - 1e-7 * d, step)) / 2e-7
            np.testing.assert_allclose(product, quotient, atol=1e-5)


@every_twin
def test_the_modulus_is_a_true_one(twin, rng):
    limit = 1 / (1 + twin.function.modulus)
    for size in (0.01, 1, 10):
        v, d = rng.normal(0, size, (2, SIZE))
        length = np.linalg.norm(twin.function.prox_jacobian(v, 1.0, d))
        assert length <= limit * np.linalg.norm(d) * (1 + 1e-12)


@every_twin
def test_nan_is_never_swallowed(twin):
    v = np.ones(SIZE)
    v[3] = np.nan
    assert np.isnan(twin.function.prox(v, 1.0)[3])


@every_twin
def test_functions_survive_pickling(twin):
    expected = twin.function.prox(CENTER, 0.5)
    assert np.array_equal(pickle.loads(pickle.dumps(twin.function)).prox(CENTER, 0.5), expected)


@given(st.integers(1, 6), st.integers(0, 41), st.data())
def test_groups_of_any_count_and_size(components, count, data):
    v = data.draw(testing.vectors(components * count))
    for twin in (group_norm(1.0, components, 0.5), group_ball(1.0, components, 0.5)):
        expected = twin.prox(v, 0.5) if count else v
        np.testing.assert_allclose(twin.function.prox(v, 0.5), expected, atol=1e-14)


def test_values():
    x = np.array([3.0, 0.0, 4.0, 1.0])
    assert Quadratic(1.0, 4.0).value(x) == 28
    assert L1(1.0).value(x) == 6
    assert Box(0, 4, 2.0, 1.0).value(x) == 16 + 13
    assert GroupNorm(2.0, 2, 1.0).value(x) == 12 + 13
    assert GroupBall(5.0, 2, 1.0).value(x) == 13
    counts = np.array([1.0, 0.0, 0.0, 2.0])
    assert Poisson(counts).value(x) == pytest.approx(5 - xlogy(counts, x).sum() + 2 * np.log(2))
    assert SmoothAbsConjugate(3.0).value(np.array([0.0, 1.0, -0.75])) == pytest.approx(-1.5)
    for function in (Box(0, 3), GroupBall(4.9), SmoothAbsConjugate(), Poisson(1.0)):
        assert function.value(x) == np.inf
    assert Poisson(0.0).value(np.array([-1.0])) == np.inf


@pytest.mark.parametrize("components", [2, 3, 4])
@pytest.mark.parametrize(
    ("pair", "radius"),
    [
        *((pair, 1.0) for pair in [(0, 0), (1e-200, 0), (1e200, 1e200), (-1e300, 1e-300)]),
        *(((3 * size, -4 * size), k * size) for size in (1e-200, 1e200) for k in (1, 9)),
    ],
)
def test_zero_tiny_and_huge_norms(components, pair, radius):
    groups = np.zeros((components, 2))
    groups[:2, 0], groups[:2, 1] = pair, (3, 4)  # an ordinary group shares the vector
    v = groups.ravel()
    for twin in (group_norm(radius, components, 0.0), group_ball(radius, components, 0.0)):
        np.testing.assert_allclose(
            twin.function.prox(v, 1.0), twin.prox(v, 1.0), rtol=1e-14, atol=1e-299
        )
        assert np.isfinite(twin.function.prox_jacobian(v, 1.0, np.ones_like(v))).all()


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_values_and_pullbacks_at_tiny_and_huge_norms(size):
    v, w = size * np.array([3.0, 4.0]), np.array([1.0, 0.0])
    norm = GroupNorm(size).named(weight="a")
    assert norm.prox_pullback(v, 1.0, w)["a"] == pytest.approx(-0.6)
    assert GroupNorm(1.0).value(v) / size == pytest.approx(5)
    assert GroupBall(6 * size).value(v) == 0
    assert GroupBall(4 * size).value(v) == np.inf


@pytest.mark.parametrize(
    ("function", "v", "prox", "slope"),
    [
        (GroupBall(5.0), [3, 4], [3, 4], 1),
        (GroupNorm(5.0), [3, 4], [0, 0], 0),
        (GroupNorm(0.0), [0, 0], [0, 0], 1),
        (GroupBall(0.0), [0, 0], [0, 0], 0),
        (Box(3, 4), [3, 4], [3, 4], 1),
        (Box(3, 3), [3, 3], [3, 3], 0),
        (L1(), [-1, 1], [0, 0], 0),
        (Poisson(0.0), [1, 1], [0, 0], 0),
        (SmoothAbsConjugate(), [-1, 1], [-1, 1], 1),
        (SmoothAbsConjugate(0.5), [-1.5, 1.5], [-1, 1], 0),
    ],
)
def test_the_rule_at_kinks(function, v, prox, slope):
    d = np.array([1.0, -2.0])
    assert function.prox(v, 1.0).tolist() == prox
    assert function.prox_jacobian(v, 1.0, d).tolist() == (slope * d).tolist()


def test_poisson_with_count_0_is_a_shifted_clip():
    v = np.array([-1e200, -2, 0, 0.25, 0.75, 3, 1e200])
    np.testing.assert_array_equal(Poisson(0.0).prox(v, 0.5), np.maximum(v - 0.5, 0))
    np.testing.assert_array_equal(Poisson(0.0).prox_jacobian(v, 0.5, np.ones(7)), v > 0.5)


def test_poisson_stays_positive_far_to_the_left():
    v = np.array([-1e9, -1e200])
    np.testing.assert_allclose(Poisson(2.0).prox(v, 1.0), 2 / (1 - v), rtol=1e-14)


NAMED = [
    Quadratic(CENTER, 0.7).named(center="c", weight="w"),
    Quadratic(0.0, 0.7).named(center="c"),
    Quadratic(CENTER.reshape(6, 10)).named(center="c"),
    Box(CENTER - 1, CENTER + 0.5, CENTER, 0.3).named(lower="l", upper="u", linear="c"),
    Box(-0.5, 0.5).named(lower="l", upper="u", linear="c"),
    L1(CENTER).named(center="c"),
    GroupNorm(0.8, 3, 0.2).named(weight="w"),
    GroupBall(0.8, 2, 0.2).named(radius="r"),
    Conjugate(GroupNorm(0.8, 2, 0.2).named(weight="w")),
    Separable([GroupNorm(0.8).named(weight="w"), GroupBall(0.8).named(radius="w")], [20, 40]),
]


@pytest.mark.parametrize("function", NAMED, ids=lambda each: type(each).__name__)
def test_pullbacks_match_differences(function, rng):
    v, w = rng.normal(size=(2, SIZE))
    pulled = function.prox_pullback(v, 0.7, w)
    assert pulled.keys() == function.parameters.keys()
    for name, value in function.parameters.items():
        move = 1e-6 * rng.normal(size=value.shape)
        ahead, behind = (function.with_parameters({name: value + m}) for m in (move, -move))
        change = w @ (ahead.prox(v, 0.7) - behind.prox(v, 0.7)) / 2
        assert pulled[name].shape == value.shape
        assert np.sum(pulled[name] * move) == pytest.approx(change, rel=1e-6)


def test_naming_twice_keeps_both_names():
    assert set(Quadratic().named(center="c").named(weight="w").parameters) == {"c", "w"}


def test_separable_takes_a_step_for_each_block():
    function = Separable([L1(), Separable([Quadratic(), L1()], [1, 1])], [1, 2])
    assert function.prox(np.full(3, 4.0), [1.0, 3.0, 2.0]).tolist() == [3, 1, 2]


def test_a_users_function_cannot_change_its_input():
    class InPlace:
        def prox(self, v, step):
            v /= 1 + step
            return v

        def prox_jacobian(self, v, step, direction):
            return self.prox(direction, step)

    v, function = np.ones(3), Separable([InPlace()], [3])
    assert function.prox(v, 1.0).tolist() == function.prox_jacobian(v, 1.0, v).tolist() == [0.5] * 3
    assert v.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Quadratic(np.nan), "center"),
        (lambda: Quadratic(weight=-1), "weight"),
        (lambda: Box(1, 0), "lower and upper"),
        (lambda: Box(np.nan, 0), "lower and upper"),
        (lambda: Poisson(-1), "counts"),
        (lambda: GroupNorm(components=0), "components"),
        (lambda: GroupNorm().named(components="d"), "parameter"),
        (lambda: GroupNorm().prox(np.ones(3), 1.0), "3 entries"),
        (lambda: L1(CENTER).prox(np.ones(3), 1.0), "center"),
        (lambda: L1().prox(np.ones(3), 0.0), "step"),
        (lambda: L1().prox_jacobian(np.ones(3), 1.0, np.ones(2)), "direction"),
        (lambda: Conjugate(L1()).prox(np.ones(3), 0.0), "step"),
        (lambda: Separable([L1()], [1, 2]), "sizes"),
        (lambda: Separable([L1()], [2]).prox(np.ones(3), 1.0), "entries"),
        (lambda: Separable([L1()], [2]).value(np.ones(3)), "entries"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


INTERPRETED = """
import inspect, numpy as np, test_functions, test_operators
from refpiggy.functions import kernels

assert inspect.isfunction(kernels.groups)
rng = np.random.default_rng(0)
with np.errstate(all="ignore"):  # kernels compute both sides of each branch
    for twin in test_functions.TWINS.values():
        test_functions.test_kernels_match_their_twins_and_leave_inputs_alone(twin, 1.0, rng)
    test_functions.test_poisson_with_count_0_is_a_shifted_clip()
for count in (1, 4):
    test_operators.test_every_vector_length_and_number_of_outputs(count, rng)
"""


def test_kernels_mean_the_same_when_interpreted():
    """Without Numba, a read or write past the end of an array is an error."""
    settings = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", INTERPRETED]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
