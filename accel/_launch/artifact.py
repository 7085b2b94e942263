"""A kernel that is ready for a backend to compile, with all that a launch of it must know. It is plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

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
    needs_whole_groups: bool = False
    # Whether it sees an array as a pointer alone, as C source does.
    takes_pointers: bool = False
    # By leaf: the length that its rows must have; and a width, with whether that must divide their length or not.
    row_lengths: Mapping[int, int] = field(default_factory=dict)
    row_widths: Mapping[int, tuple[int, bool]] = field(default_factory=dict)
    assumptions: Assumptions = field(default_factory=Assumptions)
    report: Report | None = None
    printout: Printout | None = None
    is_slowed_by_float64: bool = False

    def suits_rows(self, arguments: Arguments) -> bool:
        row = {leaf: arguments.nodes[leaf].value.shape[-1] for leaf in (*self.row_lengths, *self.row_widths)}
        widths = all((row[leaf] % width == 0) == divides for leaf, (width, divides) in self.row_widths.items())
        return widths and all(row[leaf] == length for leaf, length in self.row_lengths.items())
