"""xp.fft and xp.linalg beside CuPy's; or, without CuPy, beside NumPy's. All is float32 or complex64."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import xp

from . import _cuda
from ._measure import Bench, Share, check, no_wait

Shape = tuple[int, ...]
_ELSE_ON_CUPY = {"cupy": Share(0.95)}
_ON_EVERY_GPU = dict.fromkeys(("cupy", "opencl", "jax"), Share(2, 10))


class Work(NamedTuple):
    title: str
    shape: Shape
    quick_shape: Shape
    # Each takes a namespace and an array of it. `error` also takes the result, and gives an array that should be 0.
    call: Callable[[Any, Any], Any]
    error: Callable[[Any, Any, Any], Any]
    targets: dict[str, Share]
    # "complex", "real", or "definite" for symmetric matrices that are far from singular.
    kind: str = "definite"


def _on_opencl(must: float, aim: float) -> dict[str, Share]:
    return _ELSE_ON_CUPY | {"opencl": Share(must, aim)}


def _terms_error(axes: tuple[int, ...], ns: Any, x: Any, spectrum: Any) -> Any:
    """Two terms of each transform, by the definition."""
    errors = []
    for share in (0.05, 0.37):
        total, found = x, spectrum
        for axis in reversed(axes):
            length, k = x.shape[axis], int(share * x.shape[axis])
            wave = np.exp(-2j * np.pi * (k * np.arange(length) % length) / length).astype(np.complex64)
            total, found = ns.sum(total * ns.asarray(wave), axis=-1), found[..., k]
        errors.append((total - found) / ns.sqrt(ns.mean(abs(spectrum) ** 2)))
    return ns.stack(errors)


def _transform(
    title: str, shape: Shape, quick: Shape, rank: int, targets: dict[str, Share], real: bool = False
) -> Work:
    axes, name = tuple(range(len(shape) - rank, len(shape))), "rfftn" if real else "fftn"
    error, kind = partial(_terms_error, axes), "real" if real else "complex"
    return Work(title, shape, quick, lambda ns, x: getattr(ns.fft, name)(x, axes=axes), error, targets, kind)


def _linalg(name: str) -> Callable[[Any, Any], Any]:
    return lambda ns, a: getattr(ns.linalg, name)(a)


def _inverse_error(ns: Any, a: Any, inverse: Any) -> Any:
    return a @ inverse - ns.eye(a.shape[-1], dtype=a.dtype)


def _eigh_error(ns: Any, a: Any, found: Any) -> Any:
    return (found[1] * found[0][..., None, :]) @ found[1].swapaxes(-1, -2) - a


def _svd_error(ns: Any, a: Any, found: Any) -> Any:
    return (found[0] * found[1][..., None, :]) @ found[2] - a


_LARGE, _STACK = ((4096, 4096), (48, 48)), ((2**18, 3, 3), (64, 3, 3))
TRANSFORMS = (
    _transform("`fft`, 65,536 rows of 1,024", (65536, 1024), (32, 1024), 1, _on_opencl(0.5, 0.9)),
    _transform("`fftn`, 4096²", (4096, 4096), (128, 128), 2, _on_opencl(0.5, 0.9)),
    _transform("`fftn`, 256³", (256, 256, 256), (8, 8, 8), 3, _on_opencl(0.5, 0.9)),
    _transform("`fft`, 65,536 rows of 1,000", (65536, 1000), (32, 1000), 1, _on_opencl(0.3, 0.7)),
    _transform("`fft`, 65,536 rows of 1,009", (65536, 1009), (32, 1009), 1, _on_opencl(0.3, 0.7)),
    _transform("`rfftn`, 4096²", (4096, 4096), (128, 128), 2, _ELSE_ON_CUPY, real=True),
)
FACTORISATIONS = (
    Work("`cholesky`, 4096²", *_LARGE, _linalg("cholesky"), lambda _, a, c: c @ c.T - a, _on_opencl(0.3, 0.7)),
    Work(
        "`solve`, 4096², for one vector",
        *_LARGE,
        lambda ns, a: ns.linalg.solve(a, a[0]),
        lambda ns, a, x: (a @ x - a[0]) / ns.sqrt(ns.sum(x * x)),
        _on_opencl(0.3, 0.7),
        "real",
    ),
    Work("`qr`, 4096²", *_LARGE, _linalg("qr"), lambda _, a, qr: qr[0] @ qr[1] - a, _on_opencl(0.3, 0.7), "real"),
    Work("`inv`, 4096²", *_LARGE, _linalg("inv"), _inverse_error, _ELSE_ON_CUPY),
)
STACKS = (
    Work("`inv`, 2¹⁸ of 3 by 3", *_STACK, _linalg("inv"), _inverse_error, _ON_EVERY_GPU),
    Work("`svd`, 2¹⁸ of 3 by 3", *_STACK, _linalg("svd"), _svd_error, _ON_EVERY_GPU, "real"),
    # Last, since some versions of cuSOLVER refuse a very large stack.
    Work("`eigh`, 2¹⁸ of 3 by 3", *_STACK, _linalg("eigh"), _eigh_error, _ON_EVERY_GPU),
)


def _operand(kind: str, shape: Shape) -> Any:
    rng = np.random.default_rng(0)
    if kind == "complex":
        return (rng.random((*shape, 2), np.float32) - 0.5).view(np.complex64)[..., 0]
    a = rng.random(shape, np.float32) - 0.5
    return a if kind == "real" else (a + a.mT) / shape[-1] + 2 * np.eye(shape[-1], dtype=np.float32)


def _measure(
    bench: Bench, work: Work, who: str, ns: Any, host: Any, sync: Callable[[], object], **options: Any
) -> None:
    call = partial(work.call, ns, x := ns.asarray(host))
    error = float(abs(work.error(ns, x, call())).max())
    check(error < 2e-3, f"{work.title} on {who} is off by {error}")
    bench.time(work.title, who, call, sync, runs=5, calls=2 if work in FACTORISATIONS else 10, **options)


def _compare(bench: Bench, works: tuple[Work, ...]) -> None:
    who, sync = ("CuPy", _cuda.synchronize) if _cuda.is_here(bench) else ("NumPy", no_wait)
    for work in works:
        host = _operand(work.kind, bench.size(work.shape, work.quick_shape))
        _measure(bench, work, who, importlib.import_module(who.lower()), host, sync)
        for name in bench.backends:
            targets = [work.targets[name]] if who == "CuPy" and name in work.targets else []
            with accel.use(name) as backend:
                _measure(bench, work, name, xp, host, backend.synchronize, baseline=who, targets=targets)


def transforms(bench: Bench) -> None:
    _compare(bench, TRANSFORMS)


def factorisations(bench: Bench) -> None:
    _compare(bench, FACTORISATIONS)


def stacks(bench: Bench) -> None:
    _compare(bench, STACKS)
