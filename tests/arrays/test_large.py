"""Arrays and grids past 2**31 elements. Each test holds at most two arrays of 2 GiB, and downloads only a little."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import Array, xp

pytestmark = pytest.mark.slow
on_a_real_gpu = pytest.mark.accel_requires("subgroups")

EDGE = 2**31
SIZE = EDGE + 100_003
# A prime, so that an index that is wrong by a power of two shows.
PERIOD = 251


@accel.kernel
def number(values: Array) -> None:
    i = accel.global_id(0)
    values[i] = i % PERIOD


@accel.kernel
def number_rows(values: Array) -> None:
    y, x = accel.global_id()
    values[y, x] = (y * values.shape[1] + x) % PERIOD


@accel.kernel
def increment(values: Array) -> None:
    values[accel.global_id(0)] += 1


@accel.kernel
def count_wrong(values: Array, wrong: Array) -> None:
    """Its positions are int64 whatever the launch's index width is."""
    start = accel.int64(accel.global_id(0))
    for i in range(start, values.shape[0], accel.grid_size(0)):
        if values[i] != i % PERIOD:
            accel.atomic_max(wrong, 0, 1)


@accel.kernel
def sample_ids(ids: Array) -> None:
    i = accel.global_id(0)
    if i & (2**24 - 1) == 5:
        ids[i >> 24, 0] = i
        ids[i >> 24, 1] = accel.grid_size(0)


def expected(*bounds):
    return (np.arange(*bounds, dtype=np.int64) % PERIOD).astype(np.uint8)


def assert_numbered(values):
    for start in (0, EDGE - 500, values.size - 1000):
        assert_array_equal(values[start : start + 1000].to_numpy(), expected(start, start + 1000))
    wrong = xp.zeros(1, dtype=xp.int32)
    count_wrong.over(1 << 20)(values, wrong)
    assert int(wrong) == 0


@on_a_real_gpu
def test_one_axis_with_copies_and_views_past_the_edge(backend):
    values = xp.full(SIZE, 255, dtype=xp.uint8)
    assert values[EDGE - 2 : EDGE + 2].to_numpy().tolist() == values[-4:].to_numpy().tolist() == [255] * 4
    number.over(SIZE)(values)
    assert_numbered(values)
    assert_numbered(accel.asarray(values, copy=True))
    assert_array_equal(values[:: 2**24].to_numpy(), expected(0, SIZE, 2**24))
    assert_array_equal(values[:: -(2**24)].to_numpy(), expected(SIZE - 1, -1, -(2**24)))

    # Small grids on small views, where only the offset is large.
    tail, after = values[EDGE + 16 : EDGE + 116], expected(EDGE + 15, EDGE + 117)
    increment.over(100)(tail)
    increment.over(33)(tail[1::3])
    tail[50:53] = [7, 8, 9]
    after[1:-1] += 1
    after[2:-1:3] += 1
    after[51:54] = 7, 8, 9
    assert_array_equal(values[EDGE + 15 : EDGE + 117].to_numpy(), after)
    assert_array_equal(values[:200].to_numpy(), expected(200))


@on_a_real_gpu
def test_two_short_axes_whose_product_is_past_the_edge(backend):
    # More rows of groups than CUDA takes in one launch.
    height, width = 530_001, 4099
    values = xp.empty((height, width), dtype=xp.uint8)
    number_rows.over(values.shape)(values)
    assert_numbered(xp.reshape(values, (-1,)))
    assert_array_equal(values[-1].to_numpy(), expected(values.size - width, values.size))
    assert_array_equal(values.T[-1, ::1000].to_numpy(), expected(width - 1, values.size, 1000 * width))


@on_a_real_gpu
def test_ids_past_the_edge_with_a_small_array(backend):
    threads = 2 * EDGE + 6
    ids = xp.zeros((257, 2), dtype=xp.int64)
    sample_ids.over(threads)(ids)
    assert ids.to_numpy().tolist() == [[i, threads] for i in range(5, threads, 2**24)]


EXHAUST = """
import accel
from accel import xp

size, kept = accel.get_backend().device.memory // 16, []
try:
    while len(kept) < 18:
        kept.append(xp.full(size // 4, len(kept), dtype=xp.int32))
        assert int(kept[-1][-1]) == len(kept) - 1
except accel.OutOfMemoryError as error:
    print(len(kept), error)
else:
    raise SystemExit("the driver gave out more memory than the device has")
assert [int(block[-1]) for block in kept] == list(range(len(kept)))
kept.clear()
# No block in the pool is large enough for this one.
assert int(xp.full(size * 3 // 8, 7, dtype=xp.int32)[-1]) == 7
"""


@pytest.mark.skipif(not os.environ.get("ACCEL_TEST_EXHAUST"), reason="fills the GPU; set ACCEL_TEST_EXHAUST, alone")
@pytest.mark.accel_requires("gpu")
@pytest.mark.needs_gpu
def test_a_gpu_goes_on_after_its_memory_is_exhausted(backend):
    # In a process of its own, whose pool does not starve the next backend.
    environment = os.environ | {"ACCEL_BACKEND": backend.name}
    command = [sys.executable, "-c", EXHAUST]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-3000:]
    blocks, message = result.stdout.split(" ", 1)
    assert int(blocks) >= 4 and backend.device.name in message
