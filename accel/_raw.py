"""`accel.raw_kernel`: existing CUDA C and OpenCL C, launched in order with accel's own work."""

from __future__ import annotations

import functools
import math
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _capture
from ._array import REFUSED, Array, buffer_at_start
from ._dtypes import DType
from ._errors import CompileError, LaunchError
from ._grid import MOST_GROUPS, Grid, c_order
from ._kernel import Kernel
from ._overlap import overlap
from .protocol import Argument, Backend, Program

_INTEGERS = {"char": 8, "short": 16, "int": 32, "long": 64, "long long": 64}
_C_TYPES = {
    **{name: f"int{bits}" for name, bits in _INTEGERS.items()},
    **{f"{prefix}{name}": f"uint{bits}" for name, bits in _INTEGERS.items() for prefix in ("u", "unsigned ")},
    **{f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{"unsigned": "uint32", "size_t": "uint64", "float": "float32", "double": "float64", "bool": "bool"},
}
_IGNORED = {"const", "volatile", "signed", "restrict", "global", "constant"}


class _Parameter(NamedTuple):
    name: str
    argument: Argument


def _parse(kernel: str, declaration: str) -> _Parameter:
    before, star, after = declaration.partition("*")
    words = [word.strip("_") for word in before.split()]
    name = (after if star else before).split()[-1:]
    type_name = " ".join(word for word in (words if star else words[:-1]) if word not in _IGNORED)
    dtype = _C_TYPES.get(re.sub(r"(short|long) int$", r"\1", type_name))
    if dtype is None or not name or not name[0].isidentifier():
        raise CompileError(
            f"The parameter '{declaration.strip()}' of '{kernel}' is not understood. Declare a number or a pointer "
            "to numbers, as in 'float a, const float* x, int n'; for a float4* or a struct*, name its element type."
        )
    read_only = "const" in words or "constant" in words
    return _Parameter(name[0], Argument(np.dtype(dtype), "number" if not star else "read" if read_only else "written"))


class RawKernel:
    """What `accel.raw_kernel` gives."""

    def __init__(self, name: str, parameters: str, sources: dict[str, str | None], fallback: Kernel | None) -> None:
        if not isinstance(parameters, str):
            raise CompileError(f"Give the parameters of '{name}' as C does, such as 'float a, const float* x, int n'.")
        if not any(sources.values()):
            raise CompileError(f"'{name}' needs source: give cuda=, opencl= or both.")
        self._name, self._sources, self._fallback = name, sources, fallback
        plain = re.sub(r"/\*.*?\*/|//[^\n]*", " ", parameters, flags=re.DOTALL)
        self._parameters = [_parse(name, part) for part in plain.split(",") if part.strip() not in ("", "void")]
        self._compiled: dict[tuple[int, tuple[int, ...]], tuple[Backend, Any]] = {}

    def over(self, grid: Any = None, *, group: Any = None, groups: Any = None) -> Callable[..., None]:
        """As for a kernel: the last axis is C's x. With `group=`, the grid is rounded up to whole groups.

        Without it, exactly the grid's threads run, in groups that divide it, which can be small and so slow.
        """
        checked = Grid(grid, group, groups)
        fallback = self._fallback and self._fallback.over(grid, group=group, groups=groups)
        if group is None:
            checked = Grid(grid, tuple(map(math.gcd, checked.threads, checked.group)), None)
        return functools.partial(self._launch, checked, fallback)

    def _checked(self, args: tuple[Any, ...]) -> tuple[list[Any], dict[str, Array]]:
        from ._arguments import check_number, overlap_error, require_array

        if len(args) != len(self._parameters):
            names = ", ".join(name for name, _ in self._parameters)
            raise LaunchError(f"'{self._name}' takes {len(self._parameters)} arguments ({names}), not {len(args)}.")
        values, arrays = [], {}
        for (name, (dtype, kind)), value in zip(self._parameters, args, strict=True):
            what = f"The argument '{name}' of '{self._name}'"
            if kind == "number":
                values.append(check_number(value, dtype, what))
                continue
            require_array(value, what)
            _require_layout(value, dtype, what)
            if kind == "written" and value._kind[5] == REFUSED:
                raise LaunchError(f"{what} is not const, so it may be written, but it is {value._refusal()}.")
            values.append(value)
            arrays[name] = value
        for name, (_, kind) in self._parameters:
            for other, array in arrays.items() if kind == "written" else ():
                if other != name and array.backend is arrays[name].backend and overlap(arrays[name], array):
                    raise overlap_error(self._name, name, other)
        return values, arrays

    def _launch(self, grid: Grid, fallback: Callable[..., None] | None, *args: Any) -> None:
        from ._arguments import common_backend

        values, arrays = self._checked(args)
        backend = common_backend(arrays, self._name)
        if not (backend.dialect and self._sources.get(backend.dialect.language)):
            if fallback is None:
                wanted = (
                    f"{language}= source or "
                    if (language := backend.dialect and backend.dialect.language) in self._sources
                    else ""
                )
                raise LaunchError(
                    f"'{self._name}' has no source for the {backend.name} backend, and no fallback. "
                    f"Give raw_kernel {wanted}a fallback= kernel, or use another backend."
                )
            return fallback(*args)
        if max(grid.groups[:-1], default=0) > MOST_GROUPS or grid.groups[-1] >= 2**31:
            raise LaunchError(f"C source can have {MOST_GROUPS} groups on each axis but the last, not {grid.groups}.")
        compiled = self._compile(backend, grid.group)
        for (_, argument), value in zip(self._parameters, values, strict=True):
            if argument.kind == "written" and value._guard is not None:
                value._guard.notify()
        if grid.pieces:
            backend.launch(
                compiled, c_order(grid.groups), [buffer_at_start(v) if isinstance(v, Array) else v for v in values]
            )

    def _compile(self, backend: Backend, group: tuple[int, ...]) -> Any:
        if (id(backend), group) not in self._compiled:
            from ._plan import check_group

            assert backend.dialect
            check_group(self._name, group, backend.device)
            language, arguments = backend.dialect.language, tuple(argument for _, argument in self._parameters)
            start = time.perf_counter()
            try:
                compiled = backend.compile(
                    Program(self._name, self._sources[language] or "", (), arguments, c_order(group))
                )
            except CompileError as error:
                raise CompileError(f"The {language} source of '{self._name}' does not compile:\n{error}") from None
            _capture.note_compilation(backend, compiled, self._name, time.perf_counter() - start)
            self._compiled[id(backend), group] = backend, compiled
        return self._compiled[id(backend), group][1]


def _require_layout(array: Array, dtype: DType, what: str) -> None:
    if array.dtype != dtype:
        raise LaunchError(f"{what} must hold {dtype}, not {array.dtype}. Convert it with xp.astype.")
    if not array._contiguous:
        raise LaunchError(f"{what} is a strided view, but C sees only a pointer. Pass a contiguous copy.")


def raw_kernel(
    name: str, parameters: str, *, cuda: str | None = None, opencl: str | None = None, fallback: Kernel | None = None
) -> RawKernel:
    """A kernel from existing C source, to launch with `.over(grid, group=...)(arguments)`.

    `parameters` is its parameter list as C has it, such as "float a, const float* x, float* y, int n"; a pointer
    that is not const counts as written. `fallback` is an accel kernel with the same parameters, which runs on the
    backends that have no source.
    """
    return RawKernel(name, parameters, {"cuda": cuda, "opencl": opencl}, fallback)
