"""The contract of operators: explicit matrices match their formulas, and fast products them."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse as sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from refpiggy import testing
from refpiggy.layout import Field, Layout
from refpiggy.operators import (
    Block,
    Matrix,
    correlation,
    differences,
    embed,
    interpolation,
    padding,
    symmetrized_differences,
)
from refpiggy.operators.builders import BORDERS, GRADIENT_COMPONENTS, HESSIAN_COMPONENTS
from refpiggy.operators.runs import matrix_runs
from refpiggy.testing.strategies import generators

# Widths on both sides of each vector length that the product uses.
WIDTHS = (1, 2, 7, 8, 9, 16, 17, 31, 33, 56, 57, 64, 65, 73, 130)
SHAPES = testing.grids() | st.tuples(st.integers(1, 4), st.sampled_from(WIDTHS))
POSITIONS = {"xi": (0.5, 0), "eta": (0, 0.5), "k11": (1, 0), "k22": (0, 1), "k12": (0.5, 0.5)}
COMPONENTS = {1: GRADIENT_COMPONENTS, 2: HESSIAN_COMPONENTS}


def flat(*arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


def assert_acts_as(operator, matrix, rng):
    """Both backends, both directions, the norm bound and the pullback, against one matrix."""
    matrix = sparse.csr_array(matrix)
    for side, (each, expected) in enumerate([(operator, matrix), (operator.T, matrix.T)]):
        assert each.shape == expected.shape
        assert_close((each.tocsr() - expected).data, 0)
        x = rng.normal(size=(2, each.shape[1]))  # the second finds the buffers used
        assert_close(each @ x.T, expected @ x.T)
        for backend in ("numba", "scipy"):
            assert_close(operator.programs(backend)[side].apply(x), x @ expected.T)
        assert_pullback_matches_differences(each, rng)
    if 0 < min(matrix.shape) <= 150:
        gram = matrix.T @ matrix if matrix.shape[0] > matrix.shape[1] else matrix @ matrix.T
        assert operator.norm_bound() ** 2 >= np.linalg.eigvalsh(gram.toarray())[-1] * (1 - 1e-13)


def assert_pullback_matches_differences(operator, rng):
    left, right = (rng.normal(size=(2, size)) for size in operator.shape)
    pulled = operator.pullback(left, right)
    assert pulled.keys() == operator.parameters.keys()
    for name, value in operator.parameters.items():
        move = rng.normal(size=value.shape)  # exact, as no name enters more than twice
        ahead, behind = (operator.with_parameters({name: value + m}) for m in (move, -move))
        change = np.sum(left.T * (ahead @ right.T - behind @ right.T)) / 2
        assert pulled[name].shape == value.shape
        assert np.sum(pulled[name] * move) == pytest.approx(change, rel=1e-9, abs=1e-9)


@given(SHAPES, generators())
def test_differences_follow_their_formulas(shape, rng):
    u = rng.normal(size=shape)
    w1, w2 = (rng.normal(size=np.diff(u, axis=axis).shape) for axis in (0, 1))
    D, E = differences(shape), symmetrized_differences(shape)
    assert_close(D @ u.ravel(), flat(np.diff(u, axis=0), np.diff(u, axis=1)))
    mixed = (np.diff(w1, axis=1) + np.diff(w2, axis=0)) / np.sqrt(2)
    assert_close(E @ flat(w1, w2), flat(np.diff(w1, axis=0), np.diff(w2, axis=1), mixed))
    assert_acts_as(E @ D, E.tocsr() @ D.tocsr(), rng)


def test_differences_obey_the_operator_laws():
    def hessian(shape):
        return symmetrized_differences(shape) @ differences(shape)

    options = {"grids": testing.grids(max_side=6), "examples": 12}
    assert len(testing.check_operator(differences, annihilates="constants", **options)) == 4
    assert len(testing.check_operator(hessian, annihilates="affine images", **options)) == 5


def naive_interpolation(filters, shape):
    """out(i, j) = Σ h[a, b] · p(i + a − (R−1)/2, j + b − (C−1)/2), with p read by position."""
    blocks = []
    for name, bank in filters.items():
        (down, across), (_, R, C) = POSITIONS[name], bank.shape
        places = itertools.product(
            np.arange(down, shape[0] - down - 0.25), np.arange(across, shape[1] - across - 0.25)
        )
        column_at, nu = {place: k for k, place in enumerate(places)}, R // 2
        pixels = list(itertools.product(range(-nu, shape[0] + nu), range(-nu, shape[1] + nu)))
        block = np.zeros((len(bank), len(pixels), len(column_at)))
        for (row, (i, j)), (a, b) in itertools.product(enumerate(pixels), np.ndindex(R, C)):
            if (place := (i + a - (R - 1) / 2, j + b - (C - 1) / 2)) in column_at:
                block[:, row, column_at[place]] = bank[:, a, b]
        blocks.append(sparse.csr_array(np.concatenate(block)))
    return sparse.block_diag(blocks)


@given(SHAPES, st.sampled_from([1, 2]), st.integers(1, 6), st.integers(1, 2), st.data())
def test_interpolation_follows_the_one_rule(shape, order, count, radius, data):
    filters, rng = (
        data.draw(testing.filters(order, count=count, radius=radius)),
        data.draw(generators()),
    )
    if data.draw(st.booleans()):
        filters = {name: rng.normal(size=taps.shape) for name, taps in filters.items()}
    operator = interpolation(filters, COMPONENTS[order], shape)
    assert_acts_as(operator, naive_interpolation(filters, shape), rng)


def reference_correlation(u, kernel, border, anchor=None):
    if border == "valid":
        return np.tensordot(np.lib.stride_tricks.sliding_window_view(u, kernel.shape), kernel)
    origin = 0 if anchor is None else np.subtract(anchor, np.array(kernel.shape) // 2)
    mode = "constant" if border == "zero" else border
    return ndimage.correlate(u, kernel, mode=mode, origin=origin)


@pytest.mark.parametrize("border", BORDERS)
def test_correlation_and_its_adjoint_for_even_and_asymmetric_kernels(border, rng):
    for box, shape in itertools.product([(2, 2), (2, 3), (3, 3)], [(5, 7), (2, 2), (1, 6)]):
        kernel = rng.normal(size=box)
        if border == "valid" and (box[0] > shape[0] or box[1] > shape[1]):
            with pytest.raises(ValueError, match="no valid output"):
                correlation(kernel, shape, border=border)
            continue
        units = np.eye(shape[0] * shape[1]).reshape(-1, *shape)
        dense = np.transpose([reference_correlation(u, kernel, border).ravel() for u in units])
        operator = correlation(kernel, shape, border=border)
        assert_close(operator @ np.eye(len(units)), dense)
        assert_close(operator.T @ np.eye(len(dense)), dense.T)


@given(SHAPES, testing.grids(max_side=5), st.integers(1, 5), st.sampled_from(BORDERS), generators())
def test_banks_of_correlations_with_any_anchor(shape, box, count, border, rng):
    box = np.minimum(box, shape) if border == "valid" else box
    bank = rng.normal(size=(count, *box)) * (rng.random((count, *box)) < 0.8)
    anchor, u = tuple(rng.integers(box)), rng.normal(size=shape)
    operator = correlation(bank, shape, border=border, anchor=anchor, name="h")
    expected = [reference_correlation(u, kernel, border, anchor) for kernel in bank]
    assert_close(operator @ u.ravel(), flat(*expected))
    assert_acts_as(operator, operator.tocsr(), rng)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_every_vector_length_and_number_of_outputs(count, rng):
    for width in WIDTHS:
        operator = correlation(rng.normal(size=(count, 2, 3)), (2, width))
        x, y = (rng.normal(size=size) for size in operator.shape[::-1])
        matrix = operator.tocsr()
        assert_close(operator @ x, matrix @ x)
        assert_close(operator.T @ y, matrix.T @ y)
        assert_close(Matrix(matrix).programs()[0].apply(x[None])[0], matrix @ x)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_interpolation_takes_filters_of_any_type(dtype, rng):
    filters = {"xi": np.arange(6).reshape(1, 2, 3), "eta": np.ones((1, 3, 2))}
    typed = {name: taps.astype(dtype) for name, taps in filters.items()}
    operator = interpolation(typed, GRADIENT_COMPONENTS, (4, 5))
    assert_acts_as(operator, naive_interpolation(filters, (4, 5)), rng)


def random_matrix(rows, columns, kind, rng):
    if kind == "scattered":
        return sparse.random_array((rows, columns), density=min(0.4, 4 / columns), rng=rng)
    offsets = np.unique(rng.integers(1 - rows, columns, 3))
    banded = sparse.diags_array(
        rng.normal(size=len(offsets)), offsets=offsets, shape=(rows, columns)
    )
    if kind == "banded":
        return banded
    return sparse.diags_array(rng.choice([1.0, 0.0, 2.0], rows, p=[0.9, 0.05, 0.05])) @ banded


KINDS = st.sampled_from(["scattered", "banded", "broken bands"])
SIZES = st.sampled_from((*WIDTHS, 300, 4500, 7001))


@given(SIZES, SIZES, KINDS, generators())
def test_any_sparse_matrix_with_or_without_runs(rows, columns, kind, rng):
    matrix = random_matrix(rows, columns, kind, rng)
    assert_acts_as(Matrix(matrix, "A"), matrix, rng)


def test_runs_are_found_from_the_arrays_alone():
    matrix = sparse.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(500, 500), format="csr")
    layout = Layout((Field.flat(500),), 1, 0, 0)
    assert len(matrix_runs(matrix, layout, 0, layout, 0).runs) == 3


def random_square(shape, depth, rng, names):
    """An expression from images to images, and the same expression in SciPy matrices."""
    size, choice = shape[0] * shape[1], rng.integers(9 if depth else 3)
    if choice == 0:
        border = rng.choice(["zero", "wrap"])
        taps = rng.normal(size=rng.integers(1, 4, 2)) / 2
        leaf = correlation(taps, shape, border=border, name=next(names))
    elif choice == 1:
        leaf = Matrix(
            random_matrix(size, size, rng.choice(["scattered", "banded"]), rng) / 2, next(names)
        )
    elif choice == 2:
        leaf = differences(shape).T @ differences(shape) * 0.25
    if choice < 3:
        return leaf, leaf.tocsr()
    (A, a), (B, b) = (random_square(shape, depth - 1, rng, names) for _ in range(2))
    if choice == 3:
        return A - 0.5 * B, a - 0.5 * b
    if choice == 4:
        return A @ B.T, a @ b.T
    if choice == 5:
        return -A + b, b - a
    if choice == 6:
        return Block([[A, b]]) @ Block([[a], [B]]), a @ a + b @ b
    if choice == 7:
        domain = A.domain + B.domain
        return embed(A, domain, [0]) @ (
            embed(B, domain, [1]) + embed(Matrix(b), domain, [0])
        ).T, a @ b.T
    return b @ A, b @ a


@settings(max_examples=40)
@given(testing.grids(max_side=10), generators())
def test_sums_products_blocks_and_embeddings(shape, rng):
    names = (f"p{k}" for k in itertools.count())
    (A, a), (B, b) = (random_square(shape, depth, rng, names) for depth in (2, 1))
    D = differences(shape)
    expected = sparse.block_array([[a, b], [None, D.tocsr()]])
    assert_acts_as(Block([[A, B], [None, D]]), expected, rng)


def test_parts_whose_fields_do_not_line_up_still_combine(rng):
    A = correlation(rng.normal(size=(2, 3)), (4, 6), name="a")
    B = correlation(rng.normal(size=(3, 2)), (6, 4), name="b")
    halves = Block([[sparse.eye_array(24, 10), sparse.eye_array(24, 14, k=-3)]])
    a, b, h = A.tocsr(), B.tocsr(), halves.tocsr()
    assert_acts_as(A + B, a + b, rng)
    assert_acts_as(halves @ A @ B, h @ a @ b, rng)
    assert_acts_as(Block([[A, B], [halves, None]]), sparse.block_array([[a, b], [h, None]]), rng)


def test_a_name_used_twice_gets_both_gradients(rng):
    A = correlation(rng.normal(size=(2, 3)), (4, 5), name="h")
    assert_acts_as(A.T @ A + A, A.tocsr().T @ A.tocsr() + A.tocsr(), rng)


def test_embeddings_may_reorder_blocks(rng):
    D, A = differences((3, 4)), Matrix(rng.normal(size=(17, 5)), "A")
    operator = embed(Block([[D, A]]), (*A.domain, Field.flat(2), *D.domain), [2, 0])
    assert_acts_as(operator, np.hstack([A.toarray(), np.zeros((17, 2)), D.toarray()]), rng)


@pytest.mark.parametrize("scale", [1, 1e-8, 1e-200, 1e200])
def test_the_norm_of_a_nilpotent_matrix(scale):
    assert 1 <= Matrix([[0, scale], [0, 0]]).norm_bound() / scale < 1 + 1e-12


def test_norm_bounds_of_differences_are_true_and_tight():
    D = differences((64, 64))
    exact = 8 * np.sin(np.pi * 63 / 128) ** 2
    assert exact == pytest.approx(7.99518, abs=1e-5)
    for operator in (D, D.T, Matrix(D.tocsr())):
        assert exact <= operator.norm_bound() ** 2 <= 8 + 1e-12


@pytest.mark.parametrize("kind", ["scattered", "banded", "broken bands"])
def test_norm_bounds_of_large_matrices(kind, rng):
    testing.check_operator(Matrix(random_matrix(300, 260, kind, rng)), only="norm bound")


def test_column_indices_past_2_to_the_31():
    far = 2**31 + 5
    wide = sparse.csr_array(([3.0, 4.0], [1, far], [0, 1, 2]), shape=(2, far + 1))
    operator = Matrix(wide, "A").with_parameters({"A": np.array([5.0, 6.0])})
    assert operator.tocsr().indices.tolist() == [1, far]
    assert Block([[operator, operator]]).tocsr().indices.max() == 2 * far + 1
    right = np.broadcast_to(2.0, (1, far + 1))
    assert operator.pullback(np.array([[1.0, 10.0]]), right)["A"].tolist() == [2, 20]


def test_a_stencil_past_2_to_the_31_has_right_indices_and_refuses_its_matrix():
    side = 70_000
    D = differences((side, side))
    assert D.shape == (2 * side * (side - 1), side**2)
    assert D.pattern.windows[-1].tolist() == [side * (side - 1), 1, side - 1, side, side, side - 1]
    with pytest.raises(ValueError, match="GB"):
        D.tocsr()


def test_duplicate_unsorted_and_integer_entries():
    messy = sparse.csr_array((np.int8([100, 2, 100]), [1, 0, 1], [0, 3]), shape=(1, 2))
    assert Matrix(messy).toarray().tolist() == [[2, 200]]
    assert messy.data.tolist() == [100, 2, 100]


def test_operators_keep_their_own_copy_of_the_taps():
    taps, matrix = np.ones((1, 2, 2)), sparse.eye_array(9, format="csr")
    operator = correlation(taps, (3, 3)) + matrix
    expected = operator.toarray()
    taps[:], matrix.data[:] = 7, 7
    assert_close(operator @ np.eye(9), expected)


def test_any_array_may_be_multiplied_and_stays_unchanged():
    D, x = differences((3, 4)), np.arange(24)[::2]
    x.flags.writeable = False
    for vector in (x, x.tolist(), x.astype(np.float32), x.astype(np.uint8), x.astype(">f8")):
        assert_close(D @ vector, D.tocsr() @ x)
        assert_close(vector @ D.T, D.tocsr() @ x)
    for operator in (D, Matrix(D.tocsr())):
        assert (operator @ np.zeros((12, 0))).shape == (17, 0)


def test_used_operators_survive_pickling(rng):
    operator = differences((3, 4)) @ correlation(rng.normal(size=(2, 2)), (3, 4), border="wrap")
    x = rng.normal(size=17)
    expected = operator.T @ x
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(operator)).T @ x, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: differences((0, 3)), "shape"),
        (lambda: differences((2, 2)) @ np.ones(3), "shapes"),
        (lambda: differences((2, 2)) + differences((2, 3)), "agree in size"),
        (lambda: differences((2, 3)) @ differences((2, 3)), "agree in size"),
        (lambda: Block([[np.eye(2), None]]), "not None"),
        (lambda: Block([[np.eye(2)], [np.eye(3)]]), "agree in size"),
        (lambda: Matrix([[1, np.nan]]), r"\(0, 1\)"),
        (lambda: correlation([1, 2], (3, 3)), "filters"),
        (lambda: correlation([[1, 2]], (3, 3), anchor=(0, 2)), "anchor"),
        (lambda: correlation([[1, 2]], (3, 3), border="edge"), "border"),
        (
            lambda: interpolation(
                {"eta": np.ones((1, 3, 2)), "xi": np.ones((1, 2, 3))}, GRADIENT_COMPONENTS, (3, 3)
            ),
            "eta",
        ),
        (lambda: padding((3, 3), ((1, 1), (1, 1)), "zero"), "border"),
        (lambda: embed(differences((3, 3)), (Field.flat(4), Field.flat(9)), [0]), "blocks"),
        (lambda: correlation([[1, 2]], (3, 3), name="h").with_parameters({"h": np.ones(1)}), "h "),
        (lambda: differences((3, 3)).apply(np.ones((1, 500))), "500"),
        (
            lambda: correlation([[1, 2]], (3, 3), name="h").pullback(*np.ones((2, 1, 2))),
            "left",
        ),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
