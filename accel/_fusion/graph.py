"""The notes as a graph. A node's values never change; only a buffer's do, by an assignment."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._arrays.notes import Entry
from .._base import layout
from .._base.dtypes import DType, computing_dtype
from .._base.layout import Shape

# A reduction of up to so many elements is written out.
SHORT = 16
# A node with more than so many times the elements of all that it reads is a broadcast.
GROWTH = 4


class View(NamedTuple):
    offset: int
    shape: Shape
    strides: Shape

    @staticmethod
    def whole(shape: Shape) -> View:
        return View(0, shape, layout.row_strides(shape))

    @property
    def span(self) -> tuple[int, int]:
        low, high = layout.reach(self.shape, self.strides)
        return self.offset + low, self.offset + high

    @property
    def without_repeats(self) -> View:
        return self._replace(
            shape=tuple(n if stride else 1 for n, stride in zip(self.shape, self.strides, strict=True))
        )

    def broadcast(self, shape: Shape) -> View:
        return View(self.offset, shape, layout.broadcast_strides(self.shape, self.strides, shape))


@functools.lru_cache(4096)
def overlap(a: View, b: View) -> bool:
    """Whether two views of one buffer have an element in common."""
    if a.span[1] <= b.span[0] or b.span[1] <= a.span[0]:
        return False
    # NumPy solves this from addresses and strides, and never touches the memory.
    anchor = np.zeros(1, np.uint8)
    first, second = (as_strided(as_strided(anchor, (2,), (v.offset,))[1:], v.shape, v.strides) for v in (a, b))
    try:
        return bool(np.shares_memory(first, second, max_work=10_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def covers(shape: Shape, strides: Shape, whole: Shape) -> bool:
    """Whether a view is all of an array in its own order."""
    return shape == whole and layout.is_contiguous(shape, strides)


@dataclass(eq=False)
class Memory:
    """A buffer. It `exists` if the notes were given it, and has a `slot` if an array will hold it afterwards."""

    dtype: DType
    size: int
    slot: int | None = None
    exists: bool = False


class Read(NamedTuple):
    source: Node | Memory
    view: View


@dataclass(eq=False)
class Node:
    kind: str
    detail: Any
    shape: Shape
    dtype: DType
    # A number is its place among those of the notes.
    operands: list[Read | int]
    # Its place in the notes.
    entry: int
    # Where its values go, if they are stored.
    home: Memory | None = None
    target: View | None = None
    users: list[Node] = field(default_factory=list)
    # For a product: whether the compiler must be kept from merging it with a sum into a multiply-add.
    is_rounded: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def reads(self) -> list[Read]:
        return [each for each in self.operands if isinstance(each, Read)]

    @property
    def sources(self) -> list[Node]:
        return [each.source for each in self.reads if isinstance(each.source, Node)]

    def store(self) -> Memory:
        if self.home is None:
            self.home, self.target = Memory(self.dtype, self.size), View.whole(self.shape)
        return self.home


class _Builder:
    def __init__(self, assigned: Collection[int]) -> None:
        self._assigned = assigned
        self.nodes: list[Node] = []
        # What each slot holds now.
        self.held: dict[int, Node | Memory] = {}
        self._numbers = self._entry = 0

    def _node(self, kind: str, detail: Any, shape: Shape, dtype: DType, *operands: Read | int) -> Node:
        self.nodes.append(Node(kind, detail, shape, dtype, list(operands), self._entry))
        return self.nodes[-1]

    def _operand(self, operand: Any) -> Read | int:
        if operand is None:
            self._numbers += 1
            return self._numbers - 1
        slot, facts, offset = operand
        view = View(offset, facts.shape, facts.strides)
        source = self.held.setdefault(slot, Memory(facts.dtype, 0, slot, exists=True))
        if isinstance(source, Memory):
            source.size = max(source.size, view.span[1])
        return Read(source, view)

    def _spread(self, x: Read, slot: int, shape: Shape) -> Read:
        """Memory that is assigned to is broadcast through a copy, which can be stored instead of the broadcast."""
        source, small = x.source, x.view.without_repeats
        if isinstance(source, Memory) and slot in self._assigned and math.prod(shape) > GROWTH * math.prod(small.shape):
            x = Read(self._node("copy", None, small.shape, source.dtype, Read(source, small)), View.whole(small.shape))
        return Read(x.source, x.view.broadcast(shape))

    def add(self, place: int, entry: Entry) -> None:
        form, slot, *rest = entry
        self._entry, shape = place, form.shape
        operands = [self._operand(each) for each in rest]
        if form.kind == "assign":
            assert isinstance(operands[0], Read)
            self._assign(rest[0][0], operands[0], operands[1], form.dtype)
        elif form.kind == "reduce":
            assert isinstance(operands[0], Read)
            self.held[slot] = self._reduce(form.detail[0], form.detail[1], operands[0], shape, form.dtype)
        else:
            if form.kind in ("map", "power", "copy"):
                pairs = zip(operands, rest, strict=True)
                operands = [self._spread(x, noted[0], shape) if isinstance(x, Read) else x for x, noted in pairs]
            self.held[slot] = self._node(form.kind, form.detail, shape, form.dtype, *operands)

    def _assign(self, slot: int, target: Read, value: Read | int, dtype: DType) -> None:
        old, view = target
        if isinstance(old, Node):
            if covers(view.shape, view.strides, old.shape):
                self.held[slot] = self._node("copy", None, old.shape, dtype, value)
                return
            # Those who have read the old node go on seeing it as it was.
            old = self.held[slot] = self._node("copy", None, old.shape, dtype, Read(old, View.whole(old.shape))).store()
        node = self._node("assign", None, view.shape, dtype, value)
        node.home, node.target = old, view

    def _reduce(self, name: str, axes: tuple[int, ...], x: Read, shape: Shape, dtype: DType) -> Node:
        """A "fold" is a reduction that is written out, and so is computed wherever it is needed."""
        extents, short = x.view.shape, list[int]()
        for axis in reversed(axes):
            if extents[axis] * math.prod(extents[each] for each in short) <= SHORT:
                short.insert(0, axis)
        working = computing_dtype(x.source.dtype) if name.startswith("arg") else dtype
        if len(short) == len(axes):
            return self._node("fold", (name, axes, working), shape, dtype, x)
        if short:
            kept = tuple(1 if axis in short else extent for axis, extent in enumerate(extents))
            folded = self._node("fold", (name, tuple(short), working), _without(extents, short), dtype, x)
            x = Read(folded, View.whole(kept))
        node = self._node("reduce", (name, axes, working), shape, dtype, x)
        node.store()
        return node


def _without(shape: Shape, axes: Collection[int]) -> Shape:
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def target_of(entry: Entry) -> int:
    """The slot that a note writes."""
    slot: int = entry[2][0] if entry[0].kind == "assign" else entry[1]
    return slot


def assigned_slots(entries: Sequence[Entry]) -> set[int]:
    return {target_of(entry) for entry in entries if entry[0].kind == "assign"}


def build(entries: Sequence[Entry], results: Collection[int]) -> list[Node]:
    """The nodes that the slots of the results and the assignments need, in the order of the notes."""
    builder = _Builder(assigned_slots(entries))
    for place, entry in enumerate(entries):
        builder.add(place, entry)
    for slot in results:
        held = builder.held[slot]
        (held.store() if isinstance(held, Node) else held).slot = slot
    needed: set[Node | Memory] = set()
    for node in reversed(builder.nodes):
        if node in needed or (node.home and (node.home.slot is not None or node.home in needed)):
            needed.update([node, *(each.source for each in node.reads)])
            for source in node.sources:
                source.users.append(node)
    return [node for node in builder.nodes if node in needed]
