import numpy as np
import pytest
import scipy.sparse as sparse
from broken_laws import broken_laws
from scipy import ndimage
from scipy.sparse.linalg import aslinearoperator

from refpiggy import testing
from refpiggy.operators import differences

KERNEL = np.float32([[0.1, 0.7, -0.3], [0.2, 0.9, 0.05], [-0.6, 0.3, 0.4]])


def blur(u):
    return ndimage.correlate(u, KERNEL, mode="constant")


def blur_adjoint(v):
    return ndimage.convolve(v, KERNEL, mode="constant")


def gradient(u):
    return np.diff(u, axis=0), np.diff(u, axis=1)


def minus_divergence(p):
    return -sum(np.diff(p[axis], axis=axis, prepend=0, append=0) for axis in (0, 1))


@pytest.mark.parametrize(
    "kind", [np.array, np.float32, np.ndarray.tolist, sparse.coo_matrix, aslinearoperator]
)
def test_matrices_of_any_kind_pass(kind):
    matrix = kind(np.array([[1.0, -1, 0], [0, 1, -1]]))
    applied = testing.check_operator(matrix, norm_bound=3**0.5, annihilates="constants", examples=3)
    assert applied == ("linearity", "adjointness", "norm bound", "constants")


def test_functions_may_return_tuples_and_run_on_many_grids():
    options = {"like": np.zeros((2, 2)), "grids": testing.grids(), "annihilates": "constants"}
    applied = testing.check_operator(gradient, minus_divergence, norm_bound=8**0.5, **options)
    assert len(applied) == 4


def test_a_right_float32_operator_is_accepted_on_1000_seeds():
    like = np.zeros((5, 7), np.float32)  # each example has a seed of its own
    testing.check_operator(blur, blur_adjoint, like=like, only="adjointness", examples=1000)


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [((5, 7), np.float32, 1e-3), ((128, 128), np.float32, 1e-2), ((5, 7), np.float64, 1e-11)],
)
def test_one_bad_border_entry_is_rejected_and_named(shape, dtype, error):
    def faulty(v):
        u = blur_adjoint(v)
        u[-1, 2] += error * v[-1, 3]
        return u

    like = np.zeros(shape, dtype)
    testing.check_operator(blur, blur_adjoint, like=like, examples=2)
    found = broken_laws(testing.check_operator, blur, faulty, like=like, examples=1)
    assert list(found) == ["adjointness"]
    last = shape[0] - 1
    assert f"x = zeros({shape}); x[{last}, 2] = 1\n" in str(found["adjointness"])
    assert str(found["adjointness"]).endswith(f"y = zeros({shape}); y[{last}, 3] = 1")


def test_tol_admits_an_operator_that_cancels_digits():
    def leak(u):
        return u - np.float32(0.999) * u

    like = np.zeros(20, np.float32)
    assert broken_laws(testing.check_operator, leak, like=like)
    testing.check_operator(leak, leak, like=like, tol=1e-3)


def test_a_wrong_border_rule_shrinks_to_a_tiny_grid():
    found = broken_laws(
        testing.check_operator,
        lambda u: ndimage.correlate(u, KERNEL, mode="nearest"),
        lambda v: ndimage.convolve(v, KERNEL, mode="nearest"),
        like=np.zeros((8, 8)),
        grids=testing.grids(),
        only="adjointness",
    )
    assert found["adjointness"].inputs["grid"] == (1, 2)


@pytest.mark.parametrize(
    "fault", [np.abs, lambda x: x + 1e-9, lambda x: np.clip(x, -50, 50), lambda x: x * np.nan]
)
def test_maps_that_are_not_linear_are_rejected(fault):
    assert list(broken_laws(testing.check_operator, fault, like=np.zeros(3))) == ["linearity"]


@pytest.mark.parametrize("scale", [1, 1e-8])
def test_the_spectral_radius_is_no_norm_bound(scale):
    nilpotent = scale * np.array([[0, 1], [0, 0]])
    testing.check_operator(nilpotent, norm_bound=scale, only="norm bound")
    found = broken_laws(testing.check_operator, nilpotent, norm_bound=0.999 * scale, examples=1)
    assert found["norm bound"].inputs["x"].tolist() == [0, 1]


def test_a_loosely_stopped_power_method_is_no_norm_bound():
    matrix = differences((64, 64)).tocsr()
    testing.check_operator(matrix, norm_bound=7.99519**0.5, only="norm bound")
    assert broken_laws(testing.check_operator, matrix, norm_bound=7.994**0.5, only="norm bound")


def test_zero_padding_does_not_annihilate_constants():
    found = broken_laws(
        testing.check_operator,
        lambda u: np.diff(u, append=0),
        like=np.zeros((3, 4)),
        annihilates="constants",
        examples=2,
    )
    assert "A(offset) is -1 at [0, 3]" in found["constants"].finding


def test_second_differences_that_penalise_ramps_at_the_border_are_rejected():
    def padded(u):
        first = np.diff(u, axis=0, append=u[-1:])
        return np.diff(first, axis=0, prepend=0)

    options = {"like": np.zeros((6, 9)), "annihilates": "affine images", "examples": 3}
    testing.check_operator(lambda u: np.diff(u, 2, axis=0), **options)
    assert list(broken_laws(testing.check_operator, padded, **options)) == ["affine images"]


def test_pytorch_functions():
    torch = pytest.importorskip("torch")
    weight, like = torch.tensor(KERNEL)[None, None], torch.zeros(1, 1, 5, 7)

    def forward(u):
        return torch.conv2d(u, weight, padding=1)

    def adjoint(v):
        return torch.conv_transpose2d(v, weight, padding=1)

    testing.check_operator(forward, adjoint, like=like, norm_bound=3.55, examples=5)
    testing.check_operator(torch.tensor(KERNEL).to_sparse(), examples=2)
    found = broken_laws(testing.check_operator, forward, forward, like=like, examples=2)
    assert list(found) == ["adjointness"]


def test_jax_functions():
    jnp = pytest.importorskip("jax.numpy")
    matrix, like = jnp.asarray(KERNEL), jnp.zeros(3)
    testing.check_operator(matrix.dot, matrix.T.dot, like=like, examples=5)
    testing.check_operator(matrix.dot, matrix.T, like=np.zeros(3), examples=5)
    assert broken_laws(testing.check_operator, matrix.dot, matrix.dot, like=like, examples=2)


@pytest.mark.parametrize(
    ("operator", "options", "error", "message"),
    [
        (blur, {}, TypeError, "like="),
        (blur, {"like": (5, 7)}, TypeError, "example input of floats"),
        (np.negative, {"like": np.zeros(3, np.float16)}, TypeError, "float16"),
        (blur, {"like": np.zeros((3, 3)), "only": "adjointness"}, ValueError, "only"),
        (blur, {"like": np.zeros((3, 3)), "skip": "linearity"}, ValueError, "no law"),
        (np.eye(2), {"adjoint": np.eye(3)}, ValueError, "adjoint has shape"),
        (np.eye(2), {"adjoint": np.diff}, ValueError, "adjoint has 1 entries"),
        (np.eye(2), {"like": np.zeros(3)}, ValueError, "like has 3"),
        (np.eye(2), {"grids": testing.grids()}, TypeError, "one size"),
        (np.eye(2), {"annihilates": "ramps"}, ValueError, "annihilates"),
        (np.eye(2), {"example": 3}, TypeError, "example"),
        (1j * np.eye(2), {}, TypeError, "real numbers"),
    ],
)
def test_bad_arguments_are_named(operator, options, error, message):
    with pytest.raises(error, match=message):
        testing.check_operator(operator, **options)
