"""Kernels fit themselves to a driver's limits, or are refused. `tools/driver.sh` runs these on other drivers."""

import dataclasses
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import dialects, xp
from tests.xp.bare import Bare


def limited(backend, group_limit=None, **limits):
    bare = Bare(backend)
    bare.device = dataclasses.replace(bare.device, **limits)
    if group_limit:
        bare.group_limit = lambda compiled: group_limit
    return accel.use(bare)


@accel.kernel
def places(out):
    y, x = accel.global_id()
    out[y, x] = 100 * y + x, *accel.group_size(), *accel.group_id()


@accel.kernel
def flat(out):
    y, x = accel.global_id()
    out[y, x] = 100 * y + x


@accel.kernel
def hoard(size: accel.Const[int], x):
    own, i = accel.private(size, accel.int32), accel.global_id(0)
    for k in range(size):
        own[k] = k + i
    x[i] = own[(x[i] * 7 + 5) % size]


@pytest.mark.parametrize(("limits", "group"), [({"max_group_size": 64}, (2, 32)), ({"max_group_size": 20}, (1, 16))])
def test_default_groups_shrink_to_the_devices_limit(backend, limits, group):
    rows, columns = np.indices((9, 70))
    with limited(backend, **limits):
        for _ in range(2):
            places.over((9, 70))(out := xp.zeros((9, 70, 5), dtype=xp.int32))
            flat.over((9, 70))(plain := xp.zeros((9, 70), dtype=xp.int32))
        with pytest.raises(
            accel.LaunchError, match=f"groups of 128 threads, but the limit on .* is {limits['max_group_size']}"
        ):
            flat.over((9, 70), group=(4, 32))(plain)
    expected = np.broadcast_arrays(100 * rows + columns, *group, rows // group[0], columns // group[1])
    assert_array_equal(out.to_numpy(), np.stack(expected, -1))
    assert_array_equal(plain.to_numpy(), expected[0])


def test_default_groups_shrink_to_the_built_kernels_limit(backend):
    with limited(backend, group_limit=48):
        places.over((9, 70))(out := xp.zeros((9, 70, 5), dtype=xp.int32))
    assert out.to_numpy()[8, 69].tolist() == [869, 1, 32, 8, 2]


def test_private_arrays_shrink_a_default_group_and_else_are_refused(backend):
    with limited(backend, private_memory=4096):
        hoard.over(100)(64, x := xp.ones(100, dtype=xp.int32))
        assert_array_equal(x.to_numpy(), 12 + np.arange(100))
        with pytest.raises(accel.LaunchError, match=r"has room for the private arrays of 16\. Pass a smaller group"):
            hoard.over(100, group=32)(64, x)
        with pytest.raises(accel.LaunchError, match=r"needs 8192 bytes of private memory for a thread, but .* is 4096"):
            hoard.over(100)(2048, x)


@pytest.mark.parametrize("size", [8192, 1 << 18])
def test_a_large_private_array_works_or_is_refused_but_never_ends_the_process(backend, size):
    if backend.dialect is None:
        pytest.skip("the interpreter has no stack to overflow")
    try:
        hoard.over(300)(size, x := xp.ones(300, dtype=xp.int32))
    except accel.LaunchError as error:
        assert size > 8192 and "private memory" in str(error)
    else:
        assert_array_equal(x.to_numpy(), 12 + np.arange(300))


def test_a_long_loop_is_right_or_a_fault(backend):
    @accel.kernel
    def churn(trips: int, out):
        state = accel.uint32(1)
        for k in range(trips):
            state = state * 3 + k
        out[0] = state

    for trips in (100, 70_000 if backend.dialect else 300):
        out, expected = xp.zeros(1, dtype=xp.uint32), 1
        for k in range(trips):
            expected = (expected * 3 + k) % 2**32
        churn.over(1)(trips, out)
        if 0 < backend.device.max_loop_trips < trips:
            with pytest.raises(accel.KernelFault, match="the driver has ended a loop early"):
                int(out)
        else:
            assert int(out) == expected


def test_subgroups_are_used_only_if_the_probe_finds_them_right(backend):
    if not backend.name.startswith("opencl"):
        pytest.skip("this is about the opencl backend")
    from accel.backends.opencl import _subgroups

    def with_helpers(shuffle):
        # These need no extension, and give just what the probe asks for.
        ballot = "static inline u32 accel_ballot(u32 a) { return 0x49249249u << (get_global_id(0) / 32 % 3); }"
        helpers = {"shuffle": f"static inline u32 accel_shuffle(u32 a, u32 b) {{ {shuffle} }}", "ballot": ballot}
        return dataclasses.replace(dialects.opencl(()), helpers=helpers)

    of_lane = "u32 i = (get_global_id(0) & ~{0}) + (b & {0}); return i * i;"
    verdicts = [_subgroups.work(backend, with_helpers(text)) for text in (of_lane.format(31), of_lane.format(15), "?")]
    assert verdicts == [True, False, False]
    if backend.device.platform == "Intel(R) OpenCL":
        assert backend.device.supports("subgroups")


def test_a_negated_float_keeps_its_value_across_a_barrier(backend):
    @accel.kernel
    def negated(x):
        i = accel.global_id(0)
        a, b = -x[i], x[i] * -1.0
        accel.barrier()
        x[i] = a + 2 * b

    negated.over(64, group=64)(x := xp.arange(64, dtype=xp.float32))
    assert_array_equal(x.to_numpy(), -3 * np.arange(64))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_the_sign_of_the_lowest_integer_negated(backend, dtype):
    @accel.kernel
    def negated(x, out):
        i = accel.global_id(0)
        a = x.dtype.type(x[i])
        out[i] = -a >> 8 * x.dtype.itemsize - 1, -a // 3, (x.dtype.type(i >> 20) - a) // 3

    data = np.resize(np.array([np.iinfo(dtype).min, 3, -7], dtype), 64)
    negated.over(64)(accel.asarray(data), out := xp.zeros((64, 3), dtype=dtype))
    assert_array_equal(out.to_numpy().T, [-data >> 8 * data.itemsize - 1, -data // 3, -data // 3])


@pytest.mark.parametrize("limit", [16, 64, 128])
@pytest.mark.parametrize("shape", [(3, 1, 1), (5, 3, 2), (7, 1)])
def test_no_thread_runs_outside_the_grid_in_a_shrunken_group(backend, limit, shape):
    @accel.kernel
    def count(total):
        accel.atomic_add(total, 0, 1)

    with limited(backend, max_group_size=min(limit, backend.device.max_group_size)):
        count.over(shape)(total := xp.zeros(1, dtype=xp.int32))
    assert int(total[0]) == np.prod(shape)


def test_threads_part_ways_after_a_loop_that_they_all_run(backend, size=128):
    @accel.kernel
    def tally(x, out, count, n):
        accel.barrier()
        i, found = accel.global_id(0), 0
        for trip in range(n):
            x[i] += trip
            if x[i] + i > 40:
                found += 1
        if found:
            out[i] = found
            if accel.atomic_add(count, 0, 1) == 7:
                count[1] = 1

    x, out, count = (xp.zeros(size, dtype=xp.int32) for _ in range(3))
    tally.over(size, group=64)(x, out, count, 7)
    assert_array_equal(out.to_numpy(), (np.cumsum(range(7)) + np.arange(size)[:, None] > 40).sum(1))


@pytest.mark.accel_requires("float64")
@pytest.mark.parametrize("rounded", [math.floor, math.ceil, math.trunc, round])
def test_a_constant_nan_cannot_be_rounded(backend, rounded):
    @accel.kernel
    def maybe(armed: int, flags, out):
        i = accel.global_id(0)
        out[i] = rounded(math.nan if armed == 0 and flags[i] else 2.0**62)

    with pytest.raises(accel.KernelFault):
        maybe.over(2)(0, xp.asarray([True, False]), xp.zeros(2, dtype=xp.int64))
        backend.synchronize()


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.accel_requires("float64"))])
@pytest.mark.parametrize("constant", [math.nan, pytest.param(math.inf, marks=pytest.mark.slow)])
def test_functions_of_a_nan_or_an_infinity_that_the_compiler_can_work_out(backend, constant, dtype):
    functions = np.floor, np.rint, np.exp, np.exp2, np.expm1, np.sinh, np.cosh, np.tanh, np.log, np.sin, np.cbrt

    @accel.kernel
    def tabulate(x, out):
        i = accel.global_id(0)
        value = x[i] * constant if math.isnan(constant) else x.dtype.type(constant)
        for k, function in enumerate(functions):
            out[k, i] = function(value)
        out[-1, i] = value % x[i]

    out = xp.zeros((len(functions) + 1, 2), dtype=dtype)
    tabulate.over(2)(xp.ones(2, dtype=dtype), out)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(out.to_numpy()[:, 1], [*(each(constant) for each in functions), math.nan], 1e-6)


@pytest.mark.parametrize("skips", ["by a branch", "by continue"])
def test_threads_part_ways_at_the_end_of_a_branch_with_a_barrier(backend, skips):
    @accel.function
    def exchange(x, tile, odd_one):
        i = accel.local_id(0)
        tile[i] = x[i]
        accel.barrier()
        x[i] += tile[(i + 1) % 32]
        accel.barrier()
        if i != odd_one:
            x[i] = (x[i] * 31 + 1000 // (odd_one - i)) & 0xFFFF

    @accel.kernel
    def trips(x, count: int, odd_one: int):
        tile = accel.shared(32, x.dtype)
        for k in range(count):
            if skips == "by continue":
                if k % 2:
                    continue
                exchange(x, tile, odd_one)
            elif k % 2 == 0:
                exchange(x, tile, odd_one)

    expected = list(range(32))
    trips.over(32, group=32)(x := accel.asarray(expected, xp.int32), 5, 3)
    for _ in range(3):
        sums = [own + expected[(i + 1) % 32] for i, own in enumerate(expected)]
        expected = [s if i == 3 else (s * 31 + 1000 // (3 - i)) & 0xFFFF for i, s in enumerate(sums)]
    assert x.tolist() == expected


def test_small_downloads_through_pinned_memory(backend, monkeypatch):
    """As on a GPU. More are pending than there are blocks, and some are dropped unread."""
    if not backend.name.startswith("opencl"):
        pytest.skip("this is the opencl backend's way")
    monkeypatch.setattr(backend.backend, "_is_gpu", True)
    x, pending = xp.zeros(3, dtype=xp.int16), []
    for _ in range(40):
        x.download()
        x += 1
        pending.append(x.download())
    assert [each.result().tolist() for each in pending] == [[k] * 3 for k in range(1, 41)]
