"""Reverse mode: a thread runs its kernel again, and then goes back through it with the adjoints.

On the way back it computes again what it can. What it cannot, it has kept: in variables, which a loop pushes on a
stack at the end of each trip. A loop that only sums needs none of that, and its first run is then pruned away.

An adjoint goes to a shadow by an atomic add, and leaves it by an exchange with zero. `writes` finds cheaper ways.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ..._base.dtypes import BOOL, INT64, UINT32
from .. import ir
from .activity import EXTREMES, Activity, tangent_dtype
from .forward import active_operands
from .parameters import Column, Parameters, add_to, counted, load, plus, store, word_count
from .partials import Partials, share_of_extreme
from .structure import Exits, close_loop, shifted
from .sums import sums_of


@dataclass(eq=False)
class _Scope:
    """The way back through one body."""

    # The innermost loop round it.
    loop: ir.Loop | None
    head: ir.Body = field(default_factory=list)
    body: ir.Body = field(default_factory=list)


class Adjoints(ir.Builder):
    def __init__(
        self,
        kernel: ir.Kernel,
        exits: Exits,
        active: Activity,
        partials: Partials,
        shadows: dict[ir.Memory, ir.Memory],
        parameters: Parameters,
    ) -> None:
        super().__init__(where=kernel.head)
        self._exits, self._active, self._partials = exits, active, partials
        self._shadows, self._parameters, self._written = shadows, parameters, set(ir.written(kernel.body))
        self._top = _Scope(None)
        self._home: dict[object, _Scope] = {}
        # The original values, as the way back has them.
        self._primal: dict[ir.Value, ir.Value] = {}
        # Adjoints: the sum so far from a value's own body, and a variable for that from bodies inside it.
        self._sums: dict[ir.Value, ir.Value] = {}
        self._variables: dict[object, ir.Variable] = {}
        # By loop: the variables that keep its values, each with the one that gives it on the way back.
        self._kept: dict[ir.Loop | None, list[tuple[ir.Variable, ir.Variable]]] = defaultdict(list)
        self._keepers: dict[ir.Op, ir.Variable] = {}
        self._trips: dict[ir.Loop, ir.Variable] = {}
        self._returns: dict[ir.Loop, ir.Loop] = {}
        self._stack: Column | None = None
        # The adjoint of each active number among the arguments.
        self.numbers: dict[ir.Input, ir.Variable] = {}
        self.back = self._reversed(kernel.body, self._top)

    def _keep(self, hint: str, dtype: object, scope: _Scope) -> tuple[ir.Variable, ir.Value]:
        """A variable for the way forward to set, and its value in this scope of the way back."""
        there, back = ir.Variable(dtype, hint), ir.Variable(dtype, hint)  # type: ignore[arg-type]
        self._kept[scope.loop].append((there, back))
        with self.into(scope.body):
            return there, self.read(back if scope.loop else there)

    def _needed(self, value: ir.Value) -> ir.Value:
        pending = [value]
        # Not by recursion, as a chain of operations may be thousands long.
        while pending:
            op = pending[-1]
            if not isinstance(op, ir.Op) or op in self._primal or (scope := self._home[op]) is self._top:
                self._primal.setdefault(pending.pop(), op)
            elif op.name == "read" or op.name in ir.COLLECTIVES or self._may_have_changed(op):
                self._keepers[op], self._primal[op] = self._keep(op.hint, op.dtype, scope)
            elif missing := [arg for arg in op.args if arg not in self._primal]:
                pending += missing
            else:
                where = self.where
                scope.body.append(ir.Cloner(self, self._primal).copy_of(op))
                self.where = where
        return self._primal[value]

    def _may_have_changed(self, op: ir.Op) -> bool:
        return op.name == "item" or (op.name in ir.ACCESSES and op.attribute.memory in self._written)

    def _variable(self, item: ir.Op | ir.Variable) -> ir.Variable:
        if item not in self._variables:
            with self.into(self._home[item].head):
                self._variables[item] = self.variable(tangent_dtype(item.dtype), f"d_{item.hint}")
        return self._variables[item]

    def _give(self, value: ir.Value, adjoint: ir.Value) -> None:
        if value not in self._active:
            return
        adjoint = self.as_dtype(adjoint, tangent_dtype(value.dtype))
        if isinstance(value, ir.Input):
            if value not in self.numbers:
                with self.into(self._top.head):
                    self.numbers[value] = self.variable(value.dtype, f"d_{value.name}")
            add_to(self, self.numbers[value], adjoint)
        elif isinstance(value, ir.Op) and self._home[value].body is not self.body:
            add_to(self, self._variable(value), adjoint)
        else:
            earlier = self._sums.get(value)
            self._sums[value] = plus(self, earlier, adjoint) if earlier else adjoint

    def _reversed(self, body: ir.Body, scope: _Scope) -> ir.Body:
        for node in body:
            self._home[node.variable if isinstance(node, ir.Declare) else node] = scope
        with self.into(scope.body):
            for node in reversed(body):
                match node:
                    case ir.Op():
                        self.where = node.where
                        self._operation(node)
                    case ir.Assign(variable, value) if variable in self._active:
                        adjoint = self.read(own := self._variable(variable))
                        self.body.append(ir.Assign(own, ir.constant(0, own.dtype)))
                        self._give(value, adjoint)
                    case ir.If(condition, then, otherwise):
                        sides = [self._reversed(side, _Scope(scope.loop)) for side in (then, otherwise)]
                        if any(sides):
                            self.body.append(ir.If(self._needed(condition), *sides))
                    case ir.Loop() if any(map(self._takes_part, ir.walk(node.body))):
                        self._loop(node, scope)
        return scope.head + scope.body

    def _takes_part(self, node: ir.Statement) -> bool:
        if isinstance(node, ir.Op):
            is_active_access = node.name in ir.ACCESSES and node.attribute.memory in self._active
            return node in self._active or is_active_access or node.name.endswith("barrier")
        return isinstance(node, ir.Assign) and node.variable in self._active

    def _loop(self, loop: ir.Loop, outer: _Scope) -> None:
        scope, old = _Scope(loop), loop.counter
        is_backwards = bool(old and old.attribute is ir.Mode.BACKWARDS)
        if old and len(old.args) == 2 and not self._exits[loop]:
            counter = ir.Cloner(self, {arg: self._needed(arg) for arg in old.args}).copy_of(old)
            counter.attribute, self._primal[old] = None if is_backwards else ir.Mode.BACKWARDS, counter
            back = ir.Loop(ir.Label("break"), ir.Label("continue"), [], counter, loop.unroll)
        else:
            self._trips[loop], trips = self._keep("trips", INT64, outer)
            back = counted(self, 0, trips, backwards=True)
            if old and back.counter:
                start, stop, *step = map(self._needed, old.args)
                with self.into(scope.body):
                    done = self.as_dtype(back.counter, old.dtype)
                    if step:
                        done = self.emit("mul", old.dtype, done, self.as_dtype(step[0], old.dtype))
                    end = shifted(self, stop, -1) if is_backwards else start
                    self._primal[old] = self.emit("sub" if is_backwards else "add", old.dtype, end, done)
        # The adjoint of a sum is the same in every trip. With a variable of its own, no trip waits for another.
        sums = {total: self._variable(total) for total in sums_of(loop) if total in self._active}
        for total, adjoint in sums.items():
            value = self.read(adjoint)
            with self.into(scope.head):
                self._variables[total] = self.variable(adjoint.dtype, adjoint.hint)
                self.body.append(ir.Assign(self._variables[total], value))
        back.body, self._returns[loop] = self._reversed(loop.body, scope), back
        self._variables.update(sums)  # type: ignore[arg-type]
        self.body.append(back)

    def _operation(self, op: ir.Op) -> None:
        if op.name.endswith("barrier"):
            self.emit(op.name, BOOL)
        elif op.name in ir.ACCESSES and op.name != "load":
            if op.attribute.memory in self._active:
                self._write(op)
        elif op in self._sums or op in self._variables:
            if op in self._variables:
                self._give(op, self.read(self._variables[op]))
            self._pass_on(op, self._sums[op])

    def _pass_on(self, op: ir.Op, adjoint: ir.Value) -> None:
        if op.name == "read":
            add_to(self, self._variable(op.attribute), adjoint)
        elif op.name == "load":
            store(self, self._shadows[op.attribute.memory], *map(self._needed, op.args), adjoint, atomic="add")
        elif op.name == "shuffle":
            self._give(op.args[0], self._unshuffled(adjoint, self._needed(op.args[1])))
        elif op.name in ir.COLLECTIVES:
            total = self.emit("subgroup_sum", op.dtype, adjoint)
            if op.name != "subgroup_sum":
                share = share_of_extreme(self, self._needed(op.args[0]), self._needed(op))
                total = self.emit("mul", op.dtype, total, share)
            self._give(op.args[0], total)
        else:
            for position, operand in active_operands(op, self._active):
                self._give(operand, self._partials.through(self, op, position, adjoint, self._needed))

    def _unshuffled(self, adjoint: ir.Value, lane: ir.Value) -> ir.Value:
        """The sum over the lanes that took this one's value."""
        dtype, last = adjoint.dtype, ir.SUBGROUP - 1
        own = self.emit("and", UINT32, self.as_dtype(self.emit("local_index", INT64), UINT32), last)
        total, loop = self.variable(dtype, "total"), counted(self, 0, ir.SUBGROUP)
        with self.into(loop.body):
            assert loop.counter
            other = self.as_dtype(loop.counter, UINT32)
            source = self.emit("and", UINT32, self.emit("shuffle", UINT32, lane, other), last)
            given = self.emit("shuffle", dtype, adjoint, other)
            add_to(self, total, self.emit("select", dtype, self.test("eq", source, own), given, 0))
        self.body.append(loop)
        return self.read(total)

    def _write(self, op: ir.Op) -> None:
        (memory, _, operation), (old_indices, (value,)) = op.attribute, ir.split_access(op)
        shadow, indices = self._shadows[memory], [*map(self._needed, old_indices)]
        zero = ir.constant(0, shadow.dtype)
        if operation == "add":
            self._give(value, load(self, shadow, *indices))
        elif operation in EXTREMES:
            # Of the threads that tie, the first takes all.
            final = load(self, self._parameters.beside("final", memory), *indices)
            taken = self.variable(shadow.dtype, "taken")
            with self.when(self.test("eq", self._needed(value), final)):
                self.body.append(ir.Assign(taken, store(self, shadow, *indices, zero, atomic="exchange")))
            self._give(value, self.read(taken))
        else:
            self._give(value, store(self, shadow, *indices, zero, atomic="exchange"))

    def stack_words(self, body: ir.Body) -> float:
        """The most that a thread pushes; infinite if only running can tell."""
        total = 0.0
        for node in body:
            words = sum(map(self.stack_words, ir.bodies(node)))
            if isinstance(node, ir.Loop) and (words := words + sum(word_count(v.dtype) for v, _ in self._kept[node])):
                bounds = node.counter.args if node.counter else ()
                known = [int(each.value) for each in bounds if isinstance(each, ir.Constant)]
                words *= len(range(*known)) or 1 if bounds and len(known) == len(bounds) else float("inf")
            total += words
        return total

    def go_forward(self, body: ir.Body, stack: Column | None) -> None:
        """Append the kernel's own body, with the code that keeps values, and make the loops of `back` fetch them."""
        self._stack = stack
        self._declare(None)
        self.rewrite(body)
        self.body += body

    def _declare(self, loop: ir.Loop | None) -> None:
        for there, _ in self._kept[loop]:
            self.body += [ir.Declare(there), ir.Assign(there, ir.constant(0, there.dtype))]

    def statement(self, node: ir.Statement) -> None:
        super().statement(node)
        if isinstance(node, ir.Op) and node in self._keepers:
            self.body.append(ir.Assign(self._keepers[node], node))
        if not isinstance(node, ir.Loop):
            return
        with self.into([]) as head:
            self._declare(node)
        node.body[:0] = head
        with self.into(node.body):
            if node in self._trips:
                add_to(self, self._trips[node], ir.constant(1, INT64))
            if (kept := self._kept[node]) and self._stack:
                for there, _ in kept:
                    self._stack.push(self.read(there))
                with self.into([]) as head:
                    for (_, back), value in zip(kept, self._stack.pop_all([v.dtype for v, _ in kept]), strict=True):
                        self.body += [ir.Declare(back), ir.Assign(back, value)]
                self._returns[node].body[:0] = head
        close_loop(self, node, self._exits[node])
