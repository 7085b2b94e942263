"""Sparse products and conjugate gradients, in float64: on a GPU beside CuPy's, and on the CPU beside SciPy's."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import accel
from accel import Array, sparse

from . import _cuda
from ._measure import Bench, Share, check_close, for_backend
from .baselines.sparse_peers import WithCuPy, WithSciPy

OF_CUPY = [Share(0.8, 0.95, of="cupy")]


class WithAccel:
    on_host = staticmethod(Array.to_numpy)

    def __init__(self, matrix: Any, x: Any, name: str) -> None:
        self._a, self.x = sparse.csr_array(matrix, backend=name), accel.asarray(x, backend=name)
        self.sync = self._a.backend.synchronize

    def product(self) -> Array:
        return self._a @ self.x

    def cg(self, iterations: int) -> Array:
        return sparse.cg(self._a, self.x, rtol=0, maxiter=iterations)[0]


def laplacian(side: int, dimensions: int) -> Any:
    """Written row by row, which takes a fraction of the time of `scipy.sparse.kronsum`."""
    nodes, steps = np.arange(side**dimensions, dtype=np.int32), [side**axis for axis in range(dimensions)]
    offsets = np.int32(sorted([0, *steps, *(-step for step in steps)]))
    present = np.ones((side,) * dimensions + (len(offsets),), bool)
    for axis in range(dimensions):
        along = np.moveaxis(present, axis, 0)
        along[0, ..., axis] = along[-1, ..., -1 - axis] = False
    present = present.reshape(len(nodes), -1)
    values = np.broadcast_to(np.where(offsets, -1.0, 2.0 * dimensions), present.shape)[present]
    indptr = np.concatenate([[0], np.cumsum(present.sum(axis=1))], dtype=np.int32)
    return scipy.sparse.csr_array((values, (nodes[:, None] + offsets)[present], indptr), shape=(len(nodes),) * 2)


def power_law(size: int, name: str) -> Any:
    """Row r has a share of the entries in proportion to r ** -0.75. The device sorts them quicker than SciPy."""
    draw, count = np.random.default_rng(0), 16 * size
    rows, columns = (size * draw.random(count) ** 4).astype(np.int32), draw.integers(size, size=count, dtype=np.int32)
    return sparse.csr_array((draw.random(count), (rows, columns)), shape=(size, size), backend=name).to_scipy()


def compare(bench: Bench, peer: str | None, what: str, matrix: Any, product: Any, cg: Any, long: bool = True) -> None:
    """`product` and `cg` are lists of the targets, and `cg` is None if there is no solve."""
    varied = np.random.default_rng(1).random(matrix.shape[0])
    # CuPy stops at its default tolerance, which a small system would reach.
    iterations, expected, solution = bench.size(200, 8), matrix @ varied, None
    for who in [peer] * bool(peer) + bench.backends:
        each = {"CuPy": WithCuPy, "SciPy": WithSciPy}.get(who, partial(WithAccel, name=who))(matrix, varied.copy())
        check_close(each.on_host(each.product()), expected, f"{what} on {who}", rtol=1e-10, atol=1e-12)
        each.x[...] = 1

        def options(targets: Any, who: str = who) -> dict[str, Any]:
            mine = targets if (who, peer) == ("cpu", "SciPy") else for_backend(who, targets, OF_CUPY * long)
            return {"baseline": peer, "targets": mine, "runs": 5}

        bench.time(f"a product: {what}", who, each.product, each.sync, calls=20, **options(product))
        if cg is not None:
            found = each.on_host(each.cg(iterations))
            solution = found if solution is None else solution
            check_close(found, solution, f"cg on {who}", rtol=1e-5)
            work = f"{iterations} iterations of cg: {what}"
            bench.time(work, who, partial(each.cg, iterations), each.sync, warm=True, **options(cg))


def run(bench: Bench) -> None:
    peer, side = "CuPy" if _cuda.is_here(bench) else None, bench.size(256, 24)
    compare(bench, peer, f"{side}³", laplacian(side, 3), [Share(0.85, 1.1)], [Share(1.0, 1.4)])
    compare(bench, peer, f"{side}²", laplacian(side, 2), [], [Share(3, 10)], long=False)
    graph = power_law(bench.size(1 << 22, 1 << 10), bench.backends[0])
    compare(bench, peer, "a power law", graph, [Share(0.6, 1.0)], None)


def on_cpu(bench: Bench) -> None:
    side = bench.size(256, 24)
    compare(bench, "SciPy", f"{side}²", laplacian(side, 2), [], [Share(1.0, 2)])
    compare(bench, "SciPy", "a power law", power_law(bench.size(1 << 17, 1 << 10), "cpu"), [], None)
