"""Rigid bodies tumble in free space. One that spins about its middle axis keeps flipping over."""

from __future__ import annotations

import argparse
import math
import sys
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

AXES = "long", "middle", "short"


class Quaternion(NamedTuple):
    """One of length 1 is a rotation."""

    scalar: Any
    vector: Any

    @accel.function
    def __mul__(self, other: Quaternion) -> Quaternion:
        (s, u), (t, v) = self, other
        return Quaternion(s * t - u @ v, s * v + t * u + xp.linalg.cross(u, v))

    @accel.function
    def __invert__(self) -> Quaternion:
        """The opposite rotation."""
        return Quaternion(self.scalar, -self.vector)

    @accel.function
    def __matmul__(self, v: Any) -> Any:
        """A vector, rotated."""
        return (self * Quaternion(0.0, v) * ~self).vector


@accel.function
def turn(angle: Any) -> Quaternion:
    """The rotation about a vector, by its length in radians."""
    size = xp.linalg.vector_norm(angle)
    return Quaternion(math.cos(size / 2), angle * (math.sin(size / 2) / size if size else 0.5))


@accel.kernel
def tumble(orientation: Array, momentum: Array, inertia: Array, dt: float, steps: int) -> None:
    """The angular momentum is constant in space. A body's inertia is constant in its own frame."""
    b = accel.global_id(0)
    q, inverse = Quaternion(orientation[b, 0], orientation[b, 1:].copy()), xp.linalg.inv(inertia[b])
    for _ in range(steps):
        # The midpoint rule: turn at the angular velocity that the body has half way through the step.
        middle = q * turn(dt / 2 * inverse @ (~q @ momentum[b]))
        q *= turn(dt * inverse @ (~middle @ momentum[b]))
    row = xp.concat([[q.scalar], q.vector])
    orientation[b] = row / xp.linalg.vector_norm(row)


@accel.kernel
def spins(orientation: Array, momentum: Array, inertia: Array, out: Array) -> None:
    """Each body's angular velocity, in its own frame."""
    b = accel.global_id(0)
    out[b] = xp.linalg.solve(inertia[b], ~Quaternion(orientation[b, 0], orientation[b, 1:]) @ momentum[b])


def simulate(inertia: NDArray[Any], spin: NDArray[Any], seconds: float, frames: int) -> NDArray[Any]:
    """The angular velocities of bodies that start with these, at each frame from the first to the last."""
    count, steps = len(spin), math.ceil(seconds / (frames - 1) / 0.005)
    given = np.tile([1, 0, 0, 0], (count, 1)), (inertia @ spin[..., None])[..., 0], inertia
    bodies = [accel.asarray(each, xp.float32) for each in given]
    history = xp.empty((frames, count, 3), dtype=xp.float32)
    for frame in history:
        spins.over(count)(*bodies, frame)
        tumble.over(count)(*bodies, seconds / (frames - 1) / steps, steps)
    return history.to_numpy()


def plot(path: str, seconds: float, history: NDArray[Any]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3), layout="constrained")
    for body, axes in enumerate(figure.subplots(1, 3, sharey=True)):
        axes.plot(np.linspace(0, seconds, len(history)), history[:, body], label=AXES)
        axes.set(title=f"spun about its {AXES[body]} axis", xlabel="seconds", ylabel="angular velocity" * (body == 0))
    axes.legend(title="about the axis")
    figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60.0)
    parser.add_argument("--plot", metavar="FILE", help="draw the angular velocities")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    # Three bricks, each set spinning nearly about one of its axes.
    history = simulate(np.tile(np.diag([1.0, 2.0, 3.0]), (3, 1, 1)), np.eye(3) + 0.02, options.seconds, 301)
    for body, name in enumerate(AXES):
        flips = np.count_nonzero(np.diff(history[:, body, body] > 0))
        print(f"the brick that spins about its {name} axis flips over {flips} times")
    if options.plot:
        plot(options.plot, options.seconds, history)


if __name__ == "__main__":
    main()
