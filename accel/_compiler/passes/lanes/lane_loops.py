"""Makes each region a loop over lanes. What passes from one region to another gets an array, with a slot a lane."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from typing import Any

from ...._base.dtypes import BOOL, INT32, INT64, LIMITS, DType
from ... import ir
from ..variation import Level
from .edges import split_edges
from .predication import without_branches
from .prepare import LINEAR, vectorises
from .regions import Region, Splitter


def _mentioned(node: ir.Statement) -> list[Any]:
    """The values, variables and memories that a statement uses."""
    found: list[Any] = list(ir.operands(node))
    if isinstance(node, ir.Declare | ir.Assign):
        found.append(node.variable)
    elif isinstance(node, ir.Op) and node.name == "read":
        found.append(node.attribute)
    return found


class _Expander:
    def __init__(self, kernel: ir.Kernel, splitter: Splitter, id_dtype: DType) -> None:
        self._kernel, self.splitter, self._variation = kernel, splitter, splitter.variation
        self._threads = ir.Constant(INT64, INT64.type(math.prod(kernel.group)))
        self.head: ir.Body = []
        self._bases, self._limits = zip(*(self._axis(axis, id_dtype) for axis in range(len(kernel.group))), strict=True)

        self.home: dict[object, Region] = {}
        users: dict[Any, set[Region]] = defaultdict(set)
        for region in splitter.regions:
            for node in ir.walk(region.body):
                if isinstance(node, ir.Op | ir.Declare):
                    self.home[node if isinstance(node, ir.Op) else node.variable] = region
                for item in _mentioned(node):
                    users[item].add(region)
        crossing = [item for item, home in self.home.items() if users[item] - {home} and not self._is_recomputed(item)]
        self.uses_state = bool(users[splitter.state]) or any(region.masked for region in splitter.regions)
        self.arrays = {item: self._lane_array(item) for item in [*crossing, *[splitter.state] * self.uses_state]}
        self.private = {memory for memory in kernel.memories if memory.space == "private"}
        for memory in self.private:
            memory.space, memory.shape = "shared", (self._threads, *memory.shape)

    def _axis(self, axis: int, dtype: DType) -> tuple[ir.Value, ir.Value]:
        """The id of the group's first thread, and how many of its threads are in the grid."""
        size, head = self._kernel.group[axis], self.head
        first = ir.Builder(head).emit("mul", dtype, ir.Builder(head).emit("group_id", dtype, attribute=axis), size)
        base = ir.Builder(head).emit("between", dtype, first, 0, LIMITS[dtype][1] - size)
        if self._kernel.cooperation or size == 1:
            return base, ir.constant(size, INT32)
        left = ir.Builder(head).emit("sub", dtype, ir.Input(dtype, "grid", axis=axis, name=f"grid{axis}"), base)
        return base, ir.Builder(head).emit(
            "between", INT32, ir.Builder(head).as_dtype(ir.Builder(head).emit("min", dtype, left, size), INT32), 0, size
        )

    def _is_recomputed(self, item: object) -> bool:
        """Ids and what is linear in them: the compiler must see that an index is consecutive."""
        if not isinstance(item, ir.Op):
            return False
        if item.name in ir.THREAD_IDS:
            return True
        linear = item.name in (*LINEAR, "cast") and self._variation.of(item) == Level.AFFINE
        return linear and all(arg not in self.home or self._is_recomputed(arg) for arg in item.args)

    def _lane_array(self, item: Any) -> ir.Memory:
        # A vector of bytes would have four times the lanes of all the others.
        memory = ir.Memory(
            item.hint or "lanes", "shared", INT32 if item.dtype == BOOL else item.dtype, (self._threads,)
        )
        self._kernel.memories.append(memory)
        return memory

    def expand(self, tree: list[Any]) -> ir.Body:
        body: ir.Body = []
        for node in tree:
            if isinstance(node, Region):
                body += self._loop_over_lanes(node)
                continue
            for inner in ir.bodies(node):
                inner[:] = self.expand(inner)
            body.append(node)
        return body

    def flat(self, body: ir.Body, counters: list[ir.Value], dtype: DType) -> ir.Value:
        flat = ir.Builder(body).as_dtype(counters[0], dtype)
        for counter, size in zip(counters[1:], self._kernel.group[1:], strict=True):
            flat = ir.Builder(body).emit(
                "add", dtype, ir.Builder(body).emit("mul", dtype, flat, size), ir.Builder(body).as_dtype(counter, dtype)
            )
        return flat

    def spell_id(self, body: ir.Body, op: ir.Op, counters: list[ir.Value]) -> None:
        local = (
            self.flat(body, counters, op.dtype)
            if op.name == "local_index"
            else ir.Builder(body).as_dtype(counters[op.attribute], op.dtype)
        )
        base = (
            ir.Builder(body).as_dtype(self._bases[op.attribute], op.dtype)
            if op.name == "global_id"
            else ir.constant(0, op.dtype)
        )
        op.name, op.args, op.attribute = "add", (base, local), None

    def _drop_guard(self, region: Region, head: ir.Body, lanes: ir.Value) -> ir.Value:
        """A region that only does something `if id < bound` gets fewer lanes instead, and needs no masks."""
        *before, guard = region.body
        if not (isinstance(guard, ir.If) and not guard.otherwise and isinstance(test := guard.condition, ir.Op)):
            return lanes
        # The dropped lanes also miss what comes before the guard, so that must leave no trace.
        traceless = all(isinstance(op, ir.Op) and not (op.pinned or op in self.arrays) for op in before)
        if test.name != "lt" or not traceless:
            return lanes
        (index, bound), axis = test.args, len(self._kernel.group) - 1
        dtype = index.dtype
        if isinstance(index, ir.Op) and index.name == "cast" and dtype == INT32:
            index = index.args[0] if getattr(index.args[0], "name", "") == "local_id" else index
        if not (isinstance(index, ir.Op) and index.name in ("global_id", "local_id") and index.attribute == axis):
            return lanes
        # What a region works out is not known before its loop, and may differ from lane to lane.
        if bound in self.home:
            return lanes
        first = (
            ir.Builder(head).as_dtype(self._bases[axis], dtype) if index.name == "global_id" else ir.constant(0, dtype)
        )
        # Not bound - first, which could overflow.
        passing = ir.Builder(head).emit("sub", dtype, ir.Builder(head).emit("max", dtype, bound, first), first)
        fewer = ir.Builder(head).as_dtype(
            ir.Builder(head).emit("min", dtype, passing, ir.Builder(head).as_dtype(lanes, dtype)), INT32
        )
        region.body[-1:] = guard.then
        return ir.Builder(head).emit("between", INT32, fewer, 0, self._kernel.group[axis])

    def _loop_over_lanes(self, region: Region) -> ir.Body:
        nodes, group = list(ir.walk(region.body)), self._kernel.group
        straight = not any(isinstance(node, ir.Loop) for node in nodes) and vectorises(region.body, self._variation)
        independent = straight and not region.reduces
        # Where lanes past the grid can do no harm they run too, since a loop of constant length needs no remainder.
        harmless = straight and not any(isinstance(node, ir.Op) and node.name in ir.ACCESSES for node in nodes)
        # But one that was made to wait would later be woken.
        harmless &= region.masked or not any(map(self.splitter.makes_wait, nodes))
        head: ir.Body = []
        limits: list[Any] = list(group if harmless else self._limits)
        if not harmless:
            limits[-1] = self._drop_guard(region, head, limits[-1])
        counters = [ir.Builder().emit("counter", INT32, 0, limit) for limit in limits]
        body = _Lane(self, region, list(counters)).body()
        if independent and any(memory in self.arrays.values() for memory in ir.written(body)):
            body = without_branches(body, set(self.arrays.values()))
        return [*head, *self._nest(counters, body, independent)]

    def _nest(self, counters: list[ir.Op], body: ir.Body, independent: bool) -> ir.Body:
        for counter in reversed(counters):
            counter.hint = "lane"
            loop = ir.Loop(ir.Label("break"), ir.Label("continue"), body, counter, independent=independent)
            body, independent = split_edges(loop) if independent else [loop], False
        return body

    def first_states(self) -> ir.Body:
        """Lanes past the grid are never active."""
        if not self.uses_state:
            return []
        counters = [ir.Builder().emit("counter", INT32, 0, size) for size in self._kernel.group]
        body: ir.Body = []
        state: Any = ir.constant(0, INT32)
        for counter, limit in zip(counters, self._limits, strict=True):
            state = ir.Builder(body).emit("select", INT32, ir.Builder(body).emit("ge", BOOL, counter, limit), -1, state)
        access = ir.Access(self.arrays[self.splitter.state])
        ir.Builder(body).emit("store", INT32, self.flat(body, list(counters), INT64), state, attribute=access)
        return self._nest(counters, body, independent=True)


class _Lane:
    """Rewrites one region as the body of its loop."""

    def __init__(self, expander: _Expander, region: Region, counters: list[ir.Value]) -> None:
        self._outer, self._region, self._counters = expander, region, counters
        self._top: ir.Body = []
        self._lane = expander.flat(self._top, counters, INT64)
        self._copies: dict[ir.Value, ir.Value] = {}
        self._end = ir.Label("block")
        self._leaving = {label for node in region.body for label in ir.escapes(node)}

    def body(self) -> ir.Body:
        work: ir.Body = [ir.Block(self._end, self._rewrite(self._region.body))]
        if self._region.masked:
            active = ir.Builder(self._top).emit("eq", BOOL, self._load(self._top, self._outer.splitter.state), 0)
            work = [ir.If(active, work, [])]
        return self._top + work

    def _load(self, body: ir.Body, item: Any) -> ir.Op:
        memory = self._outer.arrays[item]
        value = ir.Builder(body).emit("load", memory.dtype, self._lane, attribute=ir.Access(memory))
        return ir.Builder(body).emit("ne", BOOL, value, 0) if item.dtype == BOOL else value

    def _store(self, body: ir.Body, item: Any, value: ir.Value) -> None:
        memory = self._outer.arrays[item]
        ir.Builder(body).emit(
            "store",
            memory.dtype,
            self._lane,
            ir.Builder(body).as_dtype(value, memory.dtype),
            attribute=ir.Access(memory),
        )

    def _local(self, value: ir.Value) -> ir.Value:
        """A value as this region has it."""
        if value not in self._copies and self._outer.home.get(value, self._region) is not self._region:
            assert isinstance(value, ir.Op)
            self._copies[value] = (
                self._load(self._top, value) if value in self._outer.arrays else self._copy(self._top, value)
            )
        return self._copies.get(value, value)

    def _copy(self, body: ir.Body, op: ir.Op) -> ir.Op:
        """The original stays as it is, for other regions to recompute."""
        copy = dataclasses.replace(op, args=tuple(map(self._local, op.args)))
        if op.name in ir.THREAD_IDS:
            self._outer.spell_id(body, copy, self._counters)
        elif op.name in ir.ACCESSES and op.attribute.memory in self._outer.private:
            copy.args = (self._lane, *copy.args)
        body.append(copy)
        return copy

    def _rewrite(self, old: ir.Body) -> ir.Body:
        body: ir.Body = []
        arrays = self._outer.arrays
        for node in old:
            match node:
                case ir.Op():
                    spilled = node.name == "read" and node.attribute in arrays
                    self._copies[node] = self._load(body, node.attribute) if spilled else self._copy(body, node)
                    if node in arrays:
                        self._store(body, node, self._copies[node])
                case ir.Declare(variable) if variable not in arrays:
                    body.append(node)
                case ir.Assign(variable, value) if variable in arrays:
                    self._store(body, variable, self._local(value))
                case ir.Assign(variable, value):
                    body.append(ir.Assign(variable, self._local(value)))
                case ir.Jump(label) if label in self._leaving:
                    if self._outer.uses_state:
                        body += self._rewrite([self._outer.splitter.wait_at(label)])
                    body.append(ir.Jump(self._end))
                case ir.Jump():
                    body.append(node)
                case ir.If(condition, then, otherwise):
                    body.append(ir.If(self._local(condition), self._rewrite(then), self._rewrite(otherwise)))
                case ir.Block(label, inner):
                    body.append(ir.Block(label, self._rewrite(inner)))
                case ir.Loop(label, following, inner, counter):
                    if counter:
                        copy = self._copies[counter] = self._copy([], counter)
                        counter = copy
                    body.append(ir.Loop(label, following, self._rewrite(inner), counter))
        return body


def expand(kernel: ir.Kernel, splitter: Splitter, tree: list[Any], id_dtype: DType) -> ir.Body:
    expander = _Expander(kernel, splitter, id_dtype)
    return expander.head + expander.first_states() + expander.expand(tree)
