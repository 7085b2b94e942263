"""`@accel.kernel`, and the way from `.over(grid)(arguments)` to a compiled plan."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

from ._array import NOTIFIED, REFUSED, Array
from ._dtypes import as_dtype, is_dtype
from ._errors import CompileError, LaunchError
from ._function import Definition
from ._grid import Grid
from ._selection import provider

if TYPE_CHECKING:
    from ._arguments import Arguments

# Launches the kernel and returns True, or returns False if it was not compiled for these arguments.
Plan = Callable[[Grid, tuple[Any, ...]], bool]
# A plan, and the numbers of the arguments' leaves that it writes.
Compiled = tuple[Plan, list[int]]
Math = Literal["default", "strict", "fast"]

_MOST_REMEMBERED_GRIDS = 256
# Plans for one set of arguments differ only in the globals that they captured.
_MOST_ALIKE_PLANS = 16
_MOST_RECENT_PLANS = 3
# With 32 registers a thread, an NVIDIA GPU already runs all the threads that it can.
_FEWEST_REGISTERS, _MOST_REGISTERS = 32, 255


class _Plans:
    """A kernel's plans for one group size and index width."""

    def __init__(self) -> None:
        self.latest: Plan = lambda grid, args: False
        # Those before the latest, for a program that takes turns among a few.
        self.recent: tuple[Plan, ...] = ()
        self.by_key: dict[Hashable, list[Compiled]] = {}


def _notifying(plan: Plan, arguments: Arguments, leaves: list[int]) -> Plan:
    """The plan, followed by a notice to the owners of these leaves. Only arrays of a guarded kind ever match it."""

    def path(number: int | None) -> str:
        return "" if number is None else path(arguments.nodes[number].parent) + arguments.nodes[number].step

    written = eval(f"lambda args: [{', '.join(map(path, leaves))}]", {})

    def launch(grid: Grid, args: tuple[Any, ...]) -> bool:
        # A launch that raises may have written too.
        matched = True
        try:
            return (matched := plan(grid, args))
        finally:
            for array in written(args) if matched else ():
                array._guard.notify()

    return launch


class Launch:
    """A kernel and a grid. Call it with the kernel's arguments to queue the work."""

    __slots__ = ("_grid", "_kernel", "_plans")

    def __init__(self, kernel: Kernel, grid: Grid, plans: _Plans) -> None:
        self._kernel, self._grid, self._plans = kernel, grid, plans

    def __call__(self, *args: Any, **keywords: Any) -> None:
        plans = self._plans
        if keywords or not (plans.latest(self._grid, args) or any(plan(self._grid, args) for plan in plans.recent)):
            self._find_plan(args, keywords)

    def _find_plan(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Array]:
        """Launch, compiling first if need be. Returns the arrays that the kernel writes."""
        from ._arguments import Arguments

        kernel, plans = self._kernel, self._plans
        arguments = Arguments(kernel, args, keywords)
        alike, loan = plans.by_key.setdefault(arguments.key, []), arguments.loan
        for plan, leaves in self._candidates(alike, arguments):
            written = [arguments.nodes[number].value for number in leaves]
            if loan:
                loan.check_written(kernel.__name__, written)
            for name, array in arguments.arrays.items():
                if array._kind[5] == REFUSED and any(array is each for each in written):
                    raise LaunchError(f"'{kernel.__name__}' writes to '{name}', which is {array._refusal()}.")
            if notified := [number for number in leaves if arguments.nodes[number].value._kind[5] == NOTIFIED]:
                plan = _notifying(plan, arguments, notified)
            if plan(self._grid, arguments.values):
                break
        if loan:
            loan.end()
        plans.recent = (plans.latest, *plans.recent[: _MOST_RECENT_PLANS - 1])
        plans.latest = loan.repeating(plan, args, arguments.values) if loan else plan
        return written

    def _candidates(self, alike: list[Compiled], arguments: Arguments) -> Iterator[Compiled]:
        yield from tuple(alike)
        from ._plan import make_plan

        # No lock, which a fork could leave held: at worst, two threads both compile.
        compiled = make_plan(self._kernel, self._grid, arguments)
        alike[:] = [compiled, *alike[: _MOST_ALIKE_PLANS - 1]]
        yield compiled
        raise CompileError(f"A constant that '{self._kernel.__name__}' uses has a new value each time it is read.")

    def functional(self, *args: Any, **keywords: Any) -> tuple[Any, ...]:
        """For JAX arrays: changes none, and returns a tuple of new ones for those that the kernel writes, in order.

        It works inside `jax.jit`, `lax.scan` and `vmap`, where a parameter annotated as a number may be traced too.
        """
        written: tuple[Any, ...] = provider("jax").functional(self, args, keywords)
        return written

    def code(self, *args: Any, language: Literal["cuda", "opencl", "c", "ir"] | None = None, **keywords: Any) -> str:
        """The code generated for these arguments: what their backend would build, or else the language asked for."""
        from ._arguments import Arguments
        from ._plan import code

        return code(self._kernel, self._grid, Arguments(self._kernel, args, keywords), language)


class Kernel:
    """A function that runs once for each thread of a grid."""

    __name__: str

    def __init__(
        self,
        python: Callable[..., None],
        math: Math,
        float: Any,
        independent_subgroups: bool,
        registers: int | None,
        unchecked: bool,
    ) -> None:
        self._definition = Definition(python)
        self._math, self._float, self._independent_subgroups = math, float, independent_subgroups
        self._registers, self._unchecked = registers, unchecked
        self._launches: dict[Hashable, Launch] = {}
        self._plans: dict[Hashable, _Plans] = {}
        # For each set of types: the launches that it was compiled for, and what each compilation assumed.
        self._proofs: dict[Hashable, list[tuple[Any, Any]]] = {}
        functools.update_wrapper(self, python)

    def over(self, grid: Any = None, *, group: Any = None, groups: Any = None) -> Launch:
        """The launch on a grid of threads, or on `groups` groups. Each has up to three axes, the last the fastest."""
        try:
            return self._launches[grid, group, groups]
        except (KeyError, TypeError):
            checked = Grid(grid, group, groups)
        plans = self._plans.setdefault((checked.group, checked.explicit_group, checked.wide), _Plans())
        launch = Launch(self, checked, plans)
        if all(value is None or type(value) in (int, tuple) for value in (grid, group, groups)):
            if len(self._launches) >= _MOST_REMEMBERED_GRIDS:
                self._launches.clear()
            self._launches[grid, group, groups] = launch
        return launch

    def __call__(self, *args: Any, **keywords: Any) -> None:
        raise LaunchError(f"A kernel needs a grid: write {self.__name__}.over(grid)(...).")

    def __getitem__(self, _: Any) -> NoReturn:
        raise TypeError(f"A kernel takes no [blocks, threads]: write {self.__name__}.over(groups=..., group=...)(...).")

    def __reduce__(self) -> str:
        return self._definition.python.__qualname__

    def __repr__(self) -> str:
        return f"<accel.kernel {self._definition.python.__qualname__}>"


@overload
def kernel(python: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *,
    math: Math = "default",
    float: Any = None,
    independent_subgroups: bool = False,
    registers: int | None = None,
    unchecked: bool = False,
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    python: Callable[..., None] | None = None,
    /,
    *,
    math: Math = "default",
    float: Any = None,
    independent_subgroups: bool = False,
    registers: int | None = None,
    unchecked: bool = False,
) -> Any:
    """Mark a function as a kernel. It is compiled at its first launch with each set of types.

    `math="strict"` gives the same bits on every backend for `+ - * /` and `sqrt`, and `math="fast"` allows the
    vendor's shortcuts. `float` is the type of weak floats that meet no other. With `independent_subgroups`, only
    each 32 threads must reach a shuffle, ballot or subgroup barrier together, rather than the whole group.
    `registers` is a hint of how many each thread should get, which a compiler may ignore. `unchecked` drops the
    checks for faults outside checked mode, so that a bad index may then touch any memory.
    """
    if math not in ("default", "strict", "fast"):
        raise CompileError(f"math must be 'default', 'strict' or 'fast', not {math!r}.")
    if float is not None and not (is_dtype(float) and as_dtype(float).kind == "f"):
        raise CompileError(f"float must be accel.float32 or accel.float64, not {float!r}.")
    if registers is not None:
        if not isinstance(registers, numbers.Integral) or not _FEWEST_REGISTERS <= int(registers) <= _MOST_REGISTERS:
            raise CompileError(
                f"registers must be an integer from {_FEWEST_REGISTERS} to {_MOST_REGISTERS}, not {registers!r}."
            )
        registers = int(registers)
    dtype = None if float is None else as_dtype(float)
    make = functools.partial(
        Kernel,
        math=math,
        float=dtype,
        independent_subgroups=independent_subgroups,
        registers=registers,
        unchecked=bool(unchecked),
    )
    return make if python is None else make(python)
