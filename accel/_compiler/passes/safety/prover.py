"""Goes through a kernel with symbols for its integers, to find which risks cannot happen and what fits 32 bits.

It never counts on a check that is left to the device, since a thread goes on after a fault.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...._base.dtypes import BOOL, INT32, INT64, LIMITS, DType
from ... import ir
from ...assumptions import FUNCTIONS, Assumptions
from ...polynomials import Polynomial
from ...variants import Witness
from . import integers, invariants
from .conditions import FALSE, TRUE, Choice, Comparison, Condition, Logic, assume, facts_if, is_always
from .inequalities import Case, Fact, Solver
from .risks import Risk, risks

_ZERO = Polynomial.of(0)
_MOST_THREADS = 2**48
# A GPU's thread takes a second or two over so many.
_MANY_TRIPS = 2**22
_Guesses = dict[ir.Loop, list[invariants.Guess]]


@dataclass
class Proof:
    assumptions: Assumptions = field(default_factory=Assumptions)
    ruled_out: set[tuple[ir.Op, Risk | int]] = field(default_factory=set)
    # The 64-bit values and variables that fit an int32 wherever they are, and those that do so at one of their uses.
    small: set[object] = field(default_factory=set)
    small_at: set[tuple[object, ir.Value]] = field(default_factory=set)
    # The shifts whose count is below 32, and the operations named "proved" whose operand is always true.
    short_shifts: set[ir.Op] = field(default_factory=set)
    true: set[ir.Op] = field(default_factory=set)
    # The comparisons that always come out the same way, and that way.
    settled: dict[ir.Op, bool] = field(default_factory=dict)
    # For each loop with a counter: the conditions that keep it short, or else one that would, but is false.
    lengths: list[tuple[ir.Loop, list[Polynomial], Polynomial | None]] = field(default_factory=list)

    def is_small(self, value: ir.Value, user: object = None) -> bool:
        if isinstance(value, ir.Constant):
            return bool(value.dtype.kind in "iu" and -(2**31) <= value.value < 2**31)
        return value in self.small or (user, value) in self.small_at


class _Path(NamedTuple):
    """A way to the end of a construct: what was learnt on it, and what the variables hold."""

    facts: list[Fact]
    variables: dict[ir.Variable, Any]


def _can_fault_or_narrow(op: ir.Op) -> bool:
    return bool(op.dtype == INT64 or risks(op) or any(arg.dtype == INT64 for arg in op.args))


def _relevant(kernel: ir.Kernel, matters: Callable[[ir.Op], bool]) -> set[object]:
    """What branches and the operations that matter depend on. The rest, such as a hash's rounds, is passed over."""

    def sources(op: ir.Op) -> list[ir.Value]:
        # What is loaded does not follow from where.
        args = ir.split_access(op)[0] * matters(op) if op.name in ir.ACCESSES else op.args
        return [arg for arg in args if arg.dtype.kind != "f"]

    return ir.dependencies(kernel.body, matters, sources)


class _Prover:
    def __init__(self, kernel: ir.Kernel, witnesses: Sequence[Witness], guesses: _Guesses) -> None:
        self._kernel, self.proof = kernel, Proof(Assumptions(witnesses))
        self._solver = Solver(self.proof.assumptions)
        self._relevant = relevant = _relevant(kernel, _can_fault_or_narrow)
        # A trial run of a loop is only about its variables.
        self._relevant_in_trials = _relevant(kernel, lambda op: op.name == "read" and op in relevant)
        # A Polynomial for an integer, and a Condition for a bool.
        self._values: dict[object, Any] = {}
        self._variables: dict[ir.Variable, Any] = {}
        self._large: set[ir.Variable] = set()
        # For each open label, the solver's mark at its construct's start, and the paths that have jumped to it.
        self._paths: dict[ir.Label, tuple[int, list[_Path]]] = {kernel.label: (0, [])}
        self._guesses = guesses
        self._retreated = False
        self._ids = self._thread_ids()

    def run(self) -> bool:
        """Returns False if the proof is void, having leant on a guess that then failed. That guess is weaker now."""
        self._body(self._kernel.body)
        declared = (node.variable for node in ir.walk(self._kernel.body) if isinstance(node, ir.Declare))
        self.proof.small |= {variable for variable in declared if variable.dtype == INT64} - self._large
        self.proof.small |= {op for op in self._kernel.ops() if op.name == "read" and op.attribute in self.proof.small}
        return not self._retreated

    # Values

    def _thread_ids(self) -> dict[tuple[str, int | None], Polynomial]:
        solver, group = self._solver, self._kernel.group
        ids: dict[tuple[str, int | None], Polynomial] = {
            ("local_index", None): solver.symbol((0, math.prod(group) - 1))
        }
        most = min(LIMITS[self._kernel.index_dtype][1], _MOST_THREADS)
        for axis, size in enumerate(group):
            for name, role in (("group_id", "groups"), ("global_id", "grid")):
                count = self._value(ir.Input(INT64, role, axis=axis))  # type: ignore[arg-type]
                ids[name, axis] = solver.symbol((0, most - 1))
                solver.bound(ids[name, axis], high=count - 1)
            ids["local_id", axis] = solver.symbol((0, size - 1))
        return ids

    def _unknown(self, dtype: DType) -> Any:
        return Condition() if dtype == BOOL else self._solver.symbol(LIMITS[dtype]) if dtype in LIMITS else None

    def _value(self, value: ir.Value) -> Any:
        if isinstance(value, ir.Constant):
            if value.dtype == BOOL:
                return TRUE if value.value else FALSE
            return Polynomial.of(int(value.value)) if value.dtype in LIMITS else None
        key = (value.role, value.leaf, value.axis, value.dtype) if isinstance(value, ir.Input) else value
        if key not in self._values:
            self._values[key] = self._input(value) if isinstance(value, ir.Input) else self._unknown(value.dtype)
        if isinstance(value, ir.Input) and value.dtype == INT64 and self._always_small(self._values[key]):
            self.proof.small.add(value)
        return self._values[key]

    def _input(self, value: ir.Input) -> Any:
        if value.traced or value.dtype not in LIMITS:
            return self._unknown(value.dtype)
        if value.key in self._kernel.known:
            return Polynomial.of(self._kernel.known[value.key])
        if value.role != "value":
            most = min(LIMITS[self._kernel.index_dtype][1], _MOST_THREADS if value.role != "shape" else 2**63)
            return self._solver.host_symbol(value, (int(value.role != "shape"), most))
        symbol = self._solver.host_symbol(value, LIMITS[value.dtype])
        if value.dtype == INT64:
            self._solver.restrict(symbol, LIMITS[INT32])
        return symbol

    def _always_small(self, value: Polynomial) -> bool:
        low, high = self._solver.interval(value)
        return low >= -(2**31) and high < 2**31

    def _small(self, value: Polynomial) -> bool:
        return self._solver.fits(value, LIMITS[INT32])

    def _note_small_operands(self, user: object, operands: Sequence[ir.Value]) -> None:
        for operand in operands if self._solver.binding else ():
            value = self._value(operand) if operand.dtype == INT64 else None
            if value and not self.proof.is_small(operand) and self._small(value):
                self.proof.small_at.add((user, operand))

    def _rule_out(self, op: ir.Op, risk: Risk | int, impossible: bool) -> bool:
        if impossible and self._solver.binding:
            self.proof.ruled_out.add((op, risk))
        return impossible

    # Operations

    def _op(self, op: ir.Op) -> Any:
        solver, name = self._solver, op.name
        if name == "read":
            return self._variables.get(op.attribute)
        if name in ir.ACCESSES:
            return self._access(op)
        if name in ir.THREAD_IDS or name == "group_id":
            return self._ids[name, op.attribute]
        args = [self._value(arg) for arg in op.args]
        if name not in ("add", "sub", "mul", "neg", "select"):
            self._note_small_operands(op, op.args)
        if name == "check":
            self._rule_out(op, Risk.FALSE, solver.binding and is_always(solver, args[0]))
        elif any(arg is None for arg in args) or op.dtype.kind == "f":
            pass
        elif name == "proved":
            is_true = is_always(solver, args[0])
            self.proof.true.update([op] * (is_true and solver.binding))
            return TRUE if is_true else args[0]
        elif name == "select":
            cases = [Case(args[1 + k], facts_if(solver, args[0], not k)) for k in range(2)]
            return self._either(cases, op.dtype)
        elif name in ir.COMPARISONS and op.args[0].dtype != BOOL:
            return self._comparison(op, args[0] - args[1])
        elif op.dtype == BOOL:
            return Logic(name, args) if name in ("and", "or", "not") else None
        elif (exact := self._integer(op, *args)) is not None:
            return self._wrapped(op, integers.simple(solver, exact))
        return None

    def _comparison(self, op: ir.Op, difference: Polynomial) -> Comparison:
        """In the loops of a large launch, a guard against an array's end goes if the sizes make it needless."""
        comparison = Comparison(op.name, difference)
        is_guard = op.name not in ("eq", "ne") and any(getattr(arg, "role", "") == "shape" for arg in op.args)
        if self._kernel.is_large and self._solver.binding and is_guard and any(p.kind == "break" for p in self._paths):
            for truth in (True, False):
                if self._solver.shows_by_sizes(*comparison.goals(truth)):
                    self.proof.settled[op] = truth
                    break
        return comparison

    def _either(self, cases: Sequence[Case], dtype: DType) -> Any:
        if all(case.value is cases[0].value for case in cases):
            return cases[0].value
        return Choice(cases) if dtype == BOOL else integers.either(self._solver, cases, LIMITS[dtype])

    def _integer(self, op: ir.Op, a: Any = None, b: Any = None, *others: Any) -> Polynomial | None:
        solver, name, bits = self._solver, op.name, 8 * op.dtype.itemsize
        if name in ("add", "sub", "mul"):
            result: Polynomial = a + b if name == "add" else a - b if name == "sub" else a * b
            return result
        if name in ("neg", "not"):
            return Polynomial.of(
                0 if name == "neg" else LIMITS[op.dtype][1] if op.dtype.kind == "u" else -1
            ) - Polynomial.of(a)
        if name == "cast":
            return solver.symbol((0, 1)) if isinstance(a, Condition) else a
        if name in ("popcount", "leading_zeros", "trailing_zeros"):
            return solver.symbol((0, bits))
        if name in ("floordiv", "mod") and op.pinned and solver.binding:
            self._rule_out(op, Risk.ZERO, is_always(solver, Comparison("ne", b)))
        if name in ("shl", "shr"):
            if not self._rule_out(op, Risk.COUNT, solver.within(b, 0, bits - 1, matters=True)):
                # What is left of a count that is too large is 0 or -1, or an overflow.
                return (
                    None
                    if name == "shl"
                    else solver.symbol((min(solver.interval(a)[0], 0), max(solver.interval(a)[1], 0)))
                )
            if bits == 64 and solver.binding and solver.shows(-b + 31):
                self.proof.short_shifts.add(op)
        return integers.apply(solver, name, a, b, LIMITS[op.dtype]) if name in FUNCTIONS else None

    def _wrapped(self, op: ir.Op, exact: Polynomial) -> Polynomial | None:
        """The exact result, if it is sure to be what the operation gives."""
        solver, (low, high) = self._solver, LIMITS[op.dtype]
        least, most = solver.interval(exact)
        # A weak integer that fits 32 bits needs no second proof for 64.
        fits = (low <= least and most <= high) or (op.dtype == INT64 and solver.binding and self._small(exact))
        fits = fits or solver.within(exact, low, high, matters=Risk.OVERFLOW in risks(op))
        return exact if self._rule_out(op, Risk.OVERFLOW, fits) else None

    def _access(self, op: ir.Op) -> Any:
        solver, (memory, width, _) = self._solver, op.attribute
        indices = ir.split_access(op)[0]
        for axis, (index, extent) in enumerate(zip(indices, memory.shape, strict=True) if solver.binding else ()):
            last = self._value(extent) - (width if axis == len(indices) - 1 else 1)
            if not self._rule_out(op, axis, solver.within(self._value(index), 0, last, matters=True)):
                self._note_small_operands(op, [index])
        if width > 1 and solver.binding:
            remainder = integers.apply(solver, "mod", self._value(indices[-1]), Polynomial.of(width), LIMITS[INT64])
            self._rule_out(op, Risk.MISALIGNED, solver.shows(-remainder))
        if memory.space == "constant" and memory.dtype in LIMITS:
            # A load that fails gives 0.
            return solver.symbol((min(int(memory.data.min()), 0), max(int(memory.data.max()), 0)))
        return None

    def _define(self, op: ir.Op, value: Any) -> None:
        self._values[op] = value = self._unknown(op.dtype) if value is None else value
        if op.dtype == INT64 and self._solver.binding and self._small(value):
            self.proof.small.add(op)

    # Control flow

    def _body(self, body: ir.Body) -> bool:
        """Returns whether its end can be reached."""
        for node in body:
            match node:
                case ir.Op() if node in (self._relevant if self._solver.binding else self._relevant_in_trials):
                    self._define(node, self._op(node))
                case ir.Op():
                    self._values.pop(node, None)
                case ir.Declare(variable) if variable in self._relevant and variable.dtype.kind != "f":
                    # A loop that is stopped after a fault may leave it unassigned, and then it has been zeroed.
                    self._variables[variable] = FALSE if variable.dtype == BOOL else _ZERO
                case ir.Assign(variable, value) if variable in self._variables:
                    self._variables[variable] = self._value(value)
                    self._note_small_operands(node, [value])
                    if self._solver.binding and not self.proof.is_small(value, node):
                        self._large.add(variable)
                case ir.Jump(label):
                    self._arrive(label)
                    return False
                case ir.If() if not self._if(node):
                    return False
                case ir.Block(label, inner) if not self._block(label, inner):
                    return False
                case ir.Loop() if not self._loop(node):
                    return False
        return True

    def _open(self, label: ir.Label) -> dict[ir.Variable, Any]:
        self._paths[label] = self._solver.mark(), []
        return dict(self._variables)

    def _arrive(self, label: ir.Label) -> None:
        mark, paths = self._paths[label]
        paths.append(_Path(self._solver.since(mark), dict(self._variables)))

    def _close(self, label: ir.Label, before: dict[ir.Variable, Any]) -> bool:
        """Go on with what all paths to a label have in common. Returns whether there is one."""
        mark, paths = self._paths.pop(label)
        self._solver.forget(mark)
        if not paths:
            return False
        common = 0
        for facts in zip(*(path.facts for path in paths), strict=False):
            if any(fact is not facts[0] for fact in facts):
                break
            common += 1
        self._solver.learn(*paths[0].facts[:common])
        self._variables = dict(before)
        for variable, old in before.items():
            if any(path.variables[variable] is not old for path in paths):
                cases = [Case(path.variables[variable], path.facts[common:]) for path in paths]
                self._variables[variable] = self._either(cases, variable.dtype)
        return True

    def _block(self, label: ir.Label, body: ir.Body) -> bool:
        before = self._open(label)
        if self._body(body):
            self._arrive(label)
        return self._close(label, before)

    def _if(self, node: ir.If) -> bool:
        condition, end, mark = self._value(node.condition), ir.Label("block"), self._solver.mark()
        before = self._open(end)
        for body, truth in ((node.then, True), (node.otherwise, False)):
            if _is_dead(node.condition, truth, lambda op: self._values[op] is TRUE):
                continue
            self._variables = dict(before)
            assume(self._solver, condition, truth)
            if self._body(body):
                self._arrive(end)
            self._solver.forget(mark)
        return self._close(end, before)

    def _loop(self, loop: ir.Loop) -> bool:
        solver, before = self._solver, dict(self._variables)
        assigned = dict.fromkeys(n.variable for n in ir.walk(loop.body) if isinstance(n, ir.Assign))
        carried = [variable for variable in assigned if variable in before]
        if loop not in self._guesses:
            numbers = [variable for variable in carried if variable.dtype != BOOL]
            self._guesses[loop] = list(invariants.guesses(numbers, counted=bool(loop.counter)))
        # The outermost loop is tried until the guesses of all the loops in it have settled.
        if solver.binding and not self._paths.keys() & {each.label for each in self._guesses}:
            self._settle(loop, before, carried)
        return self._trip(loop, before, carried)

    def _settle(self, loop: ir.Loop, before: dict[ir.Variable, Any], carried: list[ir.Variable]) -> None:
        solver = self._solver
        mark, arrived = solver.mark(), {label: len(paths) for label, (_, paths) in self._paths.items()}
        void, solver.binding, self._retreated = self._retreated, False, True
        while self._retreated and any(
            isinstance(n, ir.Assign) and n.variable in self._relevant for n in ir.walk([loop])
        ):
            self._retreated = False
            self._trip(loop, before, carried)
            solver.forget(mark)
            for label, count in arrived.items():
                del self._paths[label][1][count:]
        solver.binding, self._retreated = True, void

    def _trip(self, loop: ir.Loop, before: dict[ir.Variable, Any], carried: list[ir.Variable]) -> bool:
        """Go through the loop once, from a state that stands for the start of any trip."""
        solver, guesses = self._solver, self._guesses[loop]
        for guess in guesses:
            guess.keep_if(lambda claim, v=guess.variable: solver.shows(claim(before[v], before, _ZERO)))  # type: ignore[misc]
        trips = self._trips(loop) if loop.counter else _ZERO
        self._variables = before | {variable: self._unknown(variable.dtype) for variable in carried}
        for guess in guesses:
            for claim in guess.claims[:1]:
                solver.assume(claim(self._variables[guess.variable], before, trips), depth=0)
        head = self._open(loop.label)
        # After a fault, any loop may be stopped at its head.
        if loop.counter or self._kernel.checks_faults:
            self._arrive(loop.label)
        if loop.counter:
            self._define(loop.counter, self._counter(loop.counter, trips))
        if self._block(loop.next, loop.body):
            for guess in guesses:
                value = self._variables[guess.variable]
                if not guess.keep_if(lambda claim, v=value: solver.shows(claim(v, before, trips + 1))):  # type: ignore[misc]
                    guess.retreat()
                    self._retreated = True
        return self._close(loop.label, head)

    def _direction(self, counter: ir.Op) -> tuple[int, Polynomial]:
        """The sign of a counter's step, or 0 if that is not known; and how far the counter is from its stop."""
        start, stop, *step = map(self._value, counter.args)
        sign = 1 if not step or self._solver.shows(step[0]) else -1 if self._solver.shows(-step[0]) else 0
        return sign, (stop - start) * sign

    def _trips(self, loop: ir.Loop) -> Polynomial:
        """A symbol that grows by at least one on each trip: how far the counter has come, in units of its stride."""
        assert loop.counter
        sign, distance = self._direction(loop.counter)
        if self._solver.binding:
            start, stop, *step = map(self._value, loop.counter.args)
            reach = step[0] * (sign * _MANY_TRIPS) if step and sign else Polynomial.of(_MANY_TRIPS)
            for way in [sign] if sign else [1, -1]:
                self.proof.lengths.append((loop, *self._solver.asks(reach - (stop - start) * way)))
        most = None
        if sign and self._guesses[loop]:
            most = integers.apply(self._solver, "max", distance, _ZERO, (-(2**65), 2**65))
        trips = self._solver.symbol((0, max(self._solver.interval(distance)[1], 0) if sign else 2**64))
        self._solver.bound(trips, high=most)
        return trips

    def _counter(self, counter: ir.Op, trips: Polynomial) -> Polynomial:
        self._note_small_operands(counter, counter.args)
        start, stop, *step = map(self._value, counter.args)
        sign, distance = self._direction(counter)
        if not sign:
            lows, highs = zip(*map(self._solver.interval, (start, stop)), strict=True)
            return self._solver.symbol((min(lows), max(highs)))
        stride = max(math.gcd(step[0].stride, step[0].offset), 1) if step else 1
        self._solver.assume(distance - 1 - trips * stride)
        value: Polynomial = (
            stop - 1 - trips if counter.attribute == ir.Mode.BACKWARDS else start + trips * (stride * sign)
        )
        return value


def _is_dead(condition: ir.Value, truth: bool, is_true: Any) -> bool:
    """Whether this side of a branch is for when an operation named "proved" is false, which it is not."""
    if isinstance(condition, ir.Op) and condition.name == "not":
        return _is_dead(condition.args[0], not truth, is_true)
    return not truth and isinstance(condition, ir.Op) and condition.name == "proved" and is_true(condition)


def prove(kernel: ir.Kernel, witnesses: Sequence[Witness]) -> Proof:
    """The code that the proof shows to be of no use is dropped."""
    guesses: _Guesses = {}
    while not (prover := _Prover(kernel, witnesses, guesses)).run():
        pass
    for node in ir.walk(kernel.body):
        for body, truth in ((node.then, True), (node.otherwise, False)) if isinstance(node, ir.If) else ():
            if _is_dead(ir.operands(node)[0], truth, prover.proof.true.__contains__):
                body.clear()
    return prover.proof
