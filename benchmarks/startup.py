"""How long a new process takes to answer, once the caches are warm."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ._child import environment
from ._cuda import BASELINES
from ._measure import Added, Bench, Bound, check

VENDORS = "cupy", "opencl", "jax"
ALONE = "the library alone"
GLIDER = "x = 3, y = 3\nbo$2bo$3o!\n"
IMPORT = "import numpy, time; start = time.perf_counter(); import accel; print(time.perf_counter() - start)"


def seconds_to_answer(expected: str, backend: str, *arguments: str | Path) -> float:
    """From starting Python to its first line of output. A driver's tidying up at the exit does not count."""
    # Left to itself, JAX alone would also take time to reserve most of the GPU.
    settings = environment(ACCEL_BACKEND=backend, XLA_PYTHON_CLIENT_PREALLOCATE="false", PYTHONUNBUFFERED="1")
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], env=settings, stdout=subprocess.PIPE, text=True) as process:
        line, seconds = process.stdout.readline(), time.perf_counter() - start
        process.stdout.read()
    check(expected in line and not process.returncode, f"a new process on {backend} prints {line!r}")
    return seconds


def first_launch(bench: Bench) -> None:
    def script(name: str, library: str) -> partial[float]:
        return partial(seconds_to_answer, "2047.0", name, BASELINES / "first_launch" / f"with_{library}.py")

    pairs = {name: (script(name, name), script(name, "accel")) for name in bench.backends if name in VENDORS}
    for name in [name for name in bench.backends if name not in pairs]:
        bench.skip(name, "has no library to compare with")
    with ThreadPoolExecutor() as pool:
        for warming in [pool.submit(each) for pair in pairs.values() for each in pair]:
            warming.result()
    for name, (alone, ours) in pairs.items():
        # In turns, so that a change in the machine's load falls on both.
        theirs, times = zip(*[(alone(), ours()) for _ in range(bench.repeats(3))], strict=True)
        bench.record(f"a first launch on {name}", ALONE, theirs, "s")
        bench.record(f"a first launch on {name}", "accel", times, "s", baseline=ALONE, targets=[Added(0.2)])


def command(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "glider.rle")).write_text(GLIDER)
        answer = partial(seconds_to_answer, "generation 100, population 5 ", "cpu", "-m", "accel", "life", path)
        times = [answer() for _ in range(1 + bench.repeats(5))][1:]
    bench.record("`accel life glider.rle` on cpu", "accel", times, "s", targets=[Bound(1)])
    importing = partial(subprocess.check_output, [sys.executable, "-c", IMPORT], env=environment())
    times = [1e3 * float(importing()) for _ in range(bench.repeats(5))]
    bench.record("`import accel`, after NumPy", "accel", times, "ms", targets=[Bound(50)])
