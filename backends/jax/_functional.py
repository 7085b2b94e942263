"""A launch as a pure function of JAX arrays, which `jax.jit`, `lax.scan` and `vmap` can trace."""

from __future__ import annotations

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import accel
from accel import LaunchError
from accel._arrays.array import Array, device_dtype, over_buffer
from accel._base.layout import row_strides
from accel._compiler.reports import FLAG, fault_in
from accel._language.source import Annotation, source_of
from accel._launch import foreign
from accel._launch.arguments import Arguments, Traced, bind
from accel._launch.kernel import Launch
from accel._runtime import defaults, queues
from accel._runtime.queues import Observer, Queue
from accel.protocol import Step

from ._backend import JaxBackend
from ._buffers import Buffer

_NUMBERS = {"int": "iub", "float": "fiub", "bool": "b"}


def _raise_fault(words: Any) -> None:
    # Under vmap this is called whether or not there is one.
    if fault := fault_in(np.asarray(words)):
        raise fault


class _Tracer(Observer):
    """Sends a launch into the user's trace, and not into the backend's queue."""

    def observe(self, queue: Queue, step: Step) -> object:
        if step.method == "allocate":
            raise LaunchError("A kernel that prints cannot be traced by JAX. Call it outside jit, scan and vmap.")
        if step.method != "launch":
            return queue.submit(step)
        # The user's program outlives this call, so it gets a fault buffer of its own, and raises what that holds.
        (compiled, groups, arguments), faults = step.arguments, queue.faults
        own = Buffer(jnp.asarray(faults.zeros)) if any(map(faults.is_buffer, arguments)) else None
        with queue._traced():
            queue.backend.launch(compiled, groups, [own if faults.is_buffer(x) else x for x in arguments])
        if own:
            jax.lax.cond(own.value[FLAG] != 0, partial(jax.debug.callback, _raise_fault), lambda _: None, own.value)
        return None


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


def _queue(tracing: bool) -> Queue:
    """The default one if that is JAX's."""
    spec = defaults.current() or os.environ.get("ACCEL_BACKEND", "").strip().lower()
    is_jax = spec.startswith("jax") if isinstance(spec, str) else isinstance(spec.backend, JaxBackend)

    def opened() -> tuple[Queue, Buffer]:
        queue = accel.get_backend(spec if is_jax else "jax")
        return queue, queue.faults.buffer

    # Opening a backend runs a kernel, and so may making its fault buffer. Those must not end up in this thread's trace.
    with ThreadPoolExecutor(1) if tracing else contextlib.nullcontext() as pool:
        return (pool.submit(opened).result() if pool else opened())[0]


def _number(value: Any, annotation: Annotation, name: str) -> Any:
    kinds = _NUMBERS.get(annotation.kind) or {"f": "fiub", "b": "b"}.get(np.dtype(annotation.detail).kind, "iub")
    if value.ndim or value.dtype.kind not in kinds:
        raise LaunchError(f"'{name}' must be one number of its annotated kind, not {value.dtype}{list(value.shape)}.")
    return Traced.of(value) if isinstance(value, jax.core.Tracer) else value.item()


def call(launch: Launch, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    source, name = source_of(launch._kernel._definition), launch._kernel.__name__
    parameters = bind(source, name, args, keywords)
    found: list[Any] = [jnp.zeros(())]
    for parameter in parameters:
        foreign.replaced(*parameter, lambda value, annotation, name: found.append(value))
    tracing = any(isinstance(value, jax.core.Tracer) for value in found)
    backend = _queue(tracing)

    def change(value: Any, annotation: Annotation, name: str) -> Any:
        value = _without_gradient(value, name)
        if annotation.kind not in ("array", "any"):
            return _number(value, annotation, name) if isinstance(value, jax.Array) else value
        if isinstance(value, Array) or foreign.library(value) not in (None, "jax", "numpy"):
            raise LaunchError(f"The functional form takes JAX arrays, and '{name}' is not one. Pass its .native.")
        if not isinstance(value, jax.Array | np.ndarray):
            return value
        value = jnp.asarray(value)
        # No buffer is empty.
        buffer = Buffer(value if value.size else jnp.zeros(1, value.dtype), exposed=True)
        return over_buffer(
            backend, buffer, 0, value.shape, row_strides(value.shape), device_dtype(backend, value.dtype)
        )

    given = [(foreign.replaced(value, note, name, change), note, name) for value, note, name in parameters]
    with contextlib.ExitStack() as stack:
        if tracing:
            # Checked mode would wait for the launch, which has only been traced.
            stack.enter_context(accel.checked(False))
            stack.enter_context(queues.observing(_Tracer()))
        written = launch._plans.launch(launch._grid, Arguments(name, source.head, given))
    if not tracing:
        backend.faults.hand_over()
    with jax.enable_x64(True):
        # A tracer is no array of the backend's.
        result = (lambda buffer: buffer.value) if tracing else backend._expose
        return tuple(result(x._buffer) if x.size else jnp.zeros(x.shape, x.dtype) for x in written)
