"""The transforms. Each is one of four over several axes, of an array that has been cut or padded to its lengths."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Literal

from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import DType, complex_dtype, computing_dtype, part_dtype
from ..._base.layout import Shape
from ..._copying import converted, dense, duplicate, filled
from ..._creation import default_float
from ..._runtime.taping import heard
from .._elementwise import conj
from .._handing_over import Form, by_library
from .._operands import ANY, FLOATS, ORDERED, as_axes, begin

Norm = Literal["backward", "ortho", "forward"]
Integers = Sequence[int] | None
_OPPOSITE: dict[str, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(x: Array, shape: Shape) -> Array:
    if shape == x._shape:
        return x
    common = tuple(slice(min(both)) for both in zip(shape, x.shape, strict=True))
    if (kept := x._view(common)).shape == shape:
        return kept
    padded = filled(x.backend, shape, x.dtype.type(0))
    padded[common] = kept
    return padded


def _lengths(kind: str, x: Array, s: Sequence[int | None] | None, axes: tuple[int, ...]) -> Shape:
    """The signal's length along each axis. In `s`, None stands for the default, and -1 for the axis's own length."""
    if s is not None and len(s) != len(axes):
        raise ValueError(f"the lengths {tuple(s)} and the axes {axes} differ in number")
    lengths = []
    for axis, length in zip(axes, s or (None,) * len(axes), strict=True):
        if length is None and kind == "irfftn" and axis == axes[-1]:
            length = 2 * (x._shape[axis] - 1)
        elif length is None or length == -1:
            length = x._shape[axis]
        if operator.index(length) < 1:
            raise ValueError(f"a transform has at least one point, but this would have {length} along axis {axis}")
        lengths.append(operator.index(length))
    return tuple(lengths)


@functools.lru_cache(256)
def _forms(kind: str, shape: Shape, real: DType, s: Shape, axes: Shape) -> tuple[Form, Form]:
    """Of the transform's operand, and of its result."""
    lengths = dict(zip(axes, s, strict=True))
    signal = tuple(lengths.get(*each) for each in enumerate(shape))
    if kind in ("fftn", "ifftn"):
        return ((signal, complex_dtype(real)),) * 2
    spectrum = tuple(n // 2 + 1 if axis == axes[-1] else n for axis, n in enumerate(signal)), complex_dtype(real)
    return ((signal, real), spectrum) if kind == "rfftn" else (spectrum, (signal, real))


def _transform(name: str, x: Array, s: Sequence[int | None] | None, axes: Integers, norm: Norm) -> Array:
    kind = name.removesuffix("n") + "n"
    begin(f"fft.{name}", x, kinds=ORDERED if kind == "rfftn" else ANY)
    if norm not in _OPPOSITE:
        raise ValueError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    axes = as_axes(tuple(range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes), x.ndim)
    s = _lengths(kind, x, s, axes)
    real = part_dtype(computing_dtype(x._dtype)) if x._dtype.kind in FLOATS else default_float(x.backend)
    if not axes and kind in ("rfftn", "irfftn"):
        raise ValueError(f"xp.fft.{name} needs an axis to transform")
    (shape, dtype), result = _forms(kind, x._shape, real, s, axes)
    if not axes:
        return duplicate(x, dtype)
    if 0 in shape:
        return allocate(x.backend, *result)
    x = converted(_resized(x, shape), dtype)
    return heard(f"fft.{kind}", functools.partial(_carried_out, kind, result))(x, s=s, axes=axes, norm=norm)


def _carried_out(kind: str, result: Form, x: Array, *, s: Shape, axes: Shape, norm: Norm) -> Array:
    x = dense(x)
    if found := by_library(f"fft.{kind}", [x], [result], {"s": s, "axes": axes, "norm": norm}):
        return found[0]
    from .._kernels.fourier import transform

    return transform(kind, x, s, axes, norm)


def _along(name: str, x: Array, n: int | None, axis: int, norm: Norm) -> Array:
    if n == -1:
        raise ValueError("a transform has at least one point, not -1")
    return _transform(name, x, (n,), (axis,), norm)


def fft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The discrete Fourier transform along an axis, which is first cut, or padded with zeros, to n points.

    `norm` names the direction that is divided by n. With "ortho", both are divided by its square root.
    """
    return _along("fft", x, n, axis, norm)


def ifft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `fft`."""
    return _along("ifft", x, n, axis, norm)


def rfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The first `n // 2 + 1` terms of a real signal's `fft`. The others are their conjugates."""
    return _along("rfft", x, n, axis, norm)


def irfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `rfft`, for a signal of n points. By default n is even."""
    return _along("irfft", x, n, axis, norm)


def hfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The real spectrum of a Hermitian signal of n points, from its first half."""
    begin("fft.hfft", x)
    return irfft(conj(x) if x.dtype.kind == "c" else x, n=n, axis=axis, norm=_OPPOSITE.get(norm, norm))


def ihfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `hfft`."""
    begin("fft.ihfft", x, kinds=ORDERED)
    return conj(rfft(x, n=n, axis=axis, norm=_OPPOSITE.get(norm, norm)))


def fftn(x: Array, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> Array:
    """`fft` along these axes, or all, with the lengths s."""
    return _transform("fftn", x, s, axes, norm)


def ifftn(x: Array, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> Array:
    """The inverse of `fftn`."""
    return _transform("ifftn", x, s, axes, norm)


def rfftn(x: Array, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> Array:
    """`rfft` along the last of the axes, and `fft` along the others."""
    return _transform("rfftn", x, s, axes, norm)


def irfftn(x: Array, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> Array:
    """The inverse of `rfftn`, for a signal with the lengths s."""
    return _transform("irfftn", x, s, axes, norm)
