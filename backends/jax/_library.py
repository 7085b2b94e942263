"""JAX. Each operation is one compiled function, from buffers to a buffer, with the views taken inside it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.linalg import LinAlgError

from accel._arrays.allocation import allocate
from accel._arrays.array import Array, over_buffer
from accel._base.dtypes import DType
from accel._base.layout import Shape, is_contiguous, row_strides
from accel._runtime.queues import Queue

from .. import _operations
from .._operations import Function
from . import _extensions
from ._buffers import Buffer, positions, restored, selected, viewed
from ._compiling import jit
from ._xla import MORE_EXACT

# JAX's other complex functions have other special values than the standard's.
_COMPLEX = "abs add conj equal isfinite isinf isnan multiply negative not_equal replace square subtract where"
# On a CPU, XLA adds up a product with a vector term by term, until the total absorbs them. Its sums are trees.
_LONGEST_VECTOR = 1 << 16
# The shape, strides and dtype of each operand, or None for a number.
_Layouts = tuple[tuple[Shape, Shape, DType] | None, ...]
_Options = tuple[tuple[str, object], ...]


def _correctly_rounded(function: Function, growth: int, *args: jax.Array) -> jax.Array:
    """On CUDA, XLA's float32 division and square root are approximate. By way of float64 they round as IEEE's do.

    LLVM would see through that, so the operands are multiplied by 4, which multiplies the result by `growth`.
    """

    def widened(*args: jax.Array) -> jax.Array:
        return (function(*(4 * x.astype(np.float64) for x in args)) / growth).astype(np.float32)

    return (
        lax.platform_dependent(*args, cuda=widened, default=function)
        if args[0].dtype == np.float32
        else function(*args)
    )


def _divide(a: jax.Array, b: jax.Array) -> jax.Array:
    # XLA would multiply by the reciprocal of a divisor that is broadcast, and 49 / 49 would not be 1.
    return _correctly_rounded(jnp.divide, 1, a, jnp.where(a != a, a, b))


def _extreme(name: str, _: object, x: jax.Array, *, axes: tuple[int, ...], dtype: DType) -> jax.Array:
    # On a CPU, XLA passes over the NaNs of a long array.
    found = getattr(x, name)(axes)
    return jnp.where((x != x).any(axes), dtype.type(np.nan), found) if dtype.kind == "f" else found


def _place(name: str, _: object, x: jax.Array, *, axes: tuple[int], dtype: DType) -> jax.Array:
    # On a GPU, JAX finds any of several NaNs, and not the first.
    missing = x != x
    return jnp.where(missing.any(axes), missing.argmax(axes[0]), getattr(x, name)(axes[0])).astype(dtype)


def _matmul(_: object, a: jax.Array, b: jax.Array) -> jax.Array:
    if a.dtype.char in "fF" and a.shape[-1] > _LONGEST_VECTOR and 1 in (a.shape[-2], b.shape[-1]):
        return (a[..., None] * b[..., None, :, :]).sum(-2)
    # On a GPU the default keeps only ten bits of a float32.
    return jnp.matmul(a, b, precision="highest")


def _float_divmod(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Python's, with NumPy's results for a divisor of zero. JAX's own lose the signs of zeros."""
    remainder = lax.rem(*jnp.broadcast_arrays(a, b))
    crossed = (remainder != 0) & ((b < 0) != (remainder < 0))
    quotient, ratio = jnp.round(_divide(a - remainder, b) - crossed), _divide(a, b)
    return (
        jnp.where(b == 0, ratio, jnp.where(quotient == 0, jnp.copysign(quotient, ratio), quotient)),
        jnp.where(remainder == 0, jnp.copysign(remainder, b), jnp.where(crossed, remainder + b, remainder)),
    )


def _not_in_halves(function: Function, x: Any) -> Any:
    return function(x.astype(jnp.promote_types(x.dtype, jnp.float32))).astype(x.dtype)


_ELEMENTWISE: dict[tuple[str, str], Function] = {
    **{(name, "f"): functools.partial(_not_in_halves, function) for name, function in MORE_EXACT.items()},
    ("abs", "c"): lambda z: jnp.hypot(z.real, z.imag),
    **{(name, "f"): getattr(lax, name) for name in _operations.SPECIAL},
    ("divide", "f"): _divide,
    ("floor_divide", "f"): lambda a, b: _float_divmod(a, b)[0],
    ("remainder", "f"): lambda a, b: _float_divmod(a, b)[1],
    ("reciprocal", "f"): lambda x: _divide(jnp.ones_like(x), x),
    ("sqrt", "f"): lambda x: _correctly_rounded(jnp.sqrt, 2, x),
    ("sign", "f"): lambda x: jnp.where(x == 0, 0, jnp.sign(x)),
    **{("floor_divide", kind): lambda a, b: jnp.where(b == 0, b, a // b) for kind in "iu"},
}
_OPERATIONS: dict[str, Function] = _operations.OPERATIONS | {
    **_extensions.OPERATIONS,
    "all": lambda _, x, *, axes, dtype: x.astype(bool).all(axes),
    "any": lambda _, x, *, axes, dtype: x.astype(bool).any(axes),
    **{name: functools.partial(_place, name) for name in ("argmin", "argmax")},
    **{name: functools.partial(_extreme, name) for name in ("min", "max")},
    "nonzero": lambda _, flags, *, size: jnp.nonzero(flags, size=size)[0].astype(np.int64),
    "matmul": _matmul,
}
_UPDATES: dict[str, Function] = {
    "assign": lambda old, source: jnp.broadcast_to(source.astype(old.dtype), old.shape),
    "scatter": lambda old, values, *indices, axis: old.at[_operations.selection(indices, axis)].set(values),
}


def _taken(layouts: _Layouts, values: Sequence[jax.Array], offsets: Sequence[int]) -> list[jax.Array]:
    return [x if form is None else selected(x, at, *form) for form, x, at in zip(layouts, values, offsets, strict=True)]


@functools.partial(jit, static_argnums=(0, 1, 2))
def _compute(
    function: Function,
    options: _Options,
    layouts: _Layouts,
    values: Sequence[jax.Array],
    offsets: Sequence[int],
    token: jax.Array,
) -> Any:
    return function(*_taken(layouts, values, offsets), **dict(options)), token + 1


@functools.partial(jit, static_argnums=(0, 1, 2), donate_argnums=3)
def _update(
    function: Function,
    options: _Options,
    layouts: Any,
    old: jax.Array,
    values: Sequence[jax.Array],
    offsets: Sequence[int],
    token: jax.Array,
) -> Any:
    new = function(*_taken(layouts, [old, *values], offsets), **dict(options))
    shape, strides, dtype = layouts[0]
    if is_contiguous(shape, strides):
        flat = lax.dynamic_update_slice(viewed(old, dtype), new.reshape(-1), offsets[:1])
    else:
        flat = viewed(old, dtype).at[positions(offsets[0], shape, strides)].set(new, unique_indices=True)
    return restored(flat, old), token + 1


def _apart(args: Sequence[object]) -> tuple[_Layouts, list[jax.Array], list[int]]:
    """The layouts, which are compiled in, and the buffers' values and the offsets, which are not."""
    layouts = tuple((x._shape, x._strides, x._dtype) if type(x) is Array else None for x in args)
    values = [x._buffer.value if type(x) is Array else x for x in args]
    return layouts, values, [x._offset if type(x) is Array else 0 for x in args]


@functools.cache
def _elementwise(name: str, kind: str) -> Function:
    return _ELEMENTWISE.get((name, kind)) or _operations.elementwise(jnp, name, kind)


@functools.cache
def _operation(name: str) -> Function:
    return functools.partial(_OPERATIONS[name], jnp)


@functools.cache
def _applied(function: Function) -> Function:
    return lambda *arrays, options: function(jnp, options, *arrays)


class Library:
    def __init__(self, backend: Any, queue: Queue) -> None:
        self._backend, self._queue = backend, queue

    def _compute(self, function: Function, *args: object, **options: object) -> Any:
        """An array, or a tuple of them if the function gives one."""
        backend = self._backend
        with backend._working():
            found, token = _compute(function, tuple(options.items()), *_apart(args), backend._token)
            values = found if isinstance(found, tuple) else (found,)
            for value in values:
                # A failed allocation shows only when it is waited for.
                if value.nbytes >= 1 << 28 and not backend._tracing:
                    value.block_until_ready()
            backend._token = token
        arrays = [over_buffer(self._queue, Buffer(x), 0, x.shape, row_strides(x.shape), x.dtype) for x in values]
        return tuple(arrays) if values is found else arrays[0]

    def _unless_failed(self, name: str, *args: Array) -> Any:
        result, failed = self._compute(_operation(name), *args)
        if failed:
            raise LinAlgError("Matrix is not positive definite" if name == "linalg.cholesky" else "Singular matrix")
        return result

    def _update(self, function: Function, target: Array, *args: object, **options: object) -> Array:
        backend, buffer = self._backend, target._buffer
        # XLA cannot be given an array that it is also being donated.
        args = tuple(self._compute(jnp.copy, x) if type(x) is Array and x._buffer is buffer else x for x in args)
        with backend._working():
            layouts, (_, *values), offsets = _apart([target, *args])
            old = buffer.for_donating()
            buffer.value, backend._token = _update(
                function, tuple(options.items()), layouts, old, values, offsets, backend._token
            )
        return target

    def _apply(self, function: Function, options: object, sources: Sequence[Array], targets: Sequence[Array]) -> None:
        with (backend := self._backend)._working():
            results, backend._token = _compute(
                _applied(function), (("options", options),), *_apart(sources), backend._token
            )
            for target, result in zip(targets, results, strict=True):
                self._update(_UPDATES["assign"], target, result)

    def _nonzero(self, flags: Array) -> Any:
        size = int(self._compute(_operation("sum"), flags, axes=(0,), dtype=np.int64))
        return (
            self._compute(_operation("nonzero"), flags, size=size)
            if size
            else allocate(flags.backend, (0,), np.dtype(np.int64))
        )

    def elementwise(self, name: str, dtype: DType) -> Function | None:
        if dtype.kind == "c" and name not in _COMPLEX.split():
            return None
        return lambda shape, operands, out: self._compute(_elementwise(name, dtype.kind), *operands)

    def find(self, name: str, dtype: DType) -> Function | None:
        if name in _UPDATES:
            return functools.partial(self._update, _UPDATES[name])
        own: dict[str, Function] = {"nonzero": self._nonzero, "apply": self._apply}
        if name not in _OPERATIONS or name in own:
            return own.get(name)
        if name in _extensions.MAY_FAIL:
            return functools.partial(self._unless_failed, name)
        return functools.partial(self._compute, _operation(name))


class ProductsOnly(Library):
    """On an NVIDIA GPU the core's kernels start ten times sooner than XLA's, and compile nothing for a new shape.

    That leaves what XLA hands to cuBLAS and cuSOLVER. Its transforms take up to five times as long as the core's.
    """

    def _compute(self, function: Function, *args: object, **options: object) -> Any:
        with self._backend._lock:
            found = super()._compute(function, *args, **options)
            for result in found if isinstance(found, tuple) else (found,):
                self._backend._adopt_result(result._buffer)
        return found

    def elementwise(self, name: str, dtype: DType) -> None:
        return None

    def find(self, name: str, dtype: DType) -> Function | None:
        is_vendors = name == "matmul" or name.startswith("linalg.")
        return super().find(name, dtype) if is_vendors and dtype.kind in "fc" else None
