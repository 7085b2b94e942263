"""Cuts a kernel into scalar code, which runs once for the group, and regions, which run once for each lane.

Each lane has a state: 0 while it is active, or else the number of the place where it waits. Scalar code that touches
memory or a variable runs only while some lane is active, just as it would if each thread ran it.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

from ...._base.dtypes import BOOL, INT32
from ... import ir
from ..variation import Level, Variation
from .prepare import leaves_lanes


@dataclass(eq=False)
class Region:
    body: ir.Body = field(default_factory=list)
    # Whether the lanes that are not active must be skipped.
    masked: bool = False
    # Whether the lanes all add to one scalar variable.
    reduces: bool = False


class Splitter:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.variation = Variation(kernel)
        self.state = ir.Variable(INT32, "state")
        self.regions: list[Region] = []
        self._kernel, self._written = kernel, ir.written(kernel.body)
        self._numbers: dict[object, int] = {}
        self._new_number = itertools.count(1)

    def split(self) -> list[Any]:
        return self._outer(self._kernel.body, masked=False, thinned=False)

    def wait_at(self, place: object) -> ir.Assign:
        return ir.Assign(self.state, ir.Constant(INT32, INT32.type(self._number(place))))

    def makes_wait(self, node: ir.Statement) -> bool:
        if isinstance(node, ir.Assign):
            return node.variable is self.state and isinstance(node.value, ir.Constant)
        return isinstance(node, ir.Jump)

    def _number(self, place: object) -> int:
        if place not in self._numbers:
            self._numbers[place] = next(self._new_number)
        return self._numbers[place]

    def _uniform(self, *items: object) -> bool:
        return all(self.variation.of(item) <= Level.GROUP_UNIFORM for item in items)

    def _is_scalar(self, node: ir.Statement) -> bool:
        if isinstance(node, ir.Op):
            return node.name not in ("store", "check") and self._uniform(node)
        if isinstance(node, ir.Declare | ir.Assign):
            return self._uniform(node.variable)
        if isinstance(node, ir.Jump):
            return self._uniform(node.label)
        labels = [] if isinstance(node, ir.If) else [node.label]
        return self._uniform(*ir.operands(node), *labels) or leaves_lanes(node, self.variation)

    def _region(self, out: list[Any], masked: bool = False, reduces: bool = False) -> ir.Body:
        self.regions.append(region := Region(masked=masked, reduces=reduces))
        out.append(region)
        return region.body

    def _change_states(self, out: list[Any], changes: dict[int, int]) -> None:
        body = self._region(out)
        new = old = ir.Builder(body).emit("read", INT32, attribute=self.state)
        for before, after in changes.items():
            new = ir.Builder(body).emit("select", INT32, ir.Builder(body).emit("eq", BOOL, old, before), after, new)
        body.append(ir.Assign(self.state, new))

    def _release(self, out: list[Any], label: ir.Label) -> None:
        if not self._uniform(label):
            self._change_states(out, {self._number(label): 0})

    def _any_active(self, out: list[Any]) -> ir.Op:
        found = ir.Variable(INT32, "any_active")
        out += [ir.Declare(found), ir.Assign(found, ir.constant(0, INT32))]
        body = self._region(out, reduces=True)
        active = ir.Builder(body).emit("eq", BOOL, ir.Builder(body).emit("read", INT32, attribute=self.state), 0)
        so_far = ir.Builder(body).emit("read", INT32, attribute=found)
        body.append(
            ir.Assign(found, ir.Builder(body).emit("or", INT32, so_far, ir.Builder(body).emit("cast", INT32, active)))
        )
        return ir.Builder(out).emit("ne", BOOL, ir.Builder(out).emit("read", INT32, attribute=found), 0)

    def _outer(self, body: ir.Body, masked: bool, thinned: bool) -> list[Any]:
        """`masked`: some lanes may be inactive. `thinned`: all of them may be."""
        whole: list[Any] = []
        out, region = whole, None
        for node in body:
            if isinstance(node, ir.Op) and node.name in ir.COLLECTIVES:
                region = None
            elif not self._is_scalar(node):
                region = self._region(out, masked) if region is None else region
                region.append(node)
            elif all(self._can_run_early(part, region or [], thinned) for part in ir.walk([node])):
                out.insert(len(out) - (region is not None), node)
            else:
                if isinstance(node, ir.If) and not self._uniform(node.condition):
                    region = self._region(out, masked) if region is None else region
                    region.append(ir.If(node.condition, [], [self.wait_at(node)]))
                    self._divergent_if(out, node)
                else:
                    if thinned:
                        guard = ir.If(self._any_active(out), [], [])
                        out.append(guard)
                        out, thinned = guard.then, False
                    self._scalar(out, node, masked)
                region = None
            if not isinstance(node, ir.Op) and not self._uniform(*ir.escapes(node)):
                masked = thinned = True
        return whole

    def _can_run_early(self, node: ir.Statement, region: ir.Body, thinned: bool) -> bool:
        """Whether scalar code can go before the open region, which is then not cut in two."""
        if isinstance(node, ir.Op) and node.name == "load" and (thinned or node.attribute.memory in self._written):
            return False
        if isinstance(node, ir.Assign) and any(
            getattr(op, "attribute", None) is node.variable for op in ir.walk(region)
        ):
            return False
        if isinstance(node, ir.If):
            return self._uniform(node.condition)
        return isinstance(node, ir.Op | ir.Declare | ir.Assign) and self._is_scalar(node)

    def _divergent_if(self, out: list[Any], node: ir.If) -> None:
        out += self._outer(node.then, masked=True, thinned=True)
        waiting = self._number(node)
        if node.otherwise:
            self._change_states(out, {waiting: 0, 0: (waiting := next(self._new_number))})
            out += self._outer(node.otherwise, masked=True, thinned=True)
        self._change_states(out, {waiting: 0})

    def _scalar(self, out: list[Any], node: ir.Statement, masked: bool) -> None:
        if isinstance(node, ir.If):
            out.append(ir.If(node.condition, *(self._outer(side, masked, False) for side in ir.bodies(node))))
        elif isinstance(node, ir.Block):
            out.append(ir.Block(node.label, self._outer(node.body, masked, False)))
            self._release(out, node.label)
        elif isinstance(node, ir.Loop):
            lanes_leave = not self._uniform(node.label, *ir.escapes(node))
            head: list[Any] = []
            if lanes_leave:
                head.append(ir.If(self._any_active(head), [], [ir.Jump(node.label)]))
            body = head + self._outer(node.body, masked or lanes_leave, False)
            self._release(body, node.next)
            out.append(ir.Loop(node.label, node.next, body, node.counter))
            self._release(out, node.label)
        else:
            out.append(node)
