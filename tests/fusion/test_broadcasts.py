"""A broadcast that is only reduced is never stored, and one that goes on waiting keeps its values."""

import contextlib
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import xp
from accel._fusion import scope
from accel._fusion.machines import Machine
from accel.xp import _searching
from tests.fusion.programs import noise, shaped_for_a_gpu, spent


def test_all_pairs_are_not_stored_while_they_are_still_named(quick_backend):
    data = noise(1500, 3)
    p, found = accel.asarray(data), []

    def pairs():
        d = p[None] - p[:, None]
        r = xp.sqrt(xp.sum(d * d, axis=-1))
        found.append(float(xp.max(r)))
        found.append(float(xp.mean(r * 2)))

    assert spent(pairs)[2] < 1500**2 // 4
    distances = np.linalg.norm(data[None] - data[:, None], axis=-1)
    assert_allclose(found, [distances.max(), 2 * distances.mean(dtype=float)], rtol=1e-5)


def test_all_pairs_are_not_stored_in_a_loop_that_moves_the_points(quick_backend):
    def move(xp, p):
        for _ in range(150):
            d = p[None] - p[:, None]
            p -= 1e-5 * xp.sum(d, axis=1)

    p = accel.asarray(data := noise(300, 2))
    assert spent(move, xp, p)[2] < 300**2
    move(np, data)
    assert_allclose(p.to_numpy(), data, atol=1e-5)


def test_a_broadcast_that_waits_keeps_its_values(quick_backend):
    x = accel.asarray(data := noise(20))
    with accel.fuse():
        table = (x + 1)[:, None] * x
        float(xp.sum(table))
        x[:] = np.ones(20, np.float32)
    assert_allclose(table.to_numpy(), (data + 1)[:, None] * data, rtol=1e-6)


def updated_in_place(xp, p):
    d = abs(p[:, None] - p)
    d += 1
    d[d == 1] = 9
    return float(xp.min(d))


def summed_into_zeros(xp, p):
    d = xp.zeros((p.size, p.size), dtype=xp.float32)
    for k in range(2):
        d += (p[:, None] - k * p) ** 2
    return float(xp.max(d))


def from_a_mesh(xp, p):
    (a, b), (c, _) = xp.meshgrid(p, p), xp.broadcast_arrays(p[:, None], p)
    d = a - b * c
    return float(xp.max(d))


def read_after_the_points_move(xp, p):
    d = p[:, None] - 2 * p
    p += xp.mean(d, axis=1)
    first = float(xp.max(d))
    p[...] = 0
    return first + float(xp.min(d))


def beside_a_view_as_another_dtype(xp, p):
    d, z = p[:, None] - p, p * 1j
    return float(xp.max(xp.max(d, axis=1) + xp.imag(z)))


def off_a_diagonal(xp, p):
    return float(xp.max(xp.min(abs(p[:, None] - p[1:]) + xp.eye(p.size, p.size - 1, k=-1, dtype=p.dtype), axis=1)))


def closest_pair(xp, p):
    d = abs(p[:, None] - p)
    return int(xp.argmin(xp.where(d > 0, d, 9)))


@pytest.mark.parametrize(
    "program",
    [
        *(updated_in_place, summed_into_zeros, from_a_mesh, read_after_the_points_move),
        *(beside_a_view_as_another_dtype, off_a_diagonal, closest_pair),
    ],
)
def test_other_ways_to_write_all_pairs(program):
    p, found = accel.asarray(data := noise(400), backend="numpy"), []
    with accel.use("numpy"):
        assert spent(lambda: found.append(program(xp, p)))[2] < 400**2
    assert_allclose(found, [program(np, data)], rtol=1e-6)


def squares(xp, p, q):
    return xp.sum((p[:, None] - q[None]) ** 2, axis=-1)


def weighted_mean(xp, p, q):
    weights = xp.exp(-xp.sum(xp.exp(abs(p[:, None] - q[None])), axis=-1) / 20)
    return xp.sum(weights / xp.sum(weights, axis=1, keepdims=True) * q[:, 0], axis=1)


def after_the_points_move(xp, p, q):
    table = squares(xp, p, q)
    p += 1
    return xp.max(table, axis=0) + xp.min(squares(xp, p, q), axis=0)


IN_MANY_DIMENSIONS = {
    "nearest": lambda xp, p, q: xp.min(xp.sqrt(squares(xp, p, q)), axis=1),
    "its number": lambda xp, p, q: xp.argmin(squares(xp, p, q), axis=0),
    "total": lambda xp, p, q: xp.mean(squares(xp, p, q) * xp.max(p[:, None] * q[None], axis=-1)),
    "dominated": lambda xp, p, q: xp.any(xp.all(p[:, None] < q[None] + 0.5, axis=-1), axis=1),
    "patches": lambda xp, p, q: xp.min(xp.sum(abs(p[:, None, :18, None] - q[None, :, None, :17]), axis=(2, 3)), axis=1),
    "weighted mean": weighted_mean,
    "moved": after_the_points_move,
}


@pytest.mark.slow(but_on=("numpy", "cpu"))
@pytest.mark.parametrize("for_a_gpu", [False, pytest.param(True, marks=pytest.mark.slow(but_on="numpy"))])
@pytest.mark.parametrize("name", IN_MANY_DIMENSIONS)
def test_a_large_table_of_long_totals_is_not_stored(backend, monkeypatch, name, for_a_gpu):
    data, program, found = (noise(300, 20), noise(210, 20)[::-1].copy()), IN_MANY_DIMENSIONS[name], []
    with shaped_for_a_gpu() if for_a_gpu else contextlib.nullcontext(), monkeypatch.context() as patch:
        machine = Machine.of(backend)._replace(most_table_bytes=10_000)
        patch.setattr(Machine, "of", lambda queue: machine)
        patch.setattr(scope, "_plans", {})
        arrays = [*map(accel.asarray, data)]
        assert spent(lambda: found.append(program(xp, *arrays)))[2] < 300 * 210
    assert_allclose(found[0].to_numpy(), program(np, *data), rtol=1e-5)


@pytest.mark.slow(but_on="numpy")
@pytest.mark.parametrize(("shape", "axis"), [((419,), None), ((419, 3), 0), ((3, 419), None), ((4, 40, 3), None)])
def test_a_long_search_finds_the_first_of_ties_and_of_nans(backend, monkeypatch, shape, axis):
    monkeypatch.setattr(_searching, "LONGEST_SEARCH", 100)
    rng = np.random.default_rng(0)
    ties, nans, last = rng.integers(0, 100, (3, *shape)).astype(np.float32)
    nans[nans == 7], last.flat[-1] = np.nan, 4000
    for data in (ties, nans, last):
        x = accel.asarray(data)
        first, kept = accel.fuse(lambda x: (xp.argmax(x + 1, axis=axis), xp.argmin(-x, axis=axis, keepdims=True)))(x)
        assert_array_equal(first.to_numpy(), np.argmax(data, axis), strict=True)
        assert_array_equal(kept.to_numpy(), np.argmax(data, axis, keepdims=True), strict=True)


def test_a_loop_that_iterates_on_a_broadcast_stops_compiling():
    def iterate(xp, x, trips):
        c = z = 0.2 * x[:, None] - 0.1 * x
        for _ in range(trips):
            z = z * z + c
            assert xp.max(z) < 2
        found.append(z)

    x, found = accel.asarray(data := noise(20), backend="numpy"), []
    spent(iterate, xp, x, 5)
    assert spent(iterate, xp, x, 20)[1] == 0
    iterate(np, data, 20)
    assert_allclose(found[1].to_numpy(), found[2], atol=1e-6)


STATEMENTS = (
    *("{d} = {v}[:, None] - {w}", "{d} = {e} + {v}", "{d} = xp.zeros_like({e})", "{d} = xp.meshgrid({v}, {w})[1] + 1"),
    *("{d} = xp.broadcast_to({v}, (6, 6)) - 1", "{d} = {e}.T", "{d} = {e} + xp.zeros_like({e})", "{v} = {w} + 1"),
    *("{d} += {v}", "{d} -= {e}.T", "{d}[{d} > 2] = 1", "{d}[...] = {v}", "{d}[None] = {e} + 1", "{d}[1] = {v}"),
    *("{v} += 1", "{v}[2:] = {w}[:-2] + 0", "{v} = xp.max({d}, axis=0)", "{v} = rows[{k}]", "rows[{k}] += {v}"),
    *["seen.append(int(xp.max({d})))", "seen.append(int({v}[1]))"] * 3,
)


@pytest.mark.slow(but_every=20)
@pytest.mark.parametrize("seed", range(100))
def test_random_programs_that_read_values_between_broadcasts(seed):
    pick = random.Random(seed).choice
    lines = ["v, w = rows[3], rows[6] + 0", "d, e = v[:, None] + w, w[:, None] * v"]
    lines += [
        pick(STATEMENTS).format(d=pick("de"), e=pick("de"), v=pick("vw"), w=pick("vw"), k=pick(range(8)))
        for _ in range(14)
    ]
    text, data = "\n".join(lines), np.random.default_rng(seed).integers(-4, 5, (8, 6))
    ours = {"xp": xp, "rows": accel.asarray(data, backend="numpy"), "seen": []}
    with accel.fuse():
        exec(text, ours)
    exec(text, theirs := {"xp": np, "rows": data, "seen": []})
    for name in ("rows", "seen", *"devw"):
        assert_array_equal(np.asarray(ours[name]), theirs[name], f"{name} of\n{text}")
