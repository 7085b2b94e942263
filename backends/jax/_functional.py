"""A launch as a pure function of JAX arrays, which `jax.jit`, `lax.scan` and `vmap` can trace."""

from __future__ import annotations

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import accel
from accel import LaunchError, _capture, _default, _foreign
from accel._arguments import Traced, bound
from accel._array import Array, device_dtype, over_buffer
from accel._compiler.source import Annotation
from accel._kernel import Launch
from accel._layout import row_strides

from ._backend import JaxBackend
from ._buffers import Buffer

_NUMBERS = {"int": "iub", "float": "fiub", "bool": "b"}


class _Tracer:
    """Sends a launch into the user's trace, and not into the backend's queue."""

    def launch(self, backend: JaxBackend, *launch: Any) -> None:
        backend._for_tracing().launch(*launch)

    def allocate(self, backend: JaxBackend, *arguments: Any) -> None:
        raise LaunchError("A kernel that prints cannot be traced by JAX. Call it outside jit, scan and vmap.")


def _without_gradient(value: Any, name: str) -> Any:
    """The same value, which JAX cannot differentiate.

    It would differentiate the lockstep code, where idle threads compute both sides of a branch, and their NaNs reach
    the gradient.
    """
    if not isinstance(value, jax.core.Tracer) or not jnp.issubdtype(value.dtype, jnp.inexact):
        return value

    def refuse(primals: Any, tangents: Any) -> None:
        raise LaunchError(
            f"A kernel has no gradient, and JAX asks for one with respect to '{name}'. Pass it through "
            "jax.lax.stop_gradient, or give the gradient yourself with jax.custom_vjp."
        )

    same = jax.custom_jvp(lambda value: value)
    same.defjvp(refuse)
    return same(value)


def _backend(tracing: bool) -> JaxBackend:
    """The default one if that is JAX's."""
    spec: Any = _default.current() or os.environ.get("ACCEL_BACKEND", "").strip().lower()
    if not isinstance(spec, JaxBackend):
        spec = spec if isinstance(spec, str) and spec.startswith("jax") else "jax"
        # Opening a backend runs a kernel, which must not end up in this thread's trace.
        with ThreadPoolExecutor(1) if tracing else contextlib.nullcontext() as pool:
            spec = pool.submit(accel.get_backend, spec).result() if pool else accel.get_backend(spec)
    assert isinstance(spec, JaxBackend)
    return spec


def _number(value: Any, annotation: Annotation, name: str) -> Any:
    kinds = _NUMBERS.get(annotation.kind) or {"f": "fiub", "b": "b"}.get(np.dtype(annotation.detail).kind, "iub")
    if value.ndim or value.dtype.kind not in kinds:
        raise LaunchError(f"'{name}' must be one number of its annotated kind, not {value.dtype}{list(value.shape)}.")
    return Traced.of(value) if isinstance(value, jax.core.Tracer) else value.item()


def call(launch: Launch, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    parameters = bound(launch._kernel, args, keywords)
    found: list[Any] = [jnp.zeros(())]
    for parameter in parameters:
        _foreign.replaced(*parameter, lambda value, annotation, name: found.append(value))
    tracing = any(isinstance(value, jax.core.Tracer) for value in found)
    backend = _backend(tracing)

    def change(value: Any, annotation: Annotation, name: str) -> Any:
        value = _without_gradient(value, name)
        if annotation.kind not in ("array", "any"):
            return _number(value, annotation, name) if isinstance(value, jax.Array) else value
        if isinstance(value, Array) or _foreign.library(value) not in (None, "jax", "numpy"):
            raise LaunchError(f"The functional form takes JAX arrays, and '{name}' is not one. Pass its .native.")
        if not isinstance(value, jax.Array | np.ndarray):
            return value
        value = jnp.asarray(value)
        # No buffer is empty.
        buffer = Buffer(value if value.size else jnp.zeros(1, value.dtype), exposed=True)
        return over_buffer(
            backend, buffer, 0, value.shape, row_strides(value.shape), device_dtype(backend, value.dtype)
        )

    values = tuple(_foreign.replaced(*parameter, change) for parameter in parameters)
    with contextlib.ExitStack() as stack:
        if tracing:
            # A fault could not be raised from inside the user's compiled program.
            stack.enter_context(accel.checked(False))
            stack.enter_context(_capture.watching(_Tracer()))
        written = launch._find_plan(values, {})
    with jax.enable_x64(True):
        # A tracer is no array of the backend's.
        result = (lambda buffer: buffer.value) if tracing else backend._expose
        return tuple(result(x._buffer) if x.size else jnp.zeros(x.shape, x.dtype) for x in written)
