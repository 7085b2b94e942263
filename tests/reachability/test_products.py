"""Boolean products: through the public API on each backend, and each method by itself."""

import numpy as np
import pytest

import accel
from accel.algorithms.reachability import BitMatrix, _products, _russians, _tensor, matmul


def product(a, b):
    # Sums of up to 2**24 ones are exact in float32.
    return a.astype(np.float32) @ b.astype(np.float32) > 0


def operands(shape, seed=0, items=()):
    """Two random matrices whose product is about half ones."""
    rng, (rows, inner, columns) = np.random.default_rng(seed), shape
    density = np.sqrt(0.7 / max(inner, 1))
    return rng.random((*items, rows, inner)) < density, rng.random((*items, inner, columns)) < density


def dirty(shape):
    matrix = BitMatrix.empty(shape)
    matrix.words[...] = np.full(matrix.words.shape, 2**32 - 1, np.uint32)
    return matrix


def assert_holds(matrix, expected):
    np.testing.assert_array_equal(matrix.to_dense(), expected, strict=True)
    assert np.bitwise_count(matrix.words.to_numpy()).sum() == expected.sum(), "the padding is not zero"


def test_the_known_product_is_a_union_and_not_a_parity(backend):
    (i, k), (row, j) = np.indices((70, 257)), np.indices((257, 45))
    a, b = (i * k + i + k) % 11 == 0, (row * row + 3 * j + row * j) % 13 == 1
    left, right = BitMatrix.from_dense(a), BitMatrix.from_dense(b)
    result = left @ right
    assert (a.sum(), b.sum(), result.count()) == (1499, 833, 1344)
    assert_holds(result, product(a, b))


def test_pairs_choose_triangular_operands_within_one_pool(backend):
    a, _ = operands((150, 150, 150), items=[6])
    pool = BitMatrix.from_dense(a)
    matmul(pool[:3], pool[:3], pairs=[(2, 0), (-1, 1), (1, 1)], triangular=True, out=pool[3:])
    upper = np.triu(a)
    assert_holds(
        pool, np.stack([*a[:3], product(upper[2], upper[0]), np.zeros_like(a[0]), product(upper[1], upper[1])])
    )


SHAPES = [(0, 0, 0), (0, 5, 3), (3, 0, 5), (3, 5, 0), (1, 1, 1), (31, 32, 33), (65, 129, 127), (2, 600, 1030)]


@pytest.mark.parametrize("shape", [*SHAPES, (900, 70, 2100)])
@pytest.mark.slow(on=("jax", "opencl"))
def test_products_of_any_shape_overwrite_dirty_memory(backend, shape):
    a, b = operands(shape)
    out = dirty((shape[0], shape[2]))
    assert matmul(BitMatrix.from_dense(a), BitMatrix.from_dense(b), out=out) is out
    assert_holds(out, product(a, b))


@pytest.mark.slow(on=("jax", "opencl"))
def test_many_common_bits_do_not_wrap(backend):
    a = BitMatrix.from_dense(np.ones((1, 512)))
    assert (a @ a.T).count() == 1


@pytest.mark.slow(on=("jax", "opencl"))
def test_stacks_multiply_item_by_item_and_a_single_matrix_multiplies_all(backend):
    a, b = operands((9, 40, 35), items=[3])
    left, right = BitMatrix.from_dense(a), BitMatrix.from_dense(b)
    assert_holds(left @ right, product(a, b))
    assert_holds(left[1] @ right, product(a[1], b))
    assert_holds(left @ right[2], product(a, b[2]))
    assert matmul(left, right, pairs=[]).shape == (left[:0] @ right[:0]).shape == (0, 9, 35)


@pytest.mark.slow(on=("jax", "opencl"))
def test_pairs_on_the_device_that_are_outside_a_stack_give_zeros(backend):
    a, b = operands((9, 40, 35), items=[2])
    pairs = accel.asarray([[1, 0], [2, 0], [0, -7], [2**32, 0], [1, -(2**32)]])
    result = matmul(BitMatrix.from_dense(a), BitMatrix.from_dense(b), pairs=pairs)
    assert_holds(result, np.stack([product(a[1], b[0]), *np.zeros((4, 9, 35), bool)]))


@pytest.mark.parametrize(
    ("left", "right", "options", "message"),
    [
        ((3, 4), (5, 3), {}, "cannot multiply matrices of 3x4 and 5x3"),
        ((2, 3, 3), (3, 3, 3), {}, "cannot multiply matrices of 2x3x3 and 3x3x3"),
        ((3, 4), (4, 3), {"triangular": True}, "triangular matrices are square"),
        ((2, 3, 3), (3, 3, 3), {"pairs": [(0, 2), (2, 0)]}, r"pair 1 is \(2, 0\), but the stacks hold 2 and 3"),
        ((2, 3, 3), (3, 3, 3), {"pairs": [0, 1]}, r"integers of shape \(n, 2\)"),
    ],
)
def test_operands_that_do_not_fit_are_refused(left, right, options, message):
    with pytest.raises(accel.InputError, match=message):
        matmul(BitMatrix.zeros(left, "numpy"), BitMatrix.zeros(right, "numpy"), **options)


def test_a_wrong_or_overlapping_output_is_refused(backend):
    a = BitMatrix.from_dense(np.eye(3))
    with pytest.raises(accel.InputError, match="the product is 3x3, but `out` is 3x4"):
        matmul(a, a, out=BitMatrix.empty((3, 4)))
    with pytest.raises(accel.LaunchError, match="overlap"):
        matmul(a, a, out=a)
    assert_holds(a, np.eye(3, dtype=bool))


METHODS = {
    "plain": _products.multiply_plainly,
    "groups": lambda given, out: _russians.multiply_in_groups(given, out, rows=4),
    "lanes": _russians.multiply_in_lanes,
    "tensor": lambda given, out: _tensor.multiply(given, out, _tensor.Layout(band=2)),
}


def check_method(method, a, b, triangular):
    pairs = [(1, 0), (0, -1), (0, 1)]
    left, right, out = BitMatrix.from_dense(a), BitMatrix.from_dense(b), dirty((3, a.shape[1], b.shape[2]))
    METHODS[method](
        _products.Operands(left.words, right.words, accel.asarray(pairs, accel.int32), triangular), out.words
    )
    a, b = (np.triu(a), np.triu(b)) if triangular else (a, b)
    assert_holds(out, np.stack([product(a[i], b[j]) & (j >= 0) for i, j in pairs]))


@pytest.mark.parametrize("method", ["plain", "groups", "tensor"])
@pytest.mark.parametrize(("shape", "triangular"), [((70, 1100, 145), False), ((330, 330, 330), True)])
def test_the_methods_for_gpus_on_the_reference_backend(method, shape, triangular):
    a, b = operands(shape, items=[2])
    # Empty tiles, in the middle of the inner axis.
    a[1, :64, 256:512], b[1, 512:768, 64:] = False, False
    with accel.use("numpy"):
        check_method(method, a, b, triangular)


def test_tensor_tiles_are_made_in_parts_and_past_64_along_the_inner_axis(monkeypatch):
    monkeypatch.setattr(_tensor, "_MOST_PANEL_BYTES", 2 * 3 * 67 * 2048)
    a, b = operands((20, 66 * 256, 30), items=[2])
    a[:, :, 256 : 63 * 256] = False
    a[:, :, ::2] |= np.roll(a, 1, 1)[:, :, 1::2]
    with accel.use("numpy"):
        check_method("tensor", a, b, False)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["plain", "groups", "tensor"])
@pytest.mark.needs_gpu
def test_each_method_on_a_gpu(backend, method):
    if not backend.device.supports("bit_matmul" if method == "tensor" else "subgroups"):
        pytest.skip("this method is not for this device")
    for shape in [*SHAPES[4:], (700, 17000, 300), (2100, 2100, 2100), (330, 330, 330)]:
        a, b = operands(shape, items=[2])
        a[1, :64, 256:512], b[1, 512:768, 64:] = False, False
        for triangular in {False, len(set(shape)) == 1}:
            check_method(method, a, b, triangular)


@pytest.mark.slow
def test_a_large_product(backend):
    a, b = operands((4500, 2100, 2300))
    assert_holds(BitMatrix.from_dense(a) @ BitMatrix.from_dense(b), product(a, b))
