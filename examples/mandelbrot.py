"""The Mandelbrot set: a loop whose length differs from thread to thread, which array code cannot express."""

import argparse
import math

import accel
from accel import Array, xp

# The most that a compute unit is given in one launch. A display's watchdog would end a launch that took seconds.
ITERATIONS = 2**29


@accel.kernel(float=accel.float32)
def escape(step: float, limit: int, counts: Array, top: int = 0) -> None:
    i, j = top + accel.global_id(0), accel.global_id(1)
    real, imaginary = j * step - 2, i * step - 1.5
    x, y, n = 0.0, 0.0, 0
    while n < limit and x * x + y * y <= 4:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        n += 1
    counts[i, j] = n


def count_iterations(limit: int, counts: Array) -> None:
    """For a square of pixels from -2 - 1.5i to 1 + 1.5i, the iterations before each escapes, up to `limit`."""
    height, width = counts.shape
    rows = math.ceil(ITERATIONS * counts.backend.device.compute_units / max(width * limit, 1))
    for top in range(0, height, rows):
        escape.over((min(rows, height - top), width))(3 / height, limit, counts, top)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    accel.add_backend_argument(parser)
    parser.parse_args(arguments)
    counts = xp.empty((64, 64), dtype=xp.int32)
    count_iterations(64, counts)
    for row in counts.to_numpy()[8:57:2].tolist():
        print("".join(" .:-=+*#"[count.bit_length()] for count in row))


if __name__ == "__main__":
    main()
