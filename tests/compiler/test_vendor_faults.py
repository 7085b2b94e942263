"""Kernels that some vendor's compiler gets wrong unless the generated code steers round it."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from tests import cuda_build


def test_threads_keep_their_own_branches_beside_one_that_holds_a_barrier(backend):
    @accel.kernel
    def mirror(flags, x, out, which: int):
        i = accel.global_id(0)
        tile = accel.shared(64, x.dtype)
        if accel.group_id(0) == which:
            tile[i] = x[i]
            accel.barrier()
            out[0, i] = tile[63 - i]
            accel.barrier()
        first = x[i] if flags[i] else x[63 - i] // 3
        if accel.group_id(0) == which:
            tile[i] = x[i] + 1 if flags[i] else i
            accel.barrier()
            out[1, i] = tile[63 - i] + first
        out[2, i] = first

    ids, out = np.arange(64, dtype=np.int32), accel.asarray(np.zeros((3, 64), np.int32))
    flags, x = ids % 3 == 1, 7 * ids + 100
    mirror.over(64, group=64)(accel.asarray(flags), accel.asarray(x), out, 0)
    first = np.where(flags, x, x[::-1] // 3)
    assert_array_equal(out.to_numpy(), [x[::-1], np.where(flags, x + 1, ids)[::-1] + first, first])


def test_a_float_times_false_is_a_product_and_not_a_choice(backend):
    @accel.kernel
    def masked(x, flags, out):
        i = accel.global_id(0)
        out[0, i] = x[i] * (flags[i] == 1)
        out[1, i] = x[i] * int(flags[i] == 1)
        out[2, i] = x[i] * (1 if flags[i] == 1 else 0)

    x, out = np.float32([np.inf, np.nan, -2, 3]), accel.asarray(np.ones((3, 4), np.float32))
    masked.over(4)(accel.asarray(x), accel.asarray(np.int32([0, 0, 0, 1])), out)
    assert [list(map(str, row)) for row in out.to_numpy()] == [["nan", "nan", "-0.0", "3.0"]] * 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_negation_of_a_fused_sum_that_cancels_is_minus_zero(backend, dtype):
    @accel.kernel
    def negated(x, amount: float):
        i = accel.global_id(0)
        x[i] = -(x[i] * 0.125 - amount)

    if dtype is np.float64 and not backend.device.supports("float64"):
        pytest.skip("needs float64")
    x = accel.asarray(np.full(19, 8, dtype))
    negated.over(19)(x, 1.0)
    assert set(map(str, x.to_numpy())) == {"-0.0"}


def test_minus_zero_plus_an_integer_that_is_always_zero_is_plus_zero(backend):
    @accel.kernel
    def added(x, n):
        i = accel.global_id(0)
        value = n[i]
        x[i] += accel.float32(value ^ value)

    x = accel.asarray(np.full(19, -0.0, np.float32))
    added.over(19)(x, accel.asarray(np.arange(19, dtype=np.int32)))
    assert set(map(str, x.to_numpy())) == {"0.0"}


def test_the_lowest_int8_is_its_own_negation(backend):
    @accel.kernel
    def widened(x, wide, out):
        i = accel.global_id(0)
        value = accel.int8(x[i] if i % 2 else wide[i])
        out[0, i] = value * (accel.int8(x[i]) | accel.int8(-1))
        out[1, i] = -accel.int8(wide[i] + 256)

    x, out = np.int8([-128, -128, 127, -1]), accel.asarray(np.zeros((2, 4), np.uint16))
    widened.over(4)(accel.asarray(x), accel.asarray(x.astype(np.int16)), out)
    assert out.to_numpy().view(np.int16).tolist() == [[-128, -128, -127, 1]] * 2


NEGATIONS = 9


@accel.kernel
def is_its_negation(x, out, way: accel.Const[int]):
    i = accel.global_id(0)
    a, b = x[0, i], x[1, i]
    narrow, other = accel.uint16(a), accel.uint16(b)
    out[i] = (
        -narrow == other,
        narrow - (narrow + narrow) == other,
        ~narrow + accel.uint16(1) == other,
        narrow * accel.uint16(65535) == other,
        accel.uint16(65536 - a) == other,
        (65536 - a) % 65536 == b,
        (~a + 1) & 65535 == b,
        65535 & -accel.uint32(a) == accel.uint32(b),
        ((65536 - a) & 65535 > 32767) == (b > 32767),
    )[way]


@pytest.mark.slow(but_on=("gpu", "cpu"))
@pytest.mark.parametrize("way", range(NEGATIONS))
def test_the_uint16_32768_is_its_own_negation(backend, way):
    x, out = np.uint16([[32768, 32768, 1, 0, 7], [32768, 0, 65535, 0, 7]]), accel.asarray(np.zeros(5, np.int32))
    is_its_negation.over(5)(accel.asarray(x), out, way)
    assert out.to_numpy().tolist() == [1, 0, 1, 1, 0]


# The last way compares by order, which the assembler gets right.
@pytest.mark.parametrize("way", range(NEGATIONS - 1))
def test_nvidia_s_assembler_compares_no_16_bit_negation(nvrtc, way):
    x, out = (accel.asarray(array, backend="numpy") for array in (np.zeros((2, 5), np.uint16), np.zeros(5, np.int32)))
    ptx = cuda_build.ptx(nvrtc, is_its_negation.over(5), x, out, way)
    assert "setp." in ptx and not re.search(r"neg\.s16\s+(%\w+),.*setp\.\w+\.s16[^;]*\1\b", ptx, re.DOTALL)


@pytest.mark.parametrize("route", ["direct", "variable", "private"])
def test_a_branch_on_a_gate(backend, route):
    @accel.kernel
    def halved(words, x, route: accel.Const[str]):
        i = accel.global_id(0)
        majority = accel.gate(0xE8, words[0, i], words[1, i], words[2, i])
        if route == "variable":
            kept = accel.uint32(0)
            for _ in range(1):
                kept = majority
            majority = kept
        if route == "private":
            held = accel.private(2, accel.uint32)
            held[1] = majority
            majority = held[1]
        if not majority:
            return
        x[i] = math.sin(x[i]) / 2

    x = accel.asarray(np.ones(4, np.float32))
    halved.over(4)(accel.asarray(np.uint32([[1, 1, 0, 8], [2, 1, 0, 4], [4, 0, 0, 12]])), x, route)
    np.testing.assert_allclose(x.to_numpy(), [1, math.sin(1) / 2] * 2, rtol=1e-6)


def test_only_a_tested_gate_costs_a_copy():
    @accel.kernel
    def chained(words, out):
        inner = accel.gate(0x96, words[0], words[1], words[2])
        out[0] = accel.gate(0xE8, inner, words[3], words[4])
        if accel.gate(0xCA, inner, words[3], words[4]):
            out[1] = inner

    words, out = (accel.asarray(np.zeros(5, np.uint32), backend="numpy") for _ in range(2))
    code = chained.over(1).code(words, out, language="cuda")
    assert re.findall(r"accel_copy_word\(accel_gate(\d+)", code) == [str(0xCA)]


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("in_shared", [True, False], ids=["shared", "argument"])
def test_a_loaded_value_outlasts_a_barrier_and_the_stores_after_it(backend, in_shared, width):
    @accel.kernel
    def mix(x, spare):
        i = accel.local_id(0)
        slots = accel.shared(64 * width, x.dtype) if in_shared else spare
        value = accel.load(x, i * width, width)
        for distance in (16, 8, 4):
            accel.store(slots, i * width, value)
            accel.barrier()
            other = accel.load(slots, (i ^ distance) * width, width)
            accel.barrier()
            value += other
        accel.store(x, i * width, value)

    expected = np.arange(64 * width, dtype=np.int32).reshape(64, width) ** 2
    x = accel.asarray(expected.ravel())
    mix.over(64, group=64)(x, accel.asarray(np.zeros(64 * width, np.int32)))
    for distance in (16, 8, 4):
        expected = expected + expected[np.arange(64) ^ distance]
    assert_array_equal(x.to_numpy(), expected.ravel())


def test_a_subgroups_sum_replaces_its_terms(backend):
    @accel.kernel
    def total(x):
        i = accel.global_id(0)
        x[i] = accel.subgroup_sum(x[i])

    data = np.arange(128, dtype=np.int32)
    total.over(128, group=64)(x := accel.asarray(data))
    assert_array_equal(x.to_numpy(), np.repeat(data.reshape(4, 32).sum(axis=1), 32))


@pytest.mark.parametrize(("version", "loads"), [("3.1+debian", 0), ("6.0", 0), ("7.1", 2), ("10.0-pre", 2)])
def test_pocl_7_gets_volatile_loads_of_what_changes_beside_barriers(backend, monkeypatch, version, loads):
    if not backend.name.startswith("opencl"):
        pytest.skip("this is about the opencl backend")
    from accel.backends.opencl import _quirks

    @accel.kernel
    def reverse(x, out):
        i, tile = accel.local_id(0), accel.shared(64, x.dtype)
        tile[i] = x[i]
        accel.barrier()
        out[i] += tile[63 - i]

    quirks = _quirks.quirks_of("Portable Computing Language", f"OpenCL 3.0 PoCL {version}  Linux", "cpu")
    monkeypatch.setattr(backend, "dialect", _quirks.for_dialect(accel.dialects.opencl(()), quirks))
    code = reverse.over(64, group=64).code(*(accel.asarray(np.zeros(64, np.int32)) for _ in range(2)))
    assert code.count("*(volatile ") == loads


@pytest.mark.parametrize(("width", "step"), [(3, 1), (2, -1), (4, -1)])
def test_rows_that_only_some_threads_load(backend, width, step):
    """GCC 12 vectorises these into a masked load, and mixes up its elements."""

    @accel.kernel
    def odd_rows(x, out):
        i = accel.global_id(0)
        out[i] = x[i, ::step] if i % 2 else np.zeros(width)

    x = np.arange(1, 1 + 77 * width, dtype=np.float32).reshape(77, width)
    out = accel.asarray(x)
    odd_rows.over(77)(accel.asarray(x), out)
    assert np.array_equal(out.to_numpy(), x[:, ::step] * (np.arange(77) % 2)[:, None])


def test_a_choice_between_rows_that_all_threads_load(backend):
    """GCC 12 would move each load into its side of the choice, and then mask it as above."""

    @accel.kernel
    def either_row(x, y, out):
        i = accel.global_id(0)
        out[i] = np.where(i % 2 == 1, x[i, ::-1], y[i])

    x = np.arange(1, 1 + 77 * 3, dtype=np.float32).reshape(77, 3)
    either_row.over(77)(accel.asarray(x), accel.asarray(-x), out := accel.asarray(x))
    assert np.array_equal(out.to_numpy(), np.where(np.arange(77)[:, None] % 2, x[:, ::-1], -x))


@accel.kernel
def largest_of_three(x, y, flags, out):
    i = accel.global_id(0)
    own = x[i] * 2
    own -= np.where(flags[i] > 0, own - y[i, 0], y[i] + own[::-1])
    out[i] = np.max(own) - own


def test_a_negation_that_the_assembler_derives_survives_a_chain_of_maxima(backend):
    x, y, flags = np.random.default_rng(0).integers(-9, 10, (3, 64, 3), np.int32)
    out, own = accel.asarray(x), np.where(flags > 0, y[:, :1], 2 * x - y - 2 * x[:, ::-1])
    largest_of_three.over(64)(*map(accel.asarray, (x, y, flags)), out)
    assert_array_equal(out.to_numpy(), own.max(1, keepdims=True) - own)


def test_chains_that_only_order_floats_stay_whole():
    @accel.kernel
    def least_by_bits(x, out):
        i = accel.global_id(0)
        out[i] = min([accel.bitcast(x[i, k] * 2, accel.int32) for k in range(3)])

    floats, whole = (accel.asarray(np.ones((4, 3), dtype), backend="numpy") for dtype in (np.float32, np.int32))
    out = accel.asarray(np.ones((4, 3), np.int32), backend="numpy")
    assert "prmt" not in least_by_bits.over(4).code(floats, out, language="cuda")
    assert "prmt" in least_by_bits.over(4).code(whole, out, language="cuda")
    assert "prmt" in largest_of_three.over(4).code(whole, whole, whole, out, language="cuda")


def test_xla_rounds_a_product_before_it_is_added(backend):
    """Otherwise it would fuse the two in only some of its copies of a formula."""
    if backend.name != "jax" or backend.dialect:
        pytest.skip("other compilers give a value one instruction, fused or not")

    @accel.kernel
    def multiply_and_add(x, out):
        i = accel.global_id(0)
        out[i] = x[0, i] * x[1, i] + x[2, i]

    x = np.random.default_rng(0).random((3, 1000), np.float32)
    multiply_and_add.over(1000)(accel.asarray(x), out := accel.asarray(np.zeros_like(x[0])))
    np.testing.assert_array_equal(out.to_numpy(), x[0] * x[1] + x[2])


@accel.kernel
def shift_by_31(x, table, out, m: int):
    i = accel.global_id(0)
    out[0, i] = table[i % table.shape[0], min(max(m * 2**31, 0), table.shape[1] - 1)]
    out[1, i], out[2, i], out[3, i] = x[i] << 31, x[i] * -(2**31), 2**31 * x[i]


def test_a_wide_shift_by_31_keeps_its_sign(backend):
    x, table = np.int64([3, -5, 2**32 + 1, -(2**31)]), np.arange(12).reshape(4, 3)
    out = accel.asarray(np.zeros((4, 4), np.int64))
    shift_by_31.over(4)(accel.asarray(x), accel.asarray(table), out, 3)
    assert_array_equal(out.to_numpy(), [table[:, 2], x << 31, x * -(2**31), 2**31 * x])


def test_nvidia_s_assembler_is_given_no_wide_shift_by_31(nvrtc):
    x, table, out = (accel.asarray(np.zeros(shape, np.int64), backend="numpy") for shape in (4, (4, 3), (4, 4)))
    ptx = cuda_build.ptx(nvrtc, shift_by_31.over(4), x, table, out, 3)
    assert "shf.l.wrap.b32" in ptx and not re.search(r"shl\.b64.*, 31;", ptx)


@accel.kernel
def beside_zeros(x, out):
    i = accel.global_id(0)
    out[0, i], out[1, i] = min(0.0, x[i]), max(-0.0, x[i])
    least = x.dtype.type(0)
    if x[i] < least:
        least = x[i]
    out[2, i] = least


def test_the_first_of_two_zeros_is_their_minimum_and_their_maximum(backend):
    x = [0.0, -0.0, 1.0, -1.0]
    beside_zeros.over(4)(accel.asarray(np.float32(x)), out := accel.asarray(np.ones((3, 4), np.float32)))
    expected = [[choose(zero, each) for each in x] for choose, zero in ((min, 0.0), (max, -0.0), (min, 0.0))]
    assert str(out.to_numpy().tolist()) == str(expected)


def test_nvidia_s_own_minimum_is_not_used_beside_a_zero(nvrtc):
    x, out = (accel.asarray(np.zeros(shape, np.float32), backend="numpy") for shape in (4, (3, 4)))
    ptx = cuda_build.ptx(nvrtc, beside_zeros.over(4), x, out)
    assert "setp.lt.f32" in ptx and not re.search(r"\b(min|max)\.f32", ptx)


def test_a_long_loop_looks_for_faults_with_no_volatile_load(nvrtc):
    @accel.kernel
    def follow(links, out):
        at = links[accel.global_id(0)]
        while at >= 0:
            at = links[at]
        out[0] = at

    ptx = cuda_build.ptx(nvrtc, follow.over(2), *(accel.asarray([-1, 0], backend="numpy") for _ in range(2)))
    assert "ld.global.L1::no_allocate" in ptx and "ld.volatile" not in ptx


NAN_TESTS = 11


@accel.kernel
def true_but_for_nan(x, out):
    i = accel.global_id(0)
    size = abs(x[i])
    if i % 2:
        size = abs(x[i]) * 2
    out[i, 0], out[i, 1], out[i, 2] = abs(x[i]) >= 0, x[i] * x[i] > -5, -abs(x[i]) < 5
    out[i, 3], out[i, 4] = size + abs(x[i]) >= 0, math.copysign(x[i], -1) <= 0
    out[i, 5], out[i, 6] = min(abs(x[i]), -3.0) == -3, -abs(x[i]) <= abs(x[i + 1])
    out[i, 7], out[i, 8], out[i, 9] = abs(x[i]) + 1 > 0.5, size - 1 > -3, 1 - abs(x[i]) < 3
    total = x.dtype.type(1)
    for _ in range(1 + i):
        total += abs(x[i])
    out[i, 10] = total > 0


def test_nan_fails_a_comparison_that_all_numbers_pass(backend):
    x, out = np.float32([np.nan, np.nan, -2, 3, 1]), accel.asarray(np.zeros((4, NAN_TESTS), bool))
    true_but_for_nan.over(4)(accel.asarray(x), out)
    assert out.to_numpy().tolist() == [[False] * NAN_TESTS] * 2 + [[True] * NAN_TESTS] * 2


def test_only_such_comparisons_cost_a_copy():
    @accel.kernel
    def ordinary(x, out):
        i = accel.global_id(0)
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = x[i] * x[i] < 4, abs(x[i]) > 0, x[i] - 1 >= 0, x[i] + 1 > -5

    x, out = (accel.asarray(each, backend="numpy") for each in (np.zeros(5, np.float32), np.zeros((4, 11), bool)))
    assert "prmt" not in ordinary.over(4).code(x, out, language="cuda")
    assert true_but_for_nan.over(4).code(x, out, language="cuda").count("accel_apart_f32(") > NAN_TESTS
