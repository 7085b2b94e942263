"""accel.xp and accel.primitives beside CuPy's own routines; or, without CuPy, beside NumPy's."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import primitives, xp

from . import _cuda
from ._measure import Added, Bench, Share, Target, check_close, no_wait

BINS, SEGMENT = 256, 1000
# It takes a namespace and that namespace's arrays.
Routine = Callable[[Any, Any], Any]


class Work(NamedTuple):
    theirs: Routine
    # Where accel spells it differently.
    ours: Routine | None = None
    on_opencl: Share | None = None


OPERATIONS = {
    "`x + y`": Work(lambda ns, d: ns.add(d.x, d.y), on_opencl=Share(0.7, 1.0)),
    "`x * 2.0`": Work(lambda ns, d: d.x * 2.0),
    "`exp`": Work(lambda ns, d: ns.exp(d.x)),
    "`table + table[0]`": Work(lambda ns, d: d.table + d.table[0]),
    "`sum`": Work(lambda ns, d: ns.sum(d.x), on_opencl=Share(0.7, 1.0)),
    "`sum` of each row": Work(lambda ns, d: ns.sum(d.table, axis=1)),
    "`sum` of each column": Work(lambda ns, d: ns.sum(d.table, axis=0)),
    "`max`": Work(lambda ns, d: ns.max(d.x)),
    "`argmax`": Work(lambda ns, d: ns.argmax(d.x)),
    "`cumulative_sum`": Work(lambda ns, d: ns.cumsum(d.x), lambda ns, d: ns.cumulative_sum(d.x), Share(0.7, 1.0)),
    "`x[x > 0.5]`": Work(lambda ns, d: d.x[d.x > 0.5]),
    "`sort`": Work(lambda ns, d: ns.sort(d.x)),
    "`matmul`": Work(lambda ns, d: d.a @ d.b, on_opencl=Share(0.3, 0.6)),
}
PRIMITIVES = {
    "sort by key, float32": Work(
        lambda ns, d: ns.argsort(d.x, kind="stable"), lambda _, d: primitives.sort_by_key(d.x)[1], Share(0.3, 0.7)
    ),
    "sort by key, int32 with `bits=8`": Work(
        lambda ns, d: ns.argsort(d.small, kind="stable"), lambda _, d: primitives.sort_by_key(d.small, bits=8)[1]
    ),
    "exclusive scan": Work(lambda ns, d: ns.cumsum(d.x[:-1]), lambda _, d: primitives.exclusive_scan(d.x)[1:]),
    "compaction, half kept": Work(
        lambda _, d: d.x[d.flags], lambda _, d: primitives.compact(d.x, d.flags)[0][: d.kept]
    ),
    f"histogram, {BINS} bins": Work(
        lambda ns, d: ns.bincount(d.small, minlength=BINS), lambda _, d: primitives.histogram(d.small, BINS)
    ),
    f"sums of segments of {SEGMENT:,}": Work(
        lambda _, d: d.x.reshape(-1, SEGMENT).sum(axis=1), lambda _, d: primitives.reduce_segments(d.x, d.offsets)
    ),
}


def placed(host: dict[str, Any], namespace: Any) -> Any:
    arrays = {name: namespace.asarray(data) if isinstance(data, np.ndarray) else data for name, data in host.items()}
    side = math.isqrt(host["x"].size)
    return SimpleNamespace(**arrays, table=namespace.reshape(arrays["x"][: side * side], (side, side)))


def sample(result: Any) -> Any:
    """Evenly spaced elements, on the host."""
    flat = xp.reshape(result, (-1,)) if isinstance(result, accel.Array) else result.reshape(-1)
    part = flat[:: max(flat.size // 1000, 1)]
    return part.to_numpy() if isinstance(part, accel.Array) else part.get() if hasattr(part, "get") else part


def compare(
    bench: Bench, works: dict[str, Work], host: dict[str, Any], on_cupy: Sequence[Target], **timing: Any
) -> None:
    who, sync = ("CuPy", _cuda.synchronize) if _cuda.is_here(bench) else ("NumPy", no_wait)
    peer = importlib.import_module(who.lower())
    theirs = reference = placed(host, peer)
    if peer is np:
        # Its running sum in float32 stops growing at 2**24.
        reference = placed(host | {"x": host["x"].astype(float)}, np)
    expected = {title: sample(work.theirs(peer, reference)) for title, work in works.items()}
    for title, work in works.items():
        bench.time(title, who, partial(work.theirs, peer, theirs), sync, runs=5, **timing)
    for name in bench.backends:
        with accel.use(name) as backend:
            ours = placed(host, xp)
            for title, work in works.items():
                call, is_float = partial(work.ours or work.theirs, xp, ours), expected[title].dtype.kind == "f"
                check_close(sample(call()), expected[title], f"{title} on {name}", rtol=1e-3 * is_float)
                targets = {"cupy": on_cupy, "opencl": list(filter(None, [work.on_opencl]))}.get(name, ())
                targets = targets if who == "CuPy" else ()
                bench.time(title, name, call, backend.synchronize, runs=5, baseline=who, targets=targets, **timing)


def operands(size: int, side: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    (x, y), (a, b) = rng.random((2, size), np.float32), rng.random((2, side, side), np.float32)
    return {"x": x, "y": y, "a": a, "b": b}


def large(bench: Bench) -> None:
    compare(bench, OPERATIONS, operands(*bench.size((10**8, 4096), (10**4, 64))), [Share(0.95)], calls=10)


def small(bench: Bench) -> None:
    works = {title: work._replace(on_opencl=None) for title, work in OPERATIONS.items()}
    compare(bench, works, operands(1024, 32), [Added(3)], calls=100, unit="µs")


def of_primitives(bench: Bench) -> None:
    size, rng = bench.size(10**8, 10**4), np.random.default_rng(0)
    x, keys = rng.random(size, np.float32), rng.integers(0, BINS, size, np.int32)
    flags, offsets = x < 0.5, np.arange(0, size + 1, SEGMENT)
    host = {"x": x, "small": keys, "flags": flags, "kept": int(np.count_nonzero(flags)), "offsets": offsets}
    compare(bench, PRIMITIVES, host, [])
