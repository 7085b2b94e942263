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

from . import _checking, _faults, _records
from ._allocation import allocate
from ._arguments import Arguments, Traced, check_number, overlap_error, to_float32
from ._array import Array, buffer_at_start
from ._compiler import ir
from ._compiler.frontend.captures import attributes_read
from ._compiler.hoisting import python_text
from ._compiler.printing import HEADER, MOST_LINES, Printout
from ._compiler.reporting import number_of
from ._compiler.safety.assumptions import FUNCTIONS, Assumptions
from ._compiler.specialise import ArrayLeaf, ConstLeaf, ScalarLeaf, Specialised
from ._dtypes import FLOAT32, INT64, LIMITS, UINT32
from ._errors import LaunchError
from ._grid import Grid, c_order
from ._overlap import overlap
from ._recording import run_on_host
from ._selection import get_backend
from .protocol import Backend

if TYPE_CHECKING:
    from ._kernel import Plan

_MISSING = object()
# A launch of fewer threads takes a plan that is right for it, without asking whether it could have a faster one.
_WORTH_A_BETTER_PLAN = 4096
_MOST_UNREMEMBERED = 3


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
def _waited_for(printout: Printout | None, backend: Backend) -> Iterator[Array | None]:
    """A launch that prints or is in checked mode is waited for, so that its lines and faults show where it was made."""
    words = allocate(backend, (printout.words,), UINT32) if printout else None
    if words is not None:
        words[:HEADER] = np.zeros(HEADER, UINT32)
    try:
        yield words
        backend.synchronize()
    finally:
        if printout and words is not None and (count := int(words[:1].to_numpy()[0])):
            records = words.to_numpy()[HEADER:][: min(count, MOST_LINES) * printout.record_words]
            print(*printout.lines(count, records), sep="", end="")


class _Writer:
    def __init__(self, kernel: ir.Kernel, arguments: Arguments) -> None:
        self._kernel, self._arguments = kernel, arguments
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"Array": Array, "Traced": Traced, "FUNCTIONS": FUNCTIONS}
        self._faults = _faults.of(arguments.backend)
        self._computed: dict[ir.Input, str] = {}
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
                if leaf.traced:
                    self.require(f"type({name}) is Traced")
                    continue
                check = partial(check_number, kind=leaf.kind, what=self._arguments.what(leaf.name))
                limits = LIMITS.get(INT64 if leaf.kind is int else leaf.kind)
                if limits:
                    fine = f"type({name}) is int and {limits[0]} <= {name} <= {limits[1]}"
                else:
                    fine = f"type({name}) is {'bool' if leaf.kind is bool or leaf.kind == 'bool' else 'float'}"
                self.lines.append(
                    f"if not ({fine}) and type({name} := {self.keep(check)}({name})) is Traced: return False"
                )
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

    def check_assumptions(self, assumptions: Assumptions, exactly: bool) -> None:
        used: dict[str, None] = {}

        def name(value: ir.Input) -> str:
            used[{"value": f"a{value.leaf}", "shape": f"a{value.leaf}._shape"}.get(value.role, "grid")] = None
            return self._argument(value)

        lines, needed, missed = assumptions.source(name)
        if missed and exactly:
            used["grid"] = None
            needed.append(f"(grid.size < {_WORTH_A_BETTER_PLAN} or not ({' or '.join(missed)}))")
        if not needed:
            return
        # The proof is about launches that have threads.
        lines.append(f"if not ({' and '.join(needed)}) and grid.size: return False")
        if len(lines) > 1 or len(needed) > _MOST_UNREMEMBERED:
            last = self.keep([None])
            used["grid"] = None
            self.lines.append(f"if (key := ({', '.join(used)},)) != {last}[0]:")
            lines = [f"    {line}" for line in (*lines, f"{last}[0] = key")]
        self.lines += lines

    def _compute(self, value: ir.Value) -> str:
        """A name for a number that the host works out."""
        if isinstance(value, ir.Constant):
            return self.keep(value.value.item())
        assert isinstance(value, ir.Input)
        if value.formula and value not in self._computed:
            text = python_text(value.formula, [*map(self._compute, value.formula.args)], self.keep)
            self._computed[value] = f"c{len(self._computed)}"
            self.lines.append(f"{self._computed[value]} = {text}")
        return self._computed.get(value) or self._argument(value)

    def _argument(self, parameter: ir.Memory | ir.Input) -> str:
        name = "printout" if parameter.leaf == ir.PRINTOUT else f"a{parameter.leaf}"
        if isinstance(parameter, ir.Memory):
            if parameter.leaf == ir.FAULTS:
                return f"{self.keep(self._faults)}.buffer"
            dialect = self._arguments.backend.dialect
            if dialect and dialect.offset_buffers:
                return f"({self.keep(buffer_at_start)}({name}) if {name}._offset else {name}._buffer)"
            return f"{name}._buffer"
        if parameter.role == "computed":
            name = self._compute(parameter)
        if parameter.dtype == FLOAT32:
            return f"({name} if -1e38 < {name} < 1e38 else {self.keep(to_float32)}({name}))"
        return {
            "value": name,
            "computed": name,
            "report": "report",
            "shape": f"{name}._shape[{parameter.axis}]",
            "stride": f"{name}._strides[{parameter.axis}]",
            "offset": f"{name}._offset",
            "grid": f"grid.threads[{parameter.axis}]",
            "groups": f"grid.groups[{parameter.axis}]",
            "first_group": f"first[{parameter.axis}]",
            "group": f"grid.group[{parameter.axis}]",
            "shift": f"grid.shifts[{parameter.axis}]",
        }[parameter.role]

    def launch(self, parameters: list[ir.Memory | ir.Input], compiled: Any, specialised: Specialised) -> None:
        backend, faults, report = self._arguments.backend, self.keep(self._faults), specialised.report
        self.names["report"] = report and number_of(report)
        self.lines.append(f"if {faults}.watched: {faults}.poll()")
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
        if report and self._faults.is_immediate:
            # The work has been done, and the buffer is there to be read.
            lines.append(f"if {self.keep(self._faults.on_host())}[0]: {faults}.launched()")
        elif report:
            lines.append(f"{faults}.pending = True")
        if specialised.printout or (report and self._kernel.checks):
            lines = [
                "def waited_for():",
                f"    with {self.keep(partial(_waited_for, specialised.printout, backend))}() as printout:",
                *(f"        {x}" for x in lines),
                f"{self.keep(partial(run_on_host, backend))}(waited_for)",
            ]
        self.lines += [*lines, "return True"]


def write_launcher(
    specialised: Specialised,
    parameters: list[ir.Memory | ir.Input],
    compiled: Any,
    arguments: Arguments,
    row_multiples: dict[int, int],
    exactly: bool,
) -> Plan:
    """With `exactly`, a large launch that could have a faster plan is refused."""
    writer = _Writer(specialised.kernel, arguments)
    writer.attributes_read = attributes_read(specialised.captures)
    writer.match_arguments(row_multiples)
    writer.match_captures(specialised)
    writer.check_values()
    writer.check_assumptions(specialised.assumptions, exactly)
    writer.launch(parameters, compiled, specialised)
    text = "\n    ".join(["def launch(grid, args):", *writer.lines])
    exec(compile(text, f"<launch of {specialised.kernel.name}>", "exec"), writer.names)
    plan: Plan = writer.names.pop("launch")
    return plan
