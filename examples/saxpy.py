"""y += a * x: the smallest useful kernel, with one thread for each element."""

import argparse

import accel
from accel import Array, xp


@accel.kernel
def saxpy(a: float, x: Array, y: Array) -> None:
    i = accel.global_id(0)
    y[i] += a * x[i]


def add_scaled(a: float, x: Array, y: Array) -> None:
    saxpy.over(len(y))(a, x, y)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    accel.add_backend_argument(parser)
    parser.parse_args(arguments)
    x, y = xp.arange(1000, dtype=xp.float32), xp.ones(1000, dtype=xp.float32)
    add_scaled(2.0, x, y)
    print(f"2 * 999 + 1 = {y.to_numpy()[-1]:g}")


if __name__ == "__main__":
    main()
