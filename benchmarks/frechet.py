"""Fréchet distances: a batch beside hand-written CUDA, whole calls of each kind, a search, and Numba."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import accel
from accel.algorithms import frechet
from accel.algorithms.frechet import _api, _kinds

from . import _cuda
from ._measure import Bench, Bound, Share, check_close

BY_HAND = "frechet.cu"
POINTS = 1024


def walks(*shape: int, dtype: Any = np.float64) -> Any:
    """Pulled back towards their start, so that the end points seldom decide the distance."""
    points = np.random.default_rng(1).standard_normal((*shape, 2), dtype).cumsum(axis=-2)
    return points - 0.9 * points[..., -1:, :] * np.linspace(0, 1, shape[-1], dtype=dtype)[:, None]


def plain_loop(p: Any, q: Any) -> float:
    row = np.full(len(q), np.inf)
    for i in range(len(p)):
        left, diagonal = np.inf, 0.0 if i == 0 else np.inf
        for j in range(len(q)):
            square = (p[i, 0] - q[j, 0]) ** 2 + (p[i, 1] - q[j, 1]) ** 2
            left = max(square, min(left, min(diagonal, row[j])))
            diagonal, row[j] = row[j], left
    return np.sqrt(row[-1])


def by_hand(bench: Bench, work: str, pairs: Any) -> Any:
    import cupy

    kernel = _cuda.raw_kernel("frechet.cu", "frechet", "-DSTRIP=32")
    p, q, out = cupy.asarray(pairs[:, 0]), cupy.asarray(pairs[:, 1]), cupy.empty(len(pairs), np.float32)
    launch = partial(kernel, (len(pairs),), (32,), (p, q, out, np.int32(POINTS), np.int32(POINTS)))
    bench.time(work, BY_HAND, lambda: (launch(), out.get()), _cuda.synchronize, runs=15)
    return out.get()


def batch(bench: Bench) -> None:
    """Both sides start from points on the device, and end with distances on the host."""
    pairs = walks(bench.size(8192, 16), 2, POINTS, dtype=np.float32)
    work = f"discrete Fréchet, {len(pairs):,} pairs of {POINTS:,} points"
    expected = by_hand(bench, work, pairs) if _cuda.is_here(bench) else [plain_loop(*pairs[0])]
    for name in bench.backends:
        stack = accel.asarray(pairs, backend=name)
        solve = partial(frechet.distances, kind="discrete", dtype=np.float32, backend=name)
        check_close(solve(stack)[: len(expected)], expected, f"the distances of {name}", rtol=1e-6)
        bench.time(work, name, partial(solve, stack), runs=15, baseline=BY_HAND, targets=[Share(0.65, 1.0)])
        bench.time("the same from a NumPy array", name, partial(solve, pairs), runs=3)


def star(n: int, seed: int) -> Any:
    radii = np.random.default_rng(seed).uniform(0.3, 1, n)
    return (radii * np.exp(2j * np.pi * np.arange(n) / n)).view(float).reshape(n, 2)


def spiral(n: int, turns: float) -> Any:
    """Its triangles form one long chain, which gives the most levels of products."""
    angles = np.linspace(0, 2 * np.pi * turns, n // 2)
    outer, inner = ((angles + width) / angles[-1] * np.exp(1j * angles) for width in (6, 2))
    return np.concatenate([outer, inner[::-1]]).view(float).reshape(n, 2)


def combs(n: int) -> Any:
    """With teeth up and teeth down: the outlines are close, and the interiors are not."""
    teeth = [(2 * k + x, y) for k in range(n // 4) for x, y in ((0, 1), (0, 99), (1, 99), (1, 1))]
    comb = np.array([(0, 0), *teeth[1:-1], (teeth[-1][0], 0)], float)
    return comb, comb * [1, -1] + [0.3, 99]


def whole_call(bench: Bench, work: str, solve: Callable[..., Any], **options: Any) -> None:
    """No other code is at hand for these kinds, so the reference is the cpu backend."""
    expected = solve(backend="cpu")
    for name in bench.backends:
        check_close(solve(backend=name), expected, f"{work} on {name}", rtol=1e-6)
        bench.time(work, name, partial(solve, backend=name), unit="s", runs=3, warm=True, **options)


def polygons(bench: Bench) -> None:
    n = bench.size(100, 12)
    pairs = {"stars": (star(n, 1), star(n, 2)), "spirals": (spiral(n, n / 33), spiral(n, n / 40)), "combs": combs(n)}
    for shape, pair in pairs.items():
        solve = partial(frechet.distance, *pair, kind="polygon", tolerance=1e-6)
        whole_call(bench, f"`polygon`, two {shape} of {n} vertices", solve, targets=[Bound(2, 0.3)])


def large(bench: Bench) -> None:
    n, tracks, footprints = bench.size((100_000, 200, 50), (200, 4, 3))
    rng, angles = np.random.default_rng(2), np.linspace(0, 2 * np.pi, n, endpoint=False)
    shore = ((20_000 + 2000 * np.sin(7 * angles)) * np.exp(1j * angles)).view(float).reshape(-1, 2) + 5e6
    pair = shore, shore + rng.normal(0, 1, shore.shape)
    for kind in ("discrete", "continuous", "discrete-closed", "closed"):
        whole_call(bench, f"`{kind}`, {n:,} vertices", partial(frechet.distance, *pair, kind))
    solve = partial(frechet.distance_matrix, walks(tracks, 100))
    whole_call(bench, f"`continuous`, all pairs of {tracks} curves of 100", solve)
    solve = partial(frechet.distance_matrix, [star(12, seed) for seed in range(footprints)], "polygon")
    whole_call(bench, f"`polygon`, all pairs of {footprints} stars of 12", solve)


def trips(count: int, seed: int) -> list[Any]:
    """Of 40 to 80 fixes, 100 m apart. They start within a few kilometres of one another, so most overlap."""
    rng = np.random.default_rng(seed)
    headings = rng.uniform(0, 2 * np.pi, (count, 1)) + rng.normal(0, 0.4, (count, 80)).cumsum(axis=1)
    paths = rng.normal(0, 2000, (count, 1, 2)) + 100 * np.stack([np.cos(headings), np.sin(headings)], 2).cumsum(axis=1)
    return [path[:length] for path, length in zip(paths, rng.integers(40, 81, count), strict=True)]


def filled_table(queries: list[Any], tracks: list[Any], backend: str) -> Any:
    """As the command fills it: each curve goes to the device once, and a million pairs share their launches."""
    total = len(queries) + len(tracks)
    curves = _api.pack(queries + tracks, str, total, "continuous", float, backend)
    table = np.empty(len(queries) * len(tracks))
    for first in range(0, len(table), _api.PAIRS_AT_ONCE):
        places = np.arange(first, min(first + _api.PAIRS_AT_ONCE, len(table)))
        pairs = np.stack(np.divmod(places, len(tracks)), axis=1) + np.array([0, len(queries)])
        table[places] = _kinds.KINDS["continuous"].distances(curves, pairs, 1e-9)
    return table.reshape(len(queries), -1)


def nearest(bench: Bench) -> None:
    """Both sides start from lists of NumPy arrays. The table takes long, so a tenth of its rows are filled, once."""
    queries, tracks = (trips(count, seed) for seed, count in enumerate(bench.size((1000, 20_000), (20, 30))))
    work, rows = f"the nearest of {len(tracks):,} tracks, for each of {len(queries):,}", len(queries) // 10
    for name in bench.backends:
        filled_table(queries[:2], tracks, name)
        start = time.perf_counter()
        table = filled_table(queries[:rows], tracks, name)
        seconds = time.perf_counter() - start
        search = partial(frechet.matches, queries, tracks, nearest=1, backend=name)
        _, found, distances = search()
        check_close(found[:rows], table.argmin(axis=1), f"the nearest tracks on {name}")
        check_close(distances[:rows], table.min(axis=1), f"their distances on {name}", rtol=1e-8)
        bench.record(work, baseline := f"the table on {name}", [1e3 * seconds / rows], "ms")
        targets = [Share(20, 200)]
        bench.time(work, name, search, count=len(queries), runs=3, warm=True, baseline=baseline, targets=targets)


def on_cpu(bench: Bench) -> None:
    from numba import njit

    p, q = walks(2, 1000)
    work = "discrete Fréchet, a pair of 1,000 points"
    theirs, ours = partial(njit(plain_loop), p, q), partial(frechet.distance, p, q, kind="discrete", backend="cpu")
    check_close(ours(), theirs(), "the distance on cpu", rtol=1e-14)
    for who, times in bench.in_turns({"Numba": theirs, "cpu": ours}, 15).items():
        bench.record(work, who, [1e3 * each for each in times], "ms", baseline="Numba", targets=[Share(1)])
