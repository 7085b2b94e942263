"""The Boolean product: on a GPU beside hand-written CUDA, and on one core beside M4RI. And a closure."""

from __future__ import annotations

import ctypes
import ctypes.util
import operator
import os
from functools import partial
from unittest import mock

import numpy as np

import accel
from accel.algorithms.reachability import BitMatrix, _closure, matmul

from . import _cuda
from ._measure import Bench, Bound, Call, Share, check_close, for_backend

BY_HAND = "bitmatmul.cu"
# Products queued between two waits on a GPU.
QUEUED = 10


def half_full_product(side: int) -> float:
    """The density of two matrices whose product is half ones, so that a wrong entry shows."""
    return float(np.sqrt(np.log(2) / side))


def random_words(side: int, density: float, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    if density == 0.5:
        return rng.integers(0, 2**32, (side, side // 32), np.uint32)
    words, places = np.zeros(side * side // 32, np.uint32), rng.integers(0, side * side, round(density * side * side))
    np.bitwise_or.at(words, places // 32, (1 << places % 32).astype(np.uint32))
    return words.reshape(side, -1)


def on(backend: str, words: np.ndarray) -> BitMatrix:
    return BitMatrix.from_words(accel.asarray(words, backend=backend), 32 * words.shape[1])


def upper_triangle(words: np.ndarray) -> np.ndarray:
    rows, columns = np.ogrid[: words.shape[0], : words.shape[1]]
    return words & (0xFFFFFFFF << np.clip(rows - 32 * columns, 0, 32)).astype(np.uint32)


def check_rows(product: np.ndarray, left: np.ndarray, right: np.ndarray, who: str) -> None:
    """Every 97th row must be the union of the rows of `right` that its row of `left` selects."""
    selections = np.unpackbits(left[::97].copy().view(np.uint8), axis=1, bitorder="little").astype(bool)
    check_close(product[::97], [np.bitwise_or.reduce(right[rows]) for rows in selections], f"the product of {who}")


def by_hand(name: str, grid: tuple[int, int], a: BitMatrix, b: BitMatrix) -> tuple[Call, np.ndarray]:
    """The launch and its result."""
    import cupy

    kernel, out = _cuda.raw_kernel("bitmatmul.cu", name), cupy.empty_like(a.words.native)
    launch = partial(kernel, grid, (256,), (a.words.native, b.words.native, out, np.int32(a.shape[0])))
    launch()
    return launch, out.get()


def run(bench: Bench) -> None:
    side, expected = bench.size(16384, 1024), None
    work, alone = f"Boolean product, {side}³", "one product alone"
    left, right = (random_words(side, half_full_product(side), seed) for seed in (1, 2))
    upper = upper_triangle(left), upper_triangle(right)
    if _cuda.is_here(bench):
        a, b = on("cupy", left), on("cupy", right)
        # The tensor-core baseline is handed B transposed, and is not charged for that.
        transposed = b.T
        launch, expected = by_hand("bitmatmul", (side // 256, side // 128), a, transposed)
        russians, also_expected = by_hand("bitmatmul_russians", (side // 1024,) * 2, a, b)
        check_close(also_expected, expected, "the product by Four Russians")
        bench.time(work, BY_HAND, launch, _cuda.synchronize, calls=QUEUED)
        bench.time(alone, BY_HAND, launch, _cuda.synchronize, runs=21)
        bench.time("without tensor cores", BY_HAND, russians, _cuda.synchronize, calls=QUEUED)
    for name in bench.backends:
        factors, sync = (on(name, left), on(name, right)), accel.get_backend(name).synchronize
        multiply = partial(operator.matmul, *factors)
        check_rows(product := multiply().words.to_numpy(), left, right, name)
        if expected is not None:
            check_close(product, expected, f"the product of {name}")
        targets = for_backend(name, [Share(0.7, 1.2)], [Share(0.6, 0.9, of="cupy")])
        bench.time(work, name, multiply, sync, calls=QUEUED, baseline=BY_HAND, targets=targets)
        bench.time(alone, name, multiply, sync, runs=21, baseline=BY_HAND)
        multiply = partial(matmul, *factors, triangular=True)
        check_rows(multiply().words.to_numpy(), *upper, f"{name}, on triangles")
        bench.time("with `triangular=True`", name, multiply, sync, calls=QUEUED)


def m4ri_seconds(bench: Bench, side: int) -> list[float]:
    """By the quicker of two routines. It adds by XOR, so only its speed compares, which no entry affects."""
    library = ctypes.CDLL(ctypes.util.find_library("m4ri"))
    library.mzd_init.restype = ctypes.c_void_p
    a, b, out = (ctypes.c_void_p(library.mzd_init(side, side)) for _ in range(3))
    library.mzd_randomize(a)
    library.mzd_randomize(b)
    routines = library.mzd_mul, library.mzd_mul_m4rm
    return min((bench.sample(partial(routine, out, a, b, 0), runs=3) for routine in routines), key=np.median)


def on_cpu(bench: Bench) -> None:
    os.environ |= {"ACCEL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    side = bench.size(8192, 512)
    work = f"Boolean product, {side}³ on one core"
    bench.record(work, "M4RI", [1e3 * each for each in m4ri_seconds(bench, side)], "ms")
    for title, density in ((work, 0.5), ("the same, of sparse matrices", half_full_product(side))):
        left, right = (random_words(side, density, seed) for seed in (1, 2))
        multiply = partial(operator.matmul, on("cpu", left), on("cpu", right))
        check_rows(multiply().words.to_numpy(), left, right, "cpu")
        bench.time(title, "cpu", multiply, runs=3, warm=True, baseline="M4RI", targets=[Share(0.7)])


def closure(bench: Bench) -> None:
    """A path whose nodes are numbered at random. The baseline is repeated squaring, which dense graphs get."""
    nodes = bench.size(20000, 500)
    order = np.random.default_rng(0).permutation(nodes)
    path, place = BitMatrix.from_edges(np.c_[order[:-1], order[1:]], nodes, "cpu"), np.argsort(order)
    work = f"the closure of a path of {nodes:,} nodes"
    rows = BitMatrix.from_words(accel.asarray(path.closure().words[::97], copy=True), nodes)
    check_close(rows.to_dense(), place[::97, None] < place, "the closure")
    with mock.patch.object(_closure, "_suits_squaring", return_value=True):
        BitMatrix.from_edges([(0, 1)], nodes // 8, "cpu").closure()
        bench.time(work, "squaring", path.closure, unit="s", runs=1, warm=True)
    bench.time(work, "cpu", path.closure, unit="s", runs=5, warm=True, baseline="squaring", targets=[Bound(3, 0.5)])
