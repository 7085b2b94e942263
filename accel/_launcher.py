"""Writes the Python function that launches one compiled kernel.

A launch costs a few microseconds in the driver, and a general loop over the arguments would cost as much again. So
each plan gets straight-line code: tests that the plan applies, checks on the values, and the call to the backend.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checking, _records
from ._allocation import allocate
from ._arguments import Arguments, check_number, overlap_error, to_float32
from ._array import Array, buffer_at_start
from ._compiler import ir
from ._compiler.frontend.captures import attributes_read
from ._compiler.reporting import Report
from ._compiler.specialise import ArrayLeaf, ConstLeaf, ScalarLeaf, Specialised
from ._dtypes import FLOAT32, LIMITS
from ._errors import LaunchError
from ._grid import Grid, c_order
from ._overlap import overlap
from ._recording import run_on_host
from ._selection import get_backend
from .protocol import Backend

if TYPE_CHECKING:
    from ._kernel import Plan

_MISSING = object()


def _same_constant(key: Any, read: dict[type, list[str]], value: Any) -> bool:
    try:
        hash(found := _records.constant_key(value, read))
    except TypeError:
        return False
    return bool(found == key)


def _require_whole_groups(name: str, grid: Grid) -> None:
    if 0 not in grid.threads:
        raise LaunchError(
            f"The threads of '{name}' work together, so its grid {grid.threads} must be a multiple of its group "
            f"{grid.group}. Round the grid up, and test the ids in the kernel."
        )


@contextlib.contextmanager
def _reporting(report: Report, backend: Backend) -> Iterator[Array]:
    """A launch that prints or checks is waited for, so that its lines and faults show where it was made."""
    words = allocate(backend, (report.memory.size,), report.memory.dtype)
    words[: report.head_words] = np.zeros(report.head_words, words.dtype)
    try:
        yield words
    finally:
        head = words[: report.head_words].to_numpy()
        if report.line_words(head):
            print(*report.lines(head, words.to_numpy()[len(head) :][: report.line_words(head)]), sep="", end="")
    if fault := report.fault(head):
        raise fault


class _Writer:
    def __init__(self, kernel: ir.Kernel, arguments: Arguments) -> None:
        self._kernel, self._arguments = kernel, arguments
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"Array": Array}
        self.attributes_read: dict[type, list[str]] = {}

    def keep(self, value: Any) -> str:
        """Objects enter the code by a name of ours, never as text."""
        name = f"k{len(self.names)}"
        self.names[name] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return False")

    def require_constant(self, expression: str, value: Any) -> None:
        same = partial(_same_constant, _records.constant_key(value, self.attributes_read), self.attributes_read)
        self.require(f"(found := {expression}) is {self.keep(value)} or {self.keep(same)}(found)")

    def match_arguments(self, row_multiples: dict[int, int]) -> None:
        last_extents = {memory.leaf: memory.shape[-1] for memory in self._kernel.row_lengths}
        row_lengths = {leaf: extent.value for leaf, extent in last_extents.items() if isinstance(extent, ir.Constant)}
        checks = f"{self.keep(_checking.scoped.get)}({self.keep(_checking)}.default)"
        self.require(f"{checks} is {self.keep(self._arguments.checks)}")
        self.require(f"len(args) == {len(self._arguments.values)}")
        for number, (parent, step, value, leaf, declared) in enumerate(self._arguments.nodes):
            name = f"a{number}"
            self.lines.append(f"{name} = {'' if parent is None else f'a{parent}'}{step}")
            if isinstance(leaf, ArrayLeaf):
                self.require(f"type({name}) is Array and {name}._kind is {self.keep(value._kind)}")
                if number in row_lengths:
                    self.require(f"{name}._shape[-1] == {row_lengths[number]}")
                elif (width := row_multiples.get(number)) and value.shape[-1] % width == 0:
                    self.require(f"{name}._shape[-1] % {width} == 0")
                elif width:
                    self.require(f"{name}._shape[-1] % {width}")
            elif isinstance(leaf, ConstLeaf):
                self.require_constant(name, value)
            elif not declared:
                length = f" and len({name}) == {len(value)}" if isinstance(value, tuple) else ""
                self.require(f"type({name}) is {self.keep(type(value))}{length}")
        if not self._arguments.arrays:
            self.require(f"{self.keep(get_backend)}() is {self.keep(self._arguments.backend)}")

    def match_captures(self, specialised: Specialised) -> None:
        for how, source, name, value in specialised.captures:
            operands = f"{self.keep(name)}, {self.keep(_MISSING)}"
            holder = self.keep(source)
            reads = {"item": f"{holder}.get({operands})", "attribute": f"getattr({holder}, {operands})"}
            if how == "bytes" and source.flags.c_contiguous:
                # This compares in place, where tobytes would copy first.
                self.require(f"{self.keep(value.startswith)}({holder})")
            elif how == "bytes":
                self.require(f"{holder}.tobytes() == {self.keep(value)}")
            else:
                self.require_constant(reads.get(how, f"{holder}()"), value)

    def check_values(self) -> None:
        kernel, leaves = self._kernel, [node.leaf for node in self._arguments.nodes]
        for leaf in leaves:
            if isinstance(leaf, ScalarLeaf):
                name = f"a{leaf.number}"
                check = partial(
                    check_number, kind=leaf.kind, index_dtype=kernel.index_dtype, what=self._arguments.what(leaf.name)
                )
                limits = LIMITS.get(kernel.index_dtype if leaf.kind is int else leaf.kind)
                if limits:
                    fine = f"type({name}) is int and {limits[0]} <= {name} <= {limits[1]}"
                else:
                    fine = f"type({name}) is {'bool' if leaf.kind is bool or leaf.kind == 'bool' else 'float'}"
                self.lines.append(f"if not ({fine}): {name} = {self.keep(check)}({name})")
        arrays = [leaf for leaf in leaves if isinstance(leaf, ArrayLeaf)]
        written = {memory.leaf for memory in ir.written(kernel.body)}
        for first in (leaf for leaf in arrays if leaf.number in written):
            for second in arrays:
                if second.number not in written or second.number > first.number:
                    a, b = f"a{first.number}", f"a{second.number}"
                    error = self.keep(partial(overlap_error, kernel.name, first.name, second.name))
                    test = f"{a}._low < {b}._high and {b}._low < {a}._high and {self.keep(overlap)}({a}, {b})"
                    self.lines.append(f"if {test}: raise {error}()")
        if kernel.cooperation:
            ragged = " or ".join(f"grid.threads[{axis}] % {size}" for axis, size in enumerate(kernel.group))
            self.lines.append(f"if {ragged}: {self.keep(partial(_require_whole_groups, kernel.name))}(grid)")

    def _argument(self, parameter: ir.Memory | ir.Input) -> str:
        name = "report" if parameter.leaf < 0 else f"a{parameter.leaf}"
        if isinstance(parameter, ir.Memory):
            dialect = self._arguments.backend.dialect
            if dialect and dialect.offset_buffers:
                return f"({self.keep(buffer_at_start)}({name}) if {name}._offset else {name}._buffer)"
            return f"{name}._buffer"
        if parameter.role == "value" and parameter.dtype == FLOAT32:
            return f"({name} if -1e38 < {name} < 1e38 else {self.keep(to_float32)}({name}))"
        return {
            "value": name,
            "shape": f"{name}._shape[{parameter.axis}]",
            "stride": f"{name}._strides[{parameter.axis}]",
            "offset": f"{name}._offset",
            "grid": f"grid.threads[{parameter.axis}]",
            "groups": f"grid.groups[{parameter.axis}]",
            "first_group": f"first[{parameter.axis}]",
            "group": f"grid.group[{parameter.axis}]",
            "shift": f"grid.shifts[{parameter.axis}]",
        }[parameter.role]

    def launch(self, parameters: list[ir.Memory | ir.Input], compiled: Any, report: Report | None) -> None:
        backend = self._arguments.backend
        listed = "".join(f"{self._argument(parameter)}, " for parameter in parameters)
        call = f"{self.keep(backend)}.launch({self.keep(compiled)}, groups, ({listed}))"
        if backend.dialect and not backend.dialect.lanes:
            lines = [f"for groups, first in grid.pieces: {call}"]
            if widest := self._kernel.widest_group:
                lines.insert(0, f"grid = grid.fitted.get({widest}) or grid.fit({widest})")
        else:
            # Here there is no limit to split for, and a kernel that cannot see its groups may have been given others.
            counts = [f"-(-grid.threads[{axis}] // {size})" for axis, size in enumerate(self._kernel.group)]
            lines = [f"groups = {', '.join(map(str, c_order(tuple(counts))))}", f"if grid.pieces: {call}"]
        if report:
            lines = [
                "def reported():",
                f"    with {self.keep(partial(_reporting, report, backend))}() as report:",
                *(f"        {x}" for x in lines),
                f"{self.keep(partial(run_on_host, backend))}(reported)",
            ]
        self.lines += [*lines, "return True"]


def write_launcher(
    specialised: Specialised,
    parameters: list[ir.Memory | ir.Input],
    compiled: Any,
    arguments: Arguments,
    row_multiples: dict[int, int],
) -> Plan:
    writer = _Writer(specialised.kernel, arguments)
    writer.attributes_read = attributes_read(specialised.captures)
    writer.match_arguments(row_multiples)
    writer.match_captures(specialised)
    writer.check_values()
    writer.launch(parameters, compiled, specialised.report)
    text = "\n    ".join(["def launch(grid, args):", *writer.lines])
    exec(compile(text, f"<launch of {specialised.kernel.name}>", "exec"), writer.names)
    plan: Plan = writer.names.pop("launch")
    return plan
