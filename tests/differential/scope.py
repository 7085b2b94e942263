"""What a generated program may use at one place, and what all its parts have in common."""

import itertools
from dataclasses import dataclass, field, replace

from .tape import Tape

THREADS = 64
INPUT_ROWS = 4
# In each output a program has rows in which a thread owns one column, and then one row for contended atomics.
OWN_ROWS = 5
CONTEXT = "p, i, x, out"


@dataclass
class Program:
    """`group` is None where threads may not work together."""

    tape: Tape
    name: str
    group: int | None
    statements_left: int = 9
    helpers_left: int = 2
    faults: int = 0
    helpers: list = field(default_factory=list)
    definitions: list = field(default_factory=list)
    rows_taken: dict = field(default_factory=dict)
    _numbers: itertools.count = field(default_factory=itertools.count)

    def fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    def next_row(self, type_):
        self.rows_taken[type_] = self.rows_taken.get(type_, -1) + 1
        return self.rows_taken[type_] % OWN_ROWS


@dataclass
class Scope:
    program: Program
    # Pairs of a type and the text that reads a value of it.
    readable: list = field(default_factory=list)
    # Pairs of a name and its type, or the types of its fields.
    variables: list = field(default_factory=list)
    records: list = field(default_factory=list)
    privates: list = field(default_factory=list)
    # Makes a `return` statement that suits the function.
    leave: object = None
    in_loop: bool = False
    # Whether the whole group is sure to come here.
    together: bool = False
    depth: int = 0
    # How many of the variables belong to outer blocks.
    inherited: int = 0

    def inner(self, **changes):
        """The scope of a nested block, whose names end with it."""
        lists = {name: list(getattr(self, name)) for name in ("readable", "variables", "records", "privates")}
        return replace(self, **lists, depth=self.depth + 1, inherited=len(self.variables), **changes)
