"""accel's work and the user's own JAX work keep their order, and neither harms the other's arrays."""

import numpy as np
import pytest

import accel
from accel import xp

SIZE = 1024


@accel.kernel
def slow_increment(x: accel.Array, turns: int) -> None:
    """Takes long enough for work that did not wait for it to overtake it."""
    state = accel.uint32(1)
    for _ in range(turns):
        state = state * state + 1013904223
    x[accel.global_id(0)] += 1 if state != 12345 else 2


@pytest.fixture
def jax(backend):
    if not backend.name.startswith("jax"):
        pytest.skip("is about JAX")
    return pytest.importorskip("jax")


@pytest.fixture
def increment(backend):
    turns = 3_000_000 if backend.dialect else 10
    return lambda x: slow_increment.over(len(x))(x, turns)


def test_an_array_that_is_handed_out_waits_for_the_kernels_before_and_ignores_those_after(jax, increment):
    x, seen = xp.zeros(SIZE, dtype=xp.float32), []
    for count in range(1, 4):
        increment(x)
        assert (np.asarray(x.native) == count).all()
        increment(y := xp.zeros(SIZE, dtype=xp.float32))
        seen += [x.native, x[::2].native, y.native * count]
    assert [np.unique(array).tolist() for array in seen] == [[count] for count in range(1, 4) for _ in range(3)]


def test_a_kernel_waits_for_the_jax_work_that_makes_its_input(jax, increment, backend):
    turns = 20_000 if backend.device.supports("gpu") else 10
    count = jax.jit(lambda x: jax.lax.fori_loop(0, turns, lambda _, x: x[::-1] + 1, x))
    for start in range(2):
        theirs = count(jax.numpy.full(SIZE, start, np.float32))
        increment(ours := accel.asarray(theirs, copy=False))
        assert (ours.to_numpy() == start + turns + 1).all()
        assert (np.asarray(theirs) == start + turns).all()


def test_memory_that_queued_work_still_writes_is_not_reused_early(jax, increment, backend):
    for _ in range(3):
        increment(xp.zeros(2**19, dtype=xp.float32)[:SIZE])
        # Of another size, which makes the pool give the first back to XLA.
        increment(xp.zeros(2**19 + 1, dtype=xp.float32)[:SIZE])
        theirs, ours = jax.device_put(np.zeros(2**19, np.float32)), xp.zeros(2**19 + 1, dtype=xp.float32)
        backend.synchronize()
        assert not np.asarray(theirs + 0).any()
        assert not ours.to_numpy().any()


def test_an_array_that_was_handed_out_is_never_reused(jax):
    kept = [xp.full(SIZE, k, dtype=xp.float32).native for k in range(3)]
    assert [np.unique(array).tolist() for array in kept] == [[0], [1], [2]]


def test_products_by_xla_take_turns_with_kernels(jax, increment):
    x = xp.zeros(SIZE, dtype=xp.float32)
    increment(x)
    product = xp.reshape(xp.reshape(x, (32, 32)) @ xp.reshape(x, (32, 32)), (SIZE,))
    increment(x)
    increment(product)
    assert (product.to_numpy() == 33).all()


def test_an_array_that_the_user_has_deleted_is_an_error(jax):
    theirs = jax.numpy.ones(SIZE)
    ours = accel.asarray(theirs, copy=False)
    assert ours.to_numpy().all()
    theirs.delete()
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        ours.to_numpy()


def test_an_array_in_another_layout(jax, backend):
    from jax.experimental.layout import Format, Layout

    data = np.arange(12, dtype=np.float32).reshape(3, 4)
    theirs = jax.device_put(data, Format(Layout((1, 0)), xp.zeros(1).native.sharding))
    assert theirs.format.layout.major_to_minor == (1, 0)
    assert (accel.asarray(theirs, copy=False).to_numpy() == data).all()
