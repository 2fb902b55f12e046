import numpy as np
import pytest
from broken_laws import broken_laws

from refpiggy import testing
from refpiggy.functions import L1, Conjugate


def shrink(v, step):
    return np.sign(v) * np.maximum(np.abs(v) - step, 0)


def shrink_jacobian(v, step, d):
    return d * (np.abs(v) > step)


def clip(v, step):
    return np.clip(v, -1, 1)


def one_norm(x):
    return np.abs(x).sum()


ABSOLUTE = {"value": one_norm, "jacobian": shrink_jacobian, "conjugate": clip}


@pytest.mark.parametrize("like", [np.zeros(3), np.zeros((6, 7), np.float32)])
def test_a_right_prox_passes_every_law(like):
    assert len(testing.check_prox(shrink, like=like, examples=10, **ABSOLUTE)) == 8


def test_tol_admits_a_prox_that_stops_early():
    def rough(v, step):
        return shrink(v, step).round(8)

    assert broken_laws(testing.check_prox, rough, size=3, conjugate=clip, only="Moreau's identity")
    testing.check_prox(rough, size=3, tol=1e-7, examples=10, **ABSOLUTE)


def test_close_kinks_raise_no_false_alarm_in_float32():
    testing.check_prox(
        lambda v, step: shrink(v, 1e-3 * step),
        jacobian=lambda v, step, d: shrink_jacobian(v, 1e-3 * step, d),
        like=np.zeros(500, np.float32),
        only="Jacobian differences",
    )


def test_a_projection_may_round_to_just_outside_its_set():
    testing.check_prox(
        lambda v, step: v / max(np.linalg.norm(v), 1),
        value=lambda x: 0 if np.linalg.norm(x) <= 1 else np.inf,
        size=5,
        only="optimality",
    )


@pytest.mark.parametrize(
    ("law", "changes"),
    [
        ("finiteness", {"function": lambda v, step: v / abs(v) * abs(shrink(v, step))}),
        ("firm non-expansiveness", {"function": lambda v, step: v * (abs(v) > step)}),
        ("firm non-expansiveness", {"function": lambda v, step: np.roll(v, 1)}),
        ("optimality", {"function": lambda v, step: shrink(v, 1.001 * step)}),
        ("optimality", {"function": lambda v, step: shrink(v, 1)}),
        ("optimality", {"function": clip, "value": lambda x: 0 if max(abs(x)) <= 2 else np.inf}),
        ("optimality", {"function": clip, "value": lambda x: 0 if max(abs(x)) <= 0.5 else np.inf}),
        ("Moreau's identity", {"conjugate": lambda v, step: np.clip(v, -step, step)}),
        ("Jacobian finiteness", {"jacobian": lambda v, step, d: d * shrink(v, step) / v}),
        ("Jacobian differences", {"jacobian": lambda v, step, d: d * (v > step)}),
        ("Jacobian differences", {"jacobian": lambda v, t, d: 0.9999 * shrink_jacobian(v, t, d)}),
        ("Jacobian symmetry", {"jacobian": lambda v, step, d: np.cumsum(d) / 9}),
        ("Jacobian symmetry", {"jacobian": lambda v, step, d: np.cumsum(d) / 99, "size": 40}),
        ("Jacobian eigenvalues", {"jacobian": lambda v, step, d: -0.01 * d}),
        (
            "Jacobian eigenvalues",
            {"jacobian": lambda v, t, d: d * np.r_[1.1, [1] * 39], "size": 40},
        ),
    ],
)
def test_each_law_finds_its_planted_fault(law, changes):
    arguments = {"function": shrink, "size": 3, **ABSOLUTE, **changes}
    assert list(broken_laws(testing.check_prox, **arguments, only=law)) == [law]


@pytest.mark.parametrize("counted", [(1, 1, 1), (1, 1, 2)])
def test_tensor_shrinkage_that_weights_the_off_diagonal_twice_is_no_prox(counted):
    def norm(v, weights=(1, 1, 2)):
        return np.sqrt(np.dot(weights, v**2))

    def prox(v, step):
        return v * (1 - step / max(norm(v), step))

    def jacobian(v, step, d):
        if norm(v) <= step:
            return 0 * d
        return d * (1 - step / norm(v)) + step * v * np.dot((1, 1, 2), v * d) / norm(v) ** 3

    found = broken_laws(
        testing.check_prox,
        prox,
        size=3,
        value=lambda x: norm(x, counted),
        jacobian=jacobian,
        only=["optimality", "Jacobian symmetry", "Jacobian differences"],
    )
    assert list(found) == ["optimality", "Jacobian symmetry"]


def test_counter_examples_are_short():
    with pytest.raises(testing.BrokenLaws) as caught:
        testing.check_prox(
            shrink, size=20, conjugate=lambda v, step: np.maximum(v, -1), only="Moreau's identity"
        )
    example = caught.value.counter_examples["Moreau's identity"]
    assert np.count_nonzero(example.inputs["v"]) == 1
    assert "\n    step = 1.0\n    v = zeros((20,)); v[" in str(caught.value)


def test_pytorch_supplies_the_jacobian():
    torch = pytest.importorskip("torch")
    options = {"like": torch.zeros(2, 2), "examples": 5}
    assert len(testing.check_prox(torch.nn.functional.softshrink, **options)) == 6

    def naive(v, step):
        return v / (v**2).sum(0).sqrt().clamp(min=1)

    assert "Jacobian finiteness" in broken_laws(testing.check_prox, naive, **options)


def test_jax_supplies_the_jacobian():
    jnp = pytest.importorskip("jax.numpy")
    options = {"like": jnp.zeros(2), "examples": 3}
    assert len(testing.check_prox(lambda v, step: v / (1 + step), **options)) == 6


def test_a_conjugate_from_moreaus_identity_is_refused():
    function = L1()
    with pytest.raises(ValueError, match="cannot test"):
        testing.check_prox(function, size=2, conjugate=Conjugate(function))


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="size"):
        testing.check_prox(shrink)
    with pytest.raises(TypeError, match="function must be prox"):
        testing.check_prox(3, size=2)
    with pytest.raises(ValueError, match="result of prox has 1 entries"):
        testing.check_prox(lambda v, step: v[1:], size=2)
