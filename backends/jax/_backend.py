"""The Backend protocol on JAX arrays, with all work done by XLA."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from accel import OutOfMemoryError, _capture, _waiting
from accel._layout import Shape, is_contiguous, row_strides
from accel.protocol import Device, Dialect, Event, Program, Step

from .. import _host
from ._buffers import BYTE, Buffer, Window, restored, selected, viewed
from ._compiling import compilations, jit
from ._replay import Replay
from ._xla import XlaKernel

# With 32 programs under way, XLA on a CPU blocks the next call, and Ctrl-C cannot end that. So after this many steps,
# each of up to two programs, the host waits for those before them.
_STEPS_AHEAD = 7


@functools.partial(jit, static_argnums=(2, 3, 4))
def selected_by_xla(value: Any, offset: Any, shape: Shape, strides: Shape, dtype: np.dtype[Any], token: Any) -> Any:
    return selected(value, offset, shape, strides, dtype), token + 1


@functools.partial(jit, static_argnums=(2, 3))
def _read(value: Any, start: Any, count: int, dtype: np.dtype[Any]) -> Any:
    return lax.dynamic_slice(viewed(value, dtype), (start,), (count,))


@functools.partial(jit, donate_argnums=0)
def _write(value: Any, start: Any, part: Any, token: Any) -> Any:
    return restored(lax.dynamic_update_slice(viewed(value, part.dtype), part, (start,)), value), token + 1


@functools.partial(jit, static_argnums=(0, 1, 2))
def _evaluate(function: Any, options: Any, layouts: Any, values: Any, starts: Any) -> Any:
    arrays = (
        _read(value, start, math.prod(shape), dtype).reshape(shape)
        for value, start, (shape, dtype) in zip(values, starts, layouts, strict=True)
    )
    return [result.reshape(-1) for result in function(jnp, options, *arrays)]


def _unit(buffer: Buffer, *sizes: int) -> np.dtype[Any]:
    """The dtype in which to move bytes: the buffer's own if it can be, which spares XLA a conversion."""
    dtype: np.dtype[Any] = buffer.value.dtype
    return BYTE if any(size % dtype.itemsize for size in sizes) else dtype


def _wait(value: Any) -> None:
    """JAX's own wait gives way to Ctrl-C."""
    if value.is_ready():
        value.block_until_ready()
        return
    with _waiting.abandoning(value.is_ready):
        value.block_until_ready()


class _Event:
    def __init__(self, token: Any, value: Any, out: NDArray[Any] | None = None) -> None:
        self._token, self._value, self._out = token, value, out
        if out is not None:
            value.copy_to_host_async()

    def wait(self) -> None:
        _wait(self._token)
        if self._out is not None:
            self._out.view(np.uint8)[:] = np.asarray(self._value).reshape(-1).view(np.uint8)
            self._value, self._out = self._token, None

    def done(self) -> bool:
        return bool(self._token.is_ready() and self._value.is_ready())


class JaxBackend:
    """XLA orders work by its data alone, so every step takes a token from the one before, and passes it on."""

    native_queue = None
    dialect: Dialect | None = None
    _tracing = False

    def __init__(self, device: Any, name: str) -> None:
        self.name, self._device = name, device
        self._lock = threading.RLock()
        self._token = jax.device_put(np.int32(0), device)
        self._on_host = device.platform == "cpu"
        self._steps, self._milestone = 0, self._token
        # Many times quicker to call than jnp.zeros(..., device=device).
        self._zeros = jit(jnp.zeros, static_argnums=(0, 1), out_shardings=self._token.sharding)
        self.device = self._describe((device.memory_stats() or {}).get("bytes_limit") or _host.memory())

    def _describe(self, memory: int) -> Device:
        device, on_host = self._device, self._on_host
        return Device(
            name=_host.processor() if on_host else device.device_kind,
            platform=f"JAX {jax.__version__} (XLA)",
            vendor=_host.processor("vendor_id") if on_host else device.device_kind.split()[0],
            memory=memory,
            max_allocation=memory,
            max_group_size=1024,
            shared_memory=256 * 1024,
            compute_units=_host.cores() if on_host else getattr(device, "core_count", 1),
            capabilities=frozenset(
                {"float64", "int64_atomics", "independent_subgroups"} | ({"gpu"} if device.platform == "gpu" else set())
            ),
        )

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        # 64-bit types are turned on for this thread alone, so that the user's own JAX code is unchanged.
        with self._lock, jax.enable_x64(True):
            try:
                self._steps += 1
                if not self._steps % _STEPS_AHEAD and not self._tracing:
                    self._pause()
                yield
            except jax.errors.JaxRuntimeError as error:
                # A failure would otherwise pass down the tokens to all later work.
                self._token = self._milestone = jax.device_put(np.int32(0), self._device)
                if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
                    raise OutOfMemoryError(
                        f"{self.device.name} is out of memory: {str(error).splitlines()[0]}"
                    ) from None
                raise

    def _pause(self) -> None:
        """Between steps, let the device catch up, and drop compiled programs if there are too many."""
        if self._on_host and not self._milestone.is_ready():
            _wait(self._milestone)
        self._milestone = self._token
        if compilations.is_full:
            compilations.drop()

    def _run_loops(self, work: Callable[[], None]) -> None:
        """On a GPU, XLA drives a loop from the calling thread. A profile sees only its own thread's compilations."""
        if self._on_host or threading.get_ident() in _capture.watchers:
            work()
        else:
            _waiting.run_aside(work)

    def allocate(self, count: int, dtype: np.dtype[Any]) -> Buffer:
        with self._working():
            # Bools are kept as bytes, which a view as another dtype may fill with any value.
            value = self._zeros(count, BYTE if dtype.kind == "b" else dtype)
            # A failed allocation shows only when it is waited for.
            return Buffer(value.block_until_ready() if value.nbytes >= 1 << 28 else value)

    def _put(self, buffer: Buffer, offset: int, part: Any) -> None:
        buffer.value, self._token = _write(buffer.for_donating(), offset // part.dtype.itemsize, part, self._token)

    def upload(self, buffer: Buffer, offset: int, data: NDArray[Any]) -> None:
        with self._working():
            # JAX may go on reading the host's memory after it returns.
            self._put(buffer, offset, data.view(_unit(buffer, offset, data.nbytes)).copy())

    def download(self, buffer: Buffer, offset: int, out: NDArray[Any]) -> Event:
        with self._working():
            unit = _unit(buffer, offset, out.nbytes)
            part = _read(buffer.value, offset // unit.itemsize, out.nbytes // unit.itemsize, unit)
            return _Event(self._token, part, out)

    def copy(self, target: Buffer, target_offset: int, source: Buffer, source_offset: int, size: int) -> None:
        with self._working():
            unit = _unit(target, target_offset, source_offset, size)
            self._put(
                target, target_offset, _read(source.value, source_offset // unit.itemsize, size // unit.itemsize, unit)
            )

    def compile(self, program: Program) -> Any:
        return XlaKernel(program, self._on_host), program.arguments

    def launch(self, compiled: Any, groups: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        kernel, declared = compiled
        if self._tracing:
            self._run(kernel.traced_steps, declared, groups, arguments)
        elif kernel.has_loops:
            self._run_loops(lambda: self._run(kernel.steps, declared, groups, arguments))
        else:
            self._run(kernel.steps, declared, groups, arguments)

    @contextlib.contextmanager
    def _compilations(self) -> Iterator[list[float]]:
        """XLA compiles at a function's first call with each shape. This lists when it finished doing so."""
        ends: list[float] = []

        def listen(event: str, seconds: float, **details: Any) -> None:
            if event.startswith("/jax/core/compile/") and threading.get_ident() == thread:
                ends.append(time.perf_counter())

        thread = threading.get_ident()
        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield ends
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    def combine(self, steps: Sequence[Step]) -> Callable[[int], None]:
        return Replay(self, steps)

    def _for_tracing(self) -> JaxBackend:
        """A twin whose work on buffers of tracers goes into the present trace, and leaves this queue alone."""
        twin = copy.copy(self)
        for name in _capture.METHODS:
            vars(twin).pop(name, None)
        twin._token, twin._tracing = jnp.zeros((), np.int32), True
        return twin

    def _run(self, steps: Any, declared: Any, groups: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        numbers, windows = [], []
        written: dict[Buffer, None] = {}
        for (_, kind), argument in zip(declared, arguments, strict=True):
            if kind == "number":
                numbers.append(argument)
            else:
                windows.append(argument if type(argument) is Window else Window(argument, 0))
                if kind == "written":
                    written[windows[-1].buffer] = None
        # Two views of one buffer are one operand: XLA cannot be given an array that it is also being donated.
        buffers = list(written | dict.fromkeys(window.buffer for window in windows))
        places = tuple(buffers.index(window.buffer) for window in windows)
        with self._working():
            for step in steps(places, groups, numbers, [window.offset for window in windows]):
                donated = [buffer.for_donating() for buffer in written]
                results, self._token = step(donated, [buffer.value for buffer in buffers[len(written) :]], self._token)
                for buffer, result in zip(written, results, strict=True):
                    buffer.value = result

    def _apply(self, function: Any, options: Any, sources: Any, targets: Any) -> None:
        with self._working():
            layouts = tuple((shape, dtype) for _, _, shape, dtype in sources)
            values, starts = [source[0].value for source in sources], [source[1] for source in sources]
            results = _evaluate(function, options, layouts, values, starts)
            for (buffer, start, _, dtype), result in zip(targets, results, strict=True):
                self._put(buffer, start * dtype.itemsize, result)

    def event(self) -> Event:
        return _Event(self._token, self._token)

    def synchronize(self) -> None:
        with self._working():
            _wait(self._token)

    def _array_library(self) -> Any:
        from .._libraries.jax import Library

        return Library(self)

    def offset_buffer(self, buffer: Buffer, offset: int, size: int) -> Window:
        return Window(buffer, offset)

    def native(self, buffer: Buffer, offset: int, shape: Shape, strides: Shape, dtype: np.dtype[Any]) -> Any:
        with self._working():
            value = buffer.value
            if (offset, shape, dtype) != (0, value.shape, value.dtype) or not is_contiguous(shape, strides):
                return self._select(buffer, offset, shape, strides, dtype)
            return self._expose(buffer)

    def _select(self, buffer: Buffer, offset: int, shape: Shape, strides: Shape, dtype: np.dtype[Any]) -> Any:
        return selected_by_xla(buffer.value, offset, shape, strides, dtype, self._token)[0]

    def _expose(self, buffer: Buffer) -> Any:
        buffer.exposed = True
        return buffer.value

    def wrap(self, data: Any) -> Any:
        if not isinstance(data, jax.Array) or data.devices() != {self._device} or not data.size:
            return None
        return Buffer(data, exposed=True), 0, data.shape, row_strides(data.shape), data.dtype
