"""A kernel as XLA operations, with all threads in lockstep."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from accel._compiler import ir
from accel._compiler.ir.arithmetic import ARRAY_NAMES
from accel._compiler.lockstep import Interpreter, Machine, Schedule
from accel._compiler.lockstep.machine import Mask
from accel._launch.arguments import Traced
from accel.protocol import Program

from ._buffers import BYTE, restored, viewed
from ._compiling import jit
from ._storing import storing_shared_values

_THREADS_AT_ONCE = 1 << 24
_SCRATCH_BYTES = 1 << 28

# Stirling's series for the logarithm of gamma, in powers of 1 / x**2, and where it reaches full precision.
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_STIRLING_FROM = 10


def _gamma(x: Any) -> Any:
    """JAX's own goes through the logarithm, which costs digits."""
    # Beyond this the result is infinite or zero, and the root below is still finite.
    size = jnp.minimum(abs(x), 200 if x.dtype == np.float64 else 44)
    steps = jnp.maximum(jnp.ceil(_STIRLING_FROM - size), 0)
    z = lax.optimization_barrier(size + steps)
    rounding = size - lax.optimization_barrier(z - steps)
    series = jnp.polyval(np.array(_STIRLING, x.dtype), 1 / (z * z)) / z + rounding * jnp.log(z - 0.5)
    # The power alone would overflow before gamma does.
    root, rest = lax.optimization_barrier((z ** (z / 2 - 0.25), jnp.exp(-z)))
    rest = lax.optimization_barrier(root * rest) * math.sqrt(math.tau) * jnp.exp(series)
    rest /= math.prod(jnp.where(k < steps, size + k, x.dtype.type(1)) for k in range(_STIRLING_FROM))
    nearest = jnp.rint(x)
    sine = jnp.sin(math.pi * (x - nearest)) * (1 - 2 * (nearest % 2))
    reflected = lax.optimization_barrier(math.pi / (lax.optimization_barrier(size * rest) * sine)) / root
    result = jnp.where(x > 0, rest * root, jnp.where(x == nearest, x.dtype.type(np.nan), reflected))
    return jnp.where(x == 0, 1 / x, result)


def _log1p(x: Any) -> Any:
    """XLA's own is off by over 100 ulp near -0.4."""
    total = lax.optimization_barrier(1 + x)
    corrected = jnp.log(total) + (x - lax.optimization_barrier(total - 1)) / total
    return jnp.where(x < -0.25, jnp.where(total > 0, corrected, jnp.log(total)), jnp.log1p(x))


def _half_exp(x: Any) -> Any:
    """exp(|x|) / 2. XLA's sinh and cosh subtract log(2) in the exponent, which costs digits as x grows."""
    root = lax.optimization_barrier(jnp.exp(abs(x) / 2))
    return lax.optimization_barrier(root / 2) * root


# The functions of the array API that XLA's own versions give too few digits of.
MORE_EXACT: dict[str, Callable[..., Any]] = {
    "sinh": lambda x: jnp.where(abs(x) < 1, jnp.sinh(x), jnp.copysign(_half_exp(x) - _half_exp(x) ** -1 / 4, x)),
    "cosh": lambda x: _half_exp(x) + _half_exp(x) ** -1 / 4,
    "log1p": _log1p,
    "atanh": lambda x: (_log1p(x) - _log1p(-x)) / 2,
}
_SPECIAL = MORE_EXACT | {"exp2": lambda x: lax.optimization_barrier(x.dtype.type(2)) ** x, "erf": lax.erf}
# These lose digits in float32, so they are computed in float64 where the device has it.
_WIDENED: dict[str, Callable[..., Any]] = {"erfc": lax.erfc, "lgamma": lax.lgamma, "tgamma": _gamma}
# On a CPU, XLA's exponential gives any value at all for a NaN that LLVM knows in advance.
_BY_EXP = frozenset({"exp", "sinh", "cosh", "tgamma"})


class _Machine(Machine):
    xp = jnp
    eager = False

    def __init__(self, widest_float: type[np.floating[Any]], on_host: bool, minus_zero: Any) -> None:
        """`minus_zero` is a float32 that is only known at run time: LLVM sees through an optimisation barrier."""
        self._widest_float, self._on_host, self._minus_zero = widest_float, on_host, minus_zero

    def traced(self, function: Callable[..., Any], *args: Any) -> Any:
        """On a GPU, XLA weighs for itself whether to copy a formula."""
        return storing_shared_values(lambda: function(*args)) if self._on_host else function(*args)

    def constant(self, value: Any) -> Any:
        # Given float constants, XLA reorders sums and products, which changes how they round.
        # Given 16-bit ones, 0 or -1, it may make a negation, which CUDA 13.0 sometimes gets wrong.
        hidden = value.dtype.kind == "f" or value.dtype.itemsize == 2 or (value.dtype == np.int32 and value in (0, -1))
        return lax.optimization_barrier(value) if hidden else value

    def cast(self, value: Any, dtype: np.dtype[Any]) -> Any:
        # XLA makes a choice of a product with a bool, and then an infinity times False is 0 and not NaN.
        # It also finds integers that are constant, as `n ^ n` is, and would then have a float constant.
        hidden = value.dtype.kind != "f" and dtype.kind == "f"
        return lax.optimization_barrier(value.astype(dtype)) if hidden else value.astype(dtype)

    def multiply(self, a: Any, b: Any) -> Any:
        # XLA repeats a cheap formula for each use, and may fuse its product and sum in only some. One value would then
        # differ from itself. Adding -0.0 changes no product, and leaves none for a later sum to fuse with.
        product = a * b
        return product + self._minus_zero.astype(product.dtype)

    def divide(self, a: Any, b: Any) -> Any:
        # XLA would multiply by a shared divisor's reciprocal instead, and on a GPU it divides float32 inexactly.
        wide = lax.optimization_barrier([part.astype(self._widest_float) for part in jnp.broadcast_arrays(a, b)])
        return lax.optimization_barrier(wide[0] / wide[1]).astype(a.dtype)

    def function(self, name: str, *args: Any) -> Any:
        if name == "sqrt":
            wide = lax.optimization_barrier(args[0].astype(self._widest_float))
            return lax.optimization_barrier(jnp.sqrt(wide)).astype(args[0].dtype)
        if name in _WIDENED:
            result = _WIDENED[name](args[0].astype(self._widest_float)).astype(args[0].dtype)
        else:
            result = (_SPECIAL.get(name) or getattr(jnp, ARRAY_NAMES.get(name, name)))(*args)
        return jnp.where(jnp.isnan(args[0]), args[0], result) if name in _BY_EXP else result

    def bitcast(self, value: Any, dtype: np.dtype[Any]) -> Any:
        return lax.bitcast_convert_type(value, dtype)

    def scratch(self, size: int, dtype: np.dtype[Any]) -> Any:
        return jnp.zeros(size, dtype)

    def read(self, data: Any, position: Any) -> Any:
        return data.at[jnp.asarray(position)].get(mode="clip", wrap_negative_indices=False)

    def write(self, data: Any, position: Any, value: Any, mask: Mask, operation: str = "") -> Any:
        position, value = jnp.broadcast_arrays(position if mask is None else jnp.where(mask, position, -1), value)
        return getattr(data.at[position], operation or "set")(value, mode="drop", wrap_negative_indices=False)

    def repeat(self, condition: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
        return lax.while_loop(condition, functools.partial(self.traced, step), state)


def _rounded_up(count: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12...: each size of grid is a compilation."""
    power = 1 << (count - 1).bit_length()
    return power * 3 // 4 if count <= power * 3 // 4 else power


def _packed(number: Any, dtype: np.dtype[Any]) -> Any:
    """A number as an int64. A float32 travels as its own bits, since the device may have no float64."""
    if dtype.kind != "f":
        return np.uint64(number).view(np.int64) if dtype.kind == "u" else number
    with np.errstate(over="ignore"):
        return dtype.type(number).view(f"i{dtype.itemsize}")


def _unpacked(word: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.kind != "f":
        return word.astype(dtype)
    return lax.bitcast_convert_type(word.astype(f"i{dtype.itemsize}"), dtype)


def looking_costly(token: Any) -> Any:
    """The token, by way of a branch that is as good as never taken.

    On a CPU, XLA runs a program of under 1,000 operations in the calling thread, where Ctrl-C cannot end it. It counts
    a loop as one trip, and a choice as its dearest branch.
    """
    return lax.cond(token == -1, lambda: (jnp.arange(2048, dtype=token.dtype) ^ token).max(), lambda: token)


class XlaKernel:
    def __init__(self, program: Program, on_host: bool, has_float64: bool) -> None:
        self._schedule = Schedule.of(program)
        self.has_loops = any(isinstance(node, ir.Loop) for node in self._schedule.effects)
        self._on_host, self._widest_float = on_host, np.float64 if has_float64 else np.float32
        self._jitted = jit(self._trace, static_argnums=(0, 1), donate_argnums=2)

    def steps(
        self, places: tuple[int, ...], groups: tuple[int, int, int], numbers: Sequence[Any], offsets: Sequence[int]
    ) -> Iterator[Any]:
        """Functions of (written, read, token). `places` says where each buffer argument is, among those two lists."""
        schedule, total = self._schedule, math.prod(groups)
        chunk = min(schedule.groups_within(_THREADS_AT_ONCE, _SCRATCH_BYTES), _rounded_up(total))
        # All numbers travel in one array, since each transfer costs as much as a launch.
        packed = np.zeros(len(numbers) + 4, np.int64)
        traced = {place: number.value for place, number in enumerate(numbers) if type(number) is Traced}
        for place, (value, number) in enumerate(zip(schedule.inputs, numbers, strict=True)):
            packed[place] = _packed(number, value.dtype)
        packed[-4:-1] = groups
        for first in range(0, total, chunk):
            packed[-1] = first
            yield functools.partial(self._jitted, places, chunk, packed=packed.copy(), traced=traced)

    traced_steps = steps

    def _trace(
        self, places: tuple[int, ...], count: int, written: Any, read: Any, token: Any, *, packed: Any, traced: Any
    ) -> Any:
        with np.errstate(all="ignore"), jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            # The number of the first group is never negative.
            machine = _Machine(
                self._widest_float, self._on_host, jnp.where(packed[-1] < 0, np.float32(1), np.float32(-0.0))
            )
            results = machine.traced(self._results, machine, places, count, written, read, packed, traced)
        return results, (looking_costly(token) if self.has_loops and self._on_host else token) + 1

    def _results(
        self, machine: _Machine, places: tuple[int, ...], count: int, written: Any, read: Any, packed: Any, traced: Any
    ) -> Any:
        schedule, arrays = self._schedule, [*written, *read]
        numbers = [_unpacked(word, value.dtype) for value, word in zip(schedule.inputs, packed, strict=False)]
        for place, number in traced.items():
            numbers[place] = number.astype(schedule.inputs[place].dtype)
        *groups, first = packed[-4:].astype(schedule.kernel.index_dtype)
        stores = {memory: (place, memory.dtype) for memory, place in zip(schedule.buffers, places, strict=True)}
        data = {(place, dtype): viewed(arrays[place], dtype) for place, dtype in stores.values()}
        before = dict(data)
        counts = groups[len(schedule.kernel.group) - 1 :: -1]
        Interpreter(schedule, machine, data, stores, numbers, counts, first, count).run(padded=True)
        results = []
        for place, old in enumerate(written):
            news = [restored(data[key], old) for key in before if key[0] == place and data[key] is not before[key]]
            result = news.pop() if news else old
            for other in news:
                # The buffer was written as several dtypes, but in separate bytes.
                result = restored(viewed(result, BYTE) ^ viewed(other, BYTE) ^ viewed(old, BYTE), old)
            results.append(result)
        return results
