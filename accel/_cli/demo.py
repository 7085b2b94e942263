"""`accel demo`."""

from __future__ import annotations

import time
from typing import Any

import typer
from rich.console import Console
from rich.markup import escape
from rich.table import Table

import accel

_SHAPE = (768, 1024)
_ITERATIONS = 64
_ONE = 1 << 12


@accel.kernel
def mandelbrot(counts: accel.Array, limit: int) -> None:
    """In fixed point, so that every backend must give the very same counts."""
    row, column = accel.global_id()
    real = (column - 3 * counts.shape[1] // 4) * 3 * _ONE // counts.shape[1]
    imaginary = (row - counts.shape[0] // 2) * 3 * _ONE // counts.shape[1]
    x = y = n = accel.int32(0)
    while n < limit and x * x + y * y <= 4 * _ONE * _ONE:
        x, y = (x * x - y * y) // _ONE + real, 2 * x * y // _ONE + imaginary
        n += 1
    counts[row, column] = n


def _measure(backend: accel.Backend) -> tuple[Any, float]:
    counts = accel.xp.zeros(_SHAPE, dtype=accel.int32, device=backend)
    times: list[float] = []
    # The first launch compiles, and is left out.
    while len(times) < 2 or (len(times) < 10 and sum(times[1:]) < 0.5):
        backend.synchronize()
        start = time.perf_counter()
        mandelbrot.over(_SHAPE)(counts, _ITERATIONS)
        backend.synchronize()
        times.append(time.perf_counter() - start)
    return counts.to_numpy(), min(times[1:])


def command() -> None:
    """Run one kernel on every backend that works, and compare the answers and the speed."""
    results = {name: _measure(accel.get_backend(name)) for name in accel.available_backends()}
    expected, slowest = results["numpy"]
    table = Table("backend", "device", "answer", title=f"One Mandelbrot kernel, {_SHAPE[1]}x{_SHAPE[0]} threads")
    for heading in ("time", "speed-up"):
        table.add_column(heading, justify="right")
    differing = {name: int((counts != expected).sum()) for name, (counts, _) in results.items()}
    for name, (_, seconds) in results.items():
        answer = "reference" if name == "numpy" else f"{differing[name]} differ" if differing[name] else "identical"
        device = escape(accel.get_backend(name).device.name)
        table.add_row(name, device, answer, f"{seconds * 1e3:.3f} ms", f"{slowest / seconds:,.1f}x")
    Console().print(table)
    print("`accel devices` says why any other backend is missing.")
    if any(differing.values()):
        raise typer.Exit(1)
