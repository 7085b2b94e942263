"""A kernel that is ready for a backend to compile, with all that a launch of it must know. It is plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._arrays.array import Array
from .._base.programs import Program
from .._compiler import ir
from .._compiler.assumptions import Assumptions
from .._compiler.reports import Printout, Report
from .arguments import Arguments


@dataclass(frozen=True)
class Artifact:
    """A leaf is the number of an array or a scalar among a launch's arguments, once records are taken apart."""

    program: Program
    # For each of the program's arguments: an array's leaf, `ir.FAULTS`, `ir.PRINTOUT`, or the role of a number.
    parameters: tuple[int | ir.Input, ...]
    # The leaves that it writes.
    written: frozenset[int]
    # The last axis is the fastest. It may differ from the launch's, if the kernel cannot tell.
    group: tuple[int, ...]
    # If not 0, each launch shapes the groups to fit its grid, with rows of up to so many threads.
    widest_group: int = 0
    # How many of the launch's threads each of the device's stands for.
    coarsening: int = 1
    needs_whole_groups: bool = False
    # Whether it sees an array as a pointer alone, as C source does.
    takes_pointers: bool = False
    # By leaf and axis: the extents that are compiled in.
    extents: Mapping[tuple[int, int], int] = field(default_factory=dict)
    # By leaf: a width, with whether that must divide the length of its rows or not.
    row_widths: Mapping[int, tuple[int, bool]] = field(default_factory=dict)
    assumptions: Assumptions = field(default_factory=Assumptions)
    report: Report | None = None
    printout: Printout | None = None
    is_slowed_by_float64: bool = False

    def suits_rows(self, arguments: Arguments) -> bool:
        shapes = {leaf: node.value.shape for leaf, node in enumerate(arguments.nodes) if type(node.value) is Array}
        widths = all((shapes[leaf][-1] % width == 0) == divides for leaf, (width, divides) in self.row_widths.items())
        return widths and all(shapes[leaf][axis] == extent for (leaf, axis), extent in self.extents.items())
