"""Chooses, by its index, how each adjoint reaches its shadow."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ..._base.dtypes import INT64
from .. import ir
from .parameters import add_to, load, store
from .pruning import accesses


class Coordinate(NamedTuple):
    """An index that is a constant, plus perhaps a thread's id along an axis, a loop's counter or an input."""

    base: int | ir.Op | ir.Input | None
    offset: int


Place = tuple[Coordinate | None, ...]


def coordinate(value: ir.Value) -> Coordinate | None:
    if isinstance(value, ir.Constant):
        return Coordinate(None, int(value.value))
    if value.dtype != INT64:
        return None
    if isinstance(value, ir.Input):
        return Coordinate(value, 0)
    if value.name in ("global_id", "counter"):
        return Coordinate(value if value.name == "counter" else value.attribute, 0)
    if value.name in ("add", "sub") and any(isinstance(arg, ir.Constant) for arg in value.args):
        a, b = map(coordinate, value.args)
        if a and b and b.base is None:
            return Coordinate(a.base, a.offset + (b.offset if value.name == "add" else -b.offset))
        if a and b and value.name == "add":
            return Coordinate(b.base, a.offset + b.offset)
    return None


def place_of(op: ir.Op) -> Place:
    found = map(coordinate, ir.split_access(op)[0])
    return tuple(each if each and not isinstance(each.base, ir.Input) else None for each in found)


def is_add(op: ir.Op) -> bool:
    return op.name == "atomic" and op.attribute.operation == "add"


def by_shadow(body: ir.Body, shadows: list[ir.Memory]) -> dict[ir.Memory, list[ir.Op]]:
    found: dict[ir.Memory, list[ir.Op]] = defaultdict(list)
    for op in accesses(body):
        if op.attribute.memory in shadows:
            found[op.attribute.memory].append(op)
    return found


def is_own(ops: list[ir.Op], rank: int) -> bool:
    """Whether no two threads of a grid of this rank come to one element, as all its ids stand alike in each index."""
    common = set.intersection(*({*enumerate(place_of(op))} for op in ops))
    return {each.base for _, each in common if each} >= {*range(rank)}


def constant_place(op: ir.Op) -> tuple[int, ...] | None:
    place = place_of(op)
    offsets = tuple(each.offset for each in place if each and each.base is None)
    return offsets if len(offsets) == len(place) else None


class Rewriter(ir.Builder):
    """Makes the atomics on the `plain` memories loads and stores, and adds to a variable in place of some others."""

    def __init__(self, plain: set[ir.Memory], variables: dict[ir.Op, ir.Variable]) -> None:
        super().__init__()
        self._plain, self._variables = plain, variables

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Op) and node in self._variables:
            add_to(self, self._variables[node], self.as_dtype(node.args[-1], self._variables[node].dtype))
        elif isinstance(node, ir.Op) and node.name == "atomic" and (memory := node.attribute.memory) in self._plain:
            (indices, (value,)), adds = ir.split_access(node), is_add(node)
            # Others refer to the operation, so it becomes the load.
            node.name, node.args, node.attribute, node.pinned = "load", indices, ir.Access(memory), False
            self.body.append(node)
            store(self, memory, *indices, self.emit("add", memory.dtype, node, value) if adds else value)
        else:
            super().statement(node)


def add_plainly(code: ir.Builder, memory: ir.Memory, indices: list[ir.Value], value: ir.Value) -> None:
    store(code, memory, *indices, code.emit("add", memory.dtype, load(code, memory, *indices), value))
