"""Launches that go into the user's own trace."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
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
from accel._runtime import defaults, queues
from accel._runtime.queues import Observer, Queue
from accel.protocol import Step

from ._backend import JaxBackend
from ._buffers import Buffer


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


def queue_for(is_tracing: bool) -> Queue:
    """The default one if that is JAX's."""
    spec = defaults.current() or os.environ.get("ACCEL_BACKEND", "").strip().lower()
    is_jax = spec.startswith("jax") if isinstance(spec, str) else isinstance(spec.backend, JaxBackend)

    def opened() -> tuple[Queue, Buffer]:
        queue = accel.get_backend(spec if is_jax else "jax")
        return queue, queue.faults.buffer

    # Opening a backend runs a kernel, and so may making its fault buffer. Those must not end up in this thread's trace.
    with ThreadPoolExecutor(1) if is_tracing else contextlib.nullcontext() as pool:
        return (pool.submit(opened).result() if pool else opened())[0]


@contextlib.contextmanager
def launching(is_tracing: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if is_tracing:
            # Checked mode would wait for the launch, which has only been traced.
            stack.enter_context(accel.checked(False))
            stack.enter_context(queues.observing(_Tracer()))
        yield


def array_over(queue: Queue, value: Any) -> Array:
    # No buffer is empty.
    buffer = Buffer(value if value.size else jnp.zeros(1, value.dtype), exposed=True)
    return over_buffer(queue, buffer, 0, value.shape, row_strides(value.shape), device_dtype(queue, value.dtype))
