import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refpiggy import testing
from refpiggy.models import filters
from refpiggy.operators.builders import GRADIENT_COMPONENTS, HESSIAN_COMPONENTS, checked_filters
from refpiggy.testing.strategies import generators

COMPONENTS = {1: GRADIENT_COMPONENTS, 2: HESSIAN_COMPONENTS}
ORDERS, RADII = st.sampled_from([1, 2]), st.integers(1, 2)


def inner(first, second):
    return sum(np.sum(first[name] * second[name]) for name in first)


@given(ORDERS, RADII, st.sampled_from([None, *filters.SYMMETRIES]), st.data())
def test_consistent_is_the_orthogonal_projection(order, radius, symmetry, data):
    member = data.draw(testing.filters(order, radius=radius, symmetry=symmetry))
    rng = data.draw(generators())
    given = {name: rng.normal(size=taps.shape) for name, taps in member.items()}
    nearest = filters.consistent(given, symmetry)
    for name, taps in filters.symmetrized(nearest, symmetry).items():
        np.testing.assert_allclose(taps, nearest[name], atol=1e-14)
        np.testing.assert_allclose(taps.sum(axis=(1, 2)), 1)
    normal, along = ({n: each[n] - nearest[n] for n in nearest} for each in (given, member))
    assert inner(normal, along) == pytest.approx(0, abs=1e-12)


@given(ORDERS, RADII, st.integers(1, 5), generators())
def test_random_and_grown_filters_are_consistent(order, radius, count, rng):
    names, components = "abc"[: order + 1], COMPONENTS[order]
    first = filters.random_filters(names, components, count, radius, rng)
    grown = checked_filters(filters.grown(first, components, 2, rng), components)
    for name in names:
        np.testing.assert_array_equal(grown[name][:count], first[name])
        np.testing.assert_allclose(grown[name].sum(axis=(1, 2)), np.ones(count + 2))


def test_condats_filters_meet_the_transpose_constraint():
    for name, taps in filters.consistent(filters.CONDAT, "transpose").items():
        np.testing.assert_array_equal(taps, filters.CONDAT[name])


@pytest.mark.parametrize(
    ("xi", "eta", "message"),
    [
        (np.ones((1, 3, 2)), np.ones((1, 2, 3)), "xi must be"),
        (np.ones((2, 2, 3)), np.ones((1, 3, 2)), "eta must be"),
        (np.ones((0, 2, 3)), np.ones((0, 3, 2)), "xi must be"),
        (np.ones((1, 2, 3)), np.zeros((1, 3, 2)), "eta has no tap"),
        (np.ones((2, 3)), np.ones((3, 2)), "3 dimensions"),
    ],
)
def test_bad_filters_are_named(xi, eta, message):
    with pytest.raises(ValueError, match=message):
        checked_filters({"xi": xi, "eta": eta}, GRADIENT_COMPONENTS)


def test_quarter_turns_need_whole_orbits():
    with pytest.raises(ValueError, match="multiple of 4"):
        filters.symmetrized(filters.CONDAT, "quarter-turn")
