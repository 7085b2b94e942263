"""Values and gradients together: beside adjoints that were derived by hand, Warp's tape and `jax.grad`."""

from __future__ import annotations

import importlib.util
import math
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import accel
from accel import Array, vec, xp
from examples import mpm

from ._measure import Bench, Bound, Share, check, for_backend
from .small_arrays import DT, strained

# Gives the gradient, in an array of any library.
Run = Callable[[], Any]


@accel.kernel
def wave(before: Array, u: Array, c: Array, after: Array) -> None:
    i, j = accel.global_id()
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        after[i, j] = 2 * u[i, j] - before[i, j] + c[i, j] * (around - 4 * u[i, j])


@accel.kernel
def wave_adjoint(later: Array, now: Array, u: Array, c: Array, earlier: Array, gradient: Array) -> None:
    i, j = accel.global_id()
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        around = sum(c[i + a, j + b] * now[i + a, j + b] for a, b in ((1, 0), (-1, 0), (0, 1), (0, -1)))
        earlier[i, j] = 2 * now[i, j] - later[i, j] + around - 4 * c[i, j] * now[i, j]
        gradient[i, j] += now[i, j] * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])


def wave_inputs(side: int) -> tuple[Any, Any]:
    """The loss is half the sum of the squares of the last field, and the gradient is by the speed."""
    random = np.random.default_rng(0)
    start = np.pad(random.random((side - 2, side - 2), np.float32), 1)
    return 0.2 + 0.03 * random.random((side, side), np.float32), start


def wave_by_accel(speed: Any, start: Any, steps: int) -> dict[str, Run]:
    """Every step has a field of its own, as the others need."""
    c, fields = accel.asarray(speed), [accel.asarray(start) for _ in range(steps + 2)]

    def loss(c: Array) -> Array:
        for t in range(steps):
            wave.over(c.shape)(fields[t], fields[t + 1], c, fields[t + 2])
        return xp.sum(fields[-1] * fields[-1]) / 2

    def by_hand() -> Array:
        loss(c)
        now, (later, earlier, gradient) = xp.asarray(fields[-1], copy=True), (xp.zeros_like(c) for _ in range(3))
        for t in reversed(range(steps)):
            wave_adjoint.over(c.shape)(later, now, fields[t + 1], c, earlier, gradient)
            later, now, earlier = now, earlier, later
        return gradient

    return {"by hand": by_hand, "": partial(accel.grad(loss), c)}


def swapped_loss(c: Array, start: Array, steps: int) -> Array:
    before, u, after = (xp.asarray(start, copy=True) for _ in range(3))
    for _ in range(steps):
        wave.over(c.shape)(before, u, c, after)
        before, u, after = u, after, before
    return xp.sum(u * u) / 2


def wave_by_jax(speed: Any, start: Any, steps: int) -> Run:
    import jax

    def loss(c: Any, start: Any) -> Any:
        def step(state: Any, _: None) -> Any:
            before, u = state
            bend = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
            return (u, jax.numpy.pad(2 * u[1:-1, 1:-1] - before[1:-1, 1:-1] + c[1:-1, 1:-1] * bend, 1)), None

        return (jax.lax.scan(step, (start, start), length=steps)[0][1] ** 2).sum() / 2

    both, arrays = jax.jit(jax.value_and_grad(loss)), [*map(jax.numpy.asarray, (speed, start))]
    return lambda: both(*arrays)[1].block_until_ready()


@accel.kernel
def attract(x: Array, out: Array) -> None:
    i = accel.global_id(0)
    here, total = accel.load(x, (i, 0), 3), vec(0.0, 0.0, 0.0)
    for j in range(len(x)):
        gap = accel.load(x, (j, 0), 3) - here
        squared = gap.dot(gap) + 0.01
        total += gap * (1 / (squared * math.sqrt(squared)))
    out[i] = total


@accel.kernel
def attract_adjoint(x: Array, weights: Array, out: Array) -> None:
    i = accel.global_id(0)
    here, mine, total = accel.load(x, (i, 0), 3), accel.load(weights, (i, 0), 3), vec(0.0, 0.0, 0.0)
    for j in range(len(x)):
        gap, w = accel.load(x, (j, 0), 3) - here, accel.load(weights, (j, 0), 3) - mine
        squared = gap.dot(gap) + 0.01
        total += (w - gap * (3 * gap.dot(w) / squared)) * (1 / (squared * math.sqrt(squared)))
    out[i] = total


def gravity_by_accel(points: Any, factors: Any) -> dict[str, Run]:
    """The loss is the sum of the accelerations times the factors, and the gradient is by the points."""
    x, weights, out, gradient = map(accel.asarray, (points, factors, points, points))

    def loss(x: Array) -> Array:
        attract.over(len(x))(x, out)
        return xp.sum(out * weights)

    def by_hand() -> Array:
        loss(x)
        attract_adjoint.over(len(x))(x, weights, gradient)
        return gradient

    return {"by hand": by_hand, "": partial(accel.grad(loss), x)}


def jelly_by_accel(fields: list[Any], side: int, steps: int) -> dict[str, Run]:
    start = mpm.Particles(*map(accel.asarray, fields))

    def loss(v: Array) -> Array:
        particles = mpm.Particles(*(xp.asarray(each, copy=True) for each in start._replace(v=v)))
        grid = xp.empty((side, side, side, 4), dtype=xp.float32, device=v.backend)
        for _ in range(steps):
            mpm.step(particles, grid, DT)
        return xp.sum(particles.v * particles.v) / 2

    return {"": partial(accel.grad(loss), start.v)}


def check_gradient(found: Any, expected: Any, who: str) -> None:
    found, expected = (x.numpy() if type(x).__module__.startswith("warp") else np.asarray(x) for x in (found, expected))
    check(np.linalg.norm(found - expected) <= 0.01 * np.linalg.norm(expected), f"the gradient of {who} is wrong")


def compare(bench: Bench, work: str, ours: Callable[[], dict[str, Run]], peer: str, data: Any, by_hand: Any) -> None:
    """`peer` names the function of Warp's baseline that takes the data."""
    expected = None
    if importlib.util.find_spec("warp"):
        from .baselines import gradients_warp

        theirs = getattr(gradients_warp, peer)(*data, "cuda" if gradients_warp.wp.is_cuda_available() else "cpu")
        expected = theirs().numpy().copy()
        bench.time(work, "Warp", theirs, gradients_warp.wp.synchronize, runs=5, baseline="Warp")
        del theirs
    else:
        bench.skip("Warp", "it is not installed")
    for name in bench.backends:
        with accel.use(name) as backend:
            runs = ours()
        for how, run in runs.items():
            expected = run().to_numpy() if expected is None else expected
            check_gradient(run(), expected, who := f"{name} {how}".strip())
            own = [Share(1.1, 1.5), *[Share(1 / must, 1 / aim, "cupy by hand") for must, aim in by_hand]]
            targets = () if how else for_backend(name, own, [Share(0.8, 0.95, "cupy")])
            bench.time(work, who, run, backend.synchronize, runs=5, baseline="Warp", targets=targets)


def time_long_run(bench: Bench, name: str) -> None:
    side, short, long, memory = bench.size((4096, 100, 2000, 8 << 30), (32, 5, 60, 40 * 32 * 32 * 4))
    c, start = (accel.asarray(each, backend=name) for each in wave_inputs(side))
    gradient, seconds = accel.grad(swapped_loss, memory=memory), []
    # More steps than fit, beside the same with room for all.
    check_gradient(gradient(c, start, long // 8), accel.grad(swapped_loss)(c, start, long // 8), "a bounded tape")
    for steps in (short, long):
        times = bench.sample(partial(gradient, c, start, steps), c.backend.synchronize, runs=3)
        seconds.append(statistics.median(times) / steps)
    work = f"the wave at {side}² in swapped buffers"
    bench.record(f"{work}: a step of {short}", name, [seconds[0] * 1e3], "ms")
    work += f": a step of {long:,} within {memory / 2**30:.2g} GiB, over one of {short}"
    bench.record(work, name, [seconds[1] / seconds[0]], "ratio", targets=[Bound(1.7, 1.35)] * (name == "cupy"))


def run(bench: Bench) -> None:
    side, steps, bodies = bench.size((2048, 200, 32768), (32, 10, 64))
    data = *wave_inputs(side), steps
    work = f"the wave at {side}², {steps} steps"
    compare(bench, work, partial(wave_by_accel, *data), "wave_gradient", data, [(1.6, 1.15)])
    points = np.random.default_rng(0).random((2, bodies, 3), np.float32)
    work = f"gravity, {bodies:,} bodies"
    compare(bench, work, partial(gravity_by_accel, *points), "gravity_gradient", points, [(2.5, 1.3)])
    count, side, steps = bench.size((2**20, 128, 10), (200, 16, 2))
    # Jelly alone, as in the baseline.
    fields = [*strained(count, side)[:4], np.zeros(count, np.float32)]
    work = f"{steps} MPM steps, {count:,} particles on {side}³"
    compare(bench, work, partial(jelly_by_accel, fields, side, steps), "jelly_gradient", (fields, side, steps, DT), [])
    for name in bench.backends:
        time_long_run(bench, name)


def on_cpu(bench: Bench) -> None:
    side, steps = bench.size((512, 200), (32, 10))
    data, peers = (*wave_inputs(side), steps), {}
    if importlib.util.find_spec("warp"):
        from .baselines import gradients_warp

        peers["Warp"] = gradients_warp.wave_gradient(*data, "cpu")
    if importlib.util.find_spec("jax"):
        import jax

        with jax.default_device(jax.devices("cpu")[0]):
            peers["jax.grad"] = wave_by_jax(*data)
    with accel.use("cpu"):
        runs = peers | {f"cpu {how}".strip(): run for how, run in wave_by_accel(*data).items()}
    expected = runs["cpu by hand"]().to_numpy()
    for who, each in runs.items():
        check_gradient(each(), expected, who)
    for who, seconds in bench.in_turns(runs).items():
        targets = [Share(3.5, 6), Share(1.3, 2, "jax.grad")] * (who == "cpu")
        samples = [each * 1e3 for each in seconds]
        bench.record(f"the wave at {side}², {steps} steps", who, samples, "ms", baseline="Warp", targets=targets)
