"""The kernels of the Fourier transforms.

A pass takes lines of a flat array through several stages of Stockham's algorithm, which needs no reordering. In a stage
each thread does butterflies of up to 16 points in registers. Between stages the lines lie in shared memory, so a pass
reads and writes the array once. Every transform here is a forward one: an inverse conjugates before and after.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ..._arrays.array import Array
from ..._language.helpers import function
from ..._language.intrinsics import Const, barrier, global_id, group_id, local_id, shared, unroll
from ..._launch.kernel import kernel

LARGEST_RADIX = 16
# A root of unity between passes is the product of one of so many fine steps and a coarse one.
FINE_STEPS = 1024


class Stage(NamedTuple):
    radix: int
    # The length of the transforms that the earlier stages have finished.
    done: int
    # The butterflies in a line.
    count: int  # type: ignore[assignment]
    # Where its roots of unity start in the table.
    first_root: int
    # Whether neighbouring threads take neighbouring lines, as they should where those are neighbours in memory.
    is_across: bool


class Pass(NamedTuple):
    stages: tuple[Stage, ...]
    # Bluestein's algorithm has a second transform, of the product with the chirp's spectrum.
    stages_back: tuple[Stage, ...]
    # The lines in a group, the threads for a line, and the elements from one line to the next in shared memory.
    lines: int
    threads: int
    pitch: int
    # The points of the transform, and how many the arrays hold: one of them may have only half of the spectrum.
    length: int
    taken: int
    kept: int
    # Whether earlier passes have done a part of a longer transform.
    continues: bool


@function
def _scaled(z: Any, factor: Any) -> Any:
    return complex(z.real * factor, z.imag * factor)


@function
def _turned(z: Any, k: Const[int], n: Const[int]) -> Any:
    """z times exp(-2πik / n)."""
    if k == 0:
        return z
    if 4 * k == n:
        return complex(z.imag, -z.real)
    return z * complex(math.cos(math.tau * k / n), -math.sin(math.tau * k / n))


@function
def _total(terms: Any) -> Any:
    return sum(terms[1:], terms[0])


@function
def _odd_butterfly(x: Any) -> Any:
    """Opposite points share their cosines and sines."""
    n, half = len(x), [k for k in range(1, len(x) // 2 + 1)]
    sums, differences = [x[k] + x[n - k] for k in half], [_turned(x[k] - x[n - k], 1, 4) for k in half]
    even = [x[0] + _total([_scaled(sums[k - 1], math.cos(math.tau * j * k / n)) for k in half]) for j in half]
    odd = [_total([_scaled(differences[k - 1], math.sin(math.tau * j * k / n)) for k in half]) for j in half]
    return x[0] + _total(sums), *[even[j - 1] + odd[j - 1] for j in half], *[even[-j] - odd[-j] for j in half]


@function
def _butterfly(x: Any) -> Any:
    """The transform of a tuple."""
    n = len(x)
    if n == 1:
        return x
    if n == 2:
        return x[0] + x[1], x[0] - x[1]
    factors = [p for p in (4, 2, 3) if p < n and n % p == 0]
    if len(factors) == 0:
        return _odd_butterfly(x)
    p, m = factors[0], n // factors[0]
    parts = [_butterfly(x[r::p]) for r in range(p)]
    joined = [_butterfly([_turned(parts[r][k], r * k, n) for r in range(p)]) for k in range(m)]
    return [joined[k % m][k // m] for k in range(n)]


@function
def _share(plan: Const[Pass], stage: Const[Stage]) -> Any:
    """This thread's line, and its butterflies. Any beyond the last repeat that one, and are marked as not wanted."""
    t = local_id(0)
    line, own = (t % plan.lines, t // plan.lines) if stage.is_across else divmod(t, plan.threads)
    if stage.count % plan.threads == 0:
        return line, [(own + k, True) for k in range(0, stage.count, plan.threads)]
    return line, [(min(own + k, stage.count - 1), own + k < stage.count) for k in range(0, stage.count, plan.threads)]


@function
def _slot(plan: Const[Pass], line: Any, point: Any) -> Any:
    """A gap after every 16 points spreads a butterfly's results over the banks of shared memory."""
    return line * plan.pitch + point + point // LARGEST_RADIX


@function
def _through(plan: Const[Pass], stages: Const[Any], values: Any, tile: Any, roots: Any) -> Any:
    """From the inputs of this thread's first butterflies to the results of its last."""
    values = [_butterfly(each) for each in values]
    for s in unroll(range(1, len(stages))):
        before, stage = stages[s - 1], stages[s]
        line, share = _share(plan, before)
        for (j, is_wanted), results in zip(share, values, strict=True):
            first = j // before.done * stage.done + j % before.done
            if is_wanted:
                for r, z in enumerate(results):
                    tile[_slot(plan, line, first + r * before.done)] = z
        barrier()
        line, share = _share(plan, stage)
        values = [[tile[_slot(plan, line, j + r * stage.count)] for r in range(stage.radix)] for j, _ in share]
        if s + 1 < len(stages):
            barrier()
        values = [
            _butterfly(
                [
                    z * roots[stage.first_root + (r - 1) * stage.done + j % stage.done] if r else z
                    for r, z in enumerate(each)
                ]
            )
            for (j, _), each in zip(share, values, strict=True)
        ]
    return values


@function
def _point(plan: Const[Pass], source: Any, first: Any, step: Any, k: Any, sign: Any, factors: Any, turn: Any) -> Any:
    """Point k of a line, ready for the first stage."""
    within = min(k, plan.length - 1) if len(plan.stages_back) else k
    if plan.taken < plan.length:
        # The upper half of a real signal's spectrum mirrors the lower.
        is_upper = within >= plan.taken
        within, sign = (plan.length - within, -sign) if is_upper else (within, sign)
    z = source[first + within * step]
    z = complex(z.real, z.imag * sign)
    if plan.continues:
        coarse, fine = divmod(k * turn, FINE_STEPS)
        return z * (factors[FINE_STEPS + coarse] * factors[fine])
    if len(plan.stages_back):
        return z * factors[k] if k < plan.length else 0
    return z


@kernel(unchecked=True)
def transform_lines(
    plan: Const[Pass], source: Array, target: Array, roots: Array, factors: Array, steps: Any, scales: Any
) -> None:
    """`steps` are those between a line's points: in the source, in the target, and in the whole transform.

    `factors` are the fine and coarse roots for a pass that continues, or else Bluestein's chirp and its spectrum.
    `scales` multiply the imaginary parts that are read, and the real and imaginary parts that are written.
    """
    count, tile = len(source) // plan.taken, shared(plan.lines * plan.pitch, roots.dtype)
    stage, (read_step, write_step, inner) = plan.stages[0], steps if plan.stages[0].is_across else (1, 1, 1)
    line, share = _share(plan, stage)
    line = min(group_id(0) * plan.lines + line, count - 1)
    first, turn = line // read_step * read_step * plan.taken + line % read_step, line % write_step // inner
    values = [
        [
            _point(plan, source, first, read_step, j + r * stage.count, scales[0], factors, turn)
            for r in range(stage.radix)
        ]
        for j, _ in share
    ]
    values, stage = _through(plan, plan.stages, values, tile, roots), plan.stages[-1]
    line, share = _share(plan, stage)
    if len(plan.stages_back):
        spectrum = stage.count * stage.radix
        values = [
            [(z * factors[spectrum + j + r * stage.count]).conjugate() for r, z in enumerate(each)]
            for (j, _), each in zip(share, values, strict=True)
        ]
        barrier()
        values, stage = _through(plan, plan.stages_back, values, tile, roots), plan.stages_back[-1]
        line, share = _share(plan, stage)
    line += group_id(0) * plan.lines
    first = line // write_step * write_step * plan.kept + line % write_step
    for (j, is_wanted), results in zip(share, values, strict=True):
        if is_wanted and line < count:
            for r, z in enumerate(results):
                k = j + r * stage.count
                if (r + 1) * stage.count <= plan.kept or k < plan.kept:
                    y = z.conjugate() * factors[k] if len(plan.stages_back) else z
                    is_complex = target.dtype.kind == "c"
                    y = complex(y.real * scales[1], y.imag * scales[2]) if is_complex else y.real * scales[1]
                    target[first + k * write_step] = y


@kernel
def transform_plainly(source: Array, target: Array, roots: Array, scales: Any) -> None:
    """By the definition, along the second of three axes. One compilation serves every short length."""
    outer, k, inner = global_id()
    total = roots.dtype.type(0)
    for j in range(len(roots)):
        z = source[outer, j, inner]
        total += complex(z.real, z.imag * scales[0]) * roots[j * k % len(roots)]
    target[outer, k, inner] = complex(total.real * scales[1], total.imag * scales[2])
