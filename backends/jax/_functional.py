"""A launch as a pure function of JAX arrays, which `jax.jit`, `lax.scan` and `vmap` can trace."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import accel
from accel import LaunchError, _capture, _default, _faults, _foreign
from accel._arguments import Traced, bound
from accel._array import Array, device_dtype, over_buffer
from accel._compiler.reporting import FLAG, fault_in
from accel._compiler.source import Annotation
from accel._kernel import Launch
from accel._layout import row_strides

from ._backend import JaxBackend
from ._buffers import Buffer

_NUMBERS = {"int": "iub", "float": "fiub", "bool": "b"}


def _raise_fault(words: Any) -> None:
    # Under vmap this is called whether or not there is one.
    if fault := fault_in(np.asarray(words)):
        raise fault


class _Tracer:
    """Sends a launch into the user's trace, and not into the backend's queue."""

    def launch(self, backend: JaxBackend, compiled: Any, groups: Any, arguments: Sequence[Any]) -> None:
        """The user's program outlives this call, so it gets a fault buffer of its own, and raises what that holds."""
        faults = _faults.of(backend)
        own = Buffer(jnp.asarray(faults.zeros)) if any(map(faults.is_buffer, arguments)) else None
        backend._for_tracing().launch(compiled, groups, [own if faults.is_buffer(x) else x for x in arguments])
        if own:
            jax.lax.cond(own.value[FLAG] != 0, partial(jax.debug.callback, _raise_fault), lambda _: None, own.value)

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
    is_jax = isinstance(spec, JaxBackend) or (isinstance(spec, str) and spec.startswith("jax"))

    def opened() -> Any:
        backend = accel.get_backend(spec if is_jax else "jax")
        return backend, _faults.of(backend).buffer

    # Opening a backend runs a kernel, and so may making its fault buffer. Those must not end up in this thread's trace.
    with ThreadPoolExecutor(1) if tracing else contextlib.nullcontext() as pool:
        backend: JaxBackend = (pool.submit(opened).result() if pool else opened())[0]
    return backend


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
            # Checked mode would wait for the launch, which has only been traced.
            stack.enter_context(accel.checked(False))
            stack.enter_context(_capture.watching(_Tracer()))
        written = launch._find_plan(values, {})
    if not tracing:
        _faults.of(backend).hand_over()
    with jax.enable_x64(True):
        # A tracer is no array of the backend's.
        result = (lambda buffer: buffer.value) if tracing else backend._expose
        return tuple(result(x._buffer) if x.size else jnp.zeros(x.shape, x.dtype) for x in written)
