"""Random statements, helpers and whole programs. Every loop ends, and no two threads race."""

from dataclasses import dataclass

from .expressions import COMMUTING, Expressions
from .faults import Faults
from .promotion import (
    ATOMIC_INTS,
    BOOL,
    DTYPES,
    FLOAT32,
    FLOAT64,
    INTS,
    STRONG_INTS,
    TYPES,
    UINT32,
    WEAK_INT,
    WEAK_LONG,
)
from .scope import CONTEXT, OWN_ROWS, Program, Scope
from .tape import Tape
from .text import Text, both, cast, converter, fill, indented, joined, number, rounded, same

DEEPEST = 3


@dataclass
class Helper:
    name: str
    parameters: list
    results: list
    # How several results are packed: "(" for a tuple, "Pair(" for a record.
    packing: str
    calls: int = 0

    def selector(self, type_):
        place = self.results.index(type_)
        return {"": "", "(": f"[{place}]", "Pair(": (".first", ".second")[place]}[self.packing]


class Statements(Expressions, Faults):
    """Each method gives a list of lines."""

    def __init__(self, scope):
        super().__init__(scope)
        self.program = scope.program

    def block(self, count):
        lines = []
        for _ in range(count):
            if lines and self.program.statements_left <= 0:
                break
            self.program.statements_left -= 1
            lines += self.statement()
        return lines

    def statement(self):
        scope = self.scope
        forms = {self.assign: 4, self.update: 7, self.declare: 3, self.store: 3, self.swap: 1, self.record: 2}
        forms |= {self.private: 1 + 2 * len(scope.privates), self.contended_atomic: 2}
        forms |= {self.merge: 2, self.retype: 1, self.hash_loop: 1, self.planted_fault: 0 if self.program.faults else 5}
        if scope.depth < DEEPEST and self.program.statements_left > 0:
            forms |= {self.branch: 6, self.for_loop: 4, self.while_loop: 3, self.jump: 12 if scope.in_loop else 1}
        elif scope.in_loop:
            forms |= {self.jump: 12}
        if self.program.helpers_left and self.program.statements_left > 1:
            forms |= {self.helper: 3}
        if scope.together:
            forms |= {self.exchange: 4, self.collective: 5, self.all_together: 3 * (scope.depth < 2)}
        return self.tape.weighted(forms)()

    def nested(self, first=(), **changes):
        inner = Statements(self.scope.inner(**{"together": False} | changes))
        inner.scope.readable += first
        known = len(inner.scope.variables)
        lines = inner.block(1 + self.tape.below(3))
        return indented(lines + inner.report(inner.scope.variables[known:]))

    def variable(self, type_):
        name = self.program.fresh("v")
        self.scope.variables.append((name, type_))
        self.scope.readable.append((type_, same(name)))
        return name

    def report(self, variables):
        """Store variables, so that whatever went into them is compared."""
        return [self.put(type_._replace(weak=False), same(name)) for name, type_ in variables]

    def put(self, target, value):
        return both(f"out.{target.dtype}[p, {self.program.next_row(target)}, i] = {{}}", rounded(target, value))

    def declare(self):
        type_ = self.tape.pick(TYPES)
        value = self.of(type_, 2)
        if type_.weak or type_ == BOOL or not self.tape.one_in(4):
            return [both(f"{self.variable(type_)} = {{}}", value)]
        start, name = rounded(type_, number(self.literal(type_))), self.variable(type_)
        return [both(f"{name} = {{}}", start), self.augmented(name, type_, type_, "+", value)]

    def assign(self):
        name, type_ = self.tape.pick(self.scope.variables)
        return [both(f"{name} = {{}}", self.of(type_, 2))]

    def merge(self):
        """A variable whose type is the promotion of what two paths give it."""
        type_ = self.tape.pick(TYPES)
        first, second = rounded(type_, self.operand(type_, 1)), self.of(type_, 1)
        heading = self.tape.pick((both("if {}:", self.flag()), both("for _ in range({}):", self.flag())))
        name = self.variable(type_)
        return [both(f"{name} = {{}}", first), heading, both(f"    {name} = {{}}", second)]

    def retype(self):
        """A new type for a variable of this block, which must not reach back to its earlier uses."""
        scope = self.scope
        if len(scope.variables) == scope.inherited:
            return self.declare()
        place = scope.inherited + self.tape.below(len(scope.variables) - scope.inherited)
        (name, old), new = scope.variables[place], self.tape.pick(TYPES)
        lines = [*self.report([(name, old)]), both(f"{name} = {{}}", self.of(new, 2))]
        scope.variables[place] = name, new
        scope.readable[scope.readable.index((old, same(name)))] = new, same(name)
        return lines

    def hash_loop(self):
        """A variable that passes 64 bits, and of which only the low bits are read."""
        name, type_ = self.program.fresh("h"), self.tape.pick(INTS)
        lines = [both(f"{name} = {{}}", self.hash(0)), both("for _ in range({}):", both("int({})", self.below(4)))]
        lines.append(both(f"    {name} = {{}}", self.hash(0, same(name))))
        return lines + self.read(type_, self.forgiven(type_, same(name)))

    def augmented(self, place, stored, type_, symbol, value):
        twin = f"{place} = {converter(stored)}({converter(type_)}({place} {symbol} {{}}))"
        return fill(f"{place} {symbol}= {{}}", twin, value)

    def update(self):
        name, type_ = self.tape.pick(self.scope.variables)
        return [self.augmented(name, type_, type_, *self.operation(type_, 2))]

    def swap(self):
        (first, one), (second, other) = self.tape.pick(self.scope.variables), self.tape.pick(self.scope.variables)
        values = (same(second), same(first)) if one == other else (self.of(one, 1), self.of(other, 1))
        return [both(f"{first}, {second} = {{}}, {{}}", *values)]

    def store(self):
        target = self.tape.pick(DTYPES)
        if self.tape.one_in(3):
            place = f"out.{target.dtype}[p, {self.program.next_row(target)}, i]"
            if target.loaded.weak and not self.tape.one_in(3):
                # Arithmetic on a narrow load wraps when it is stored back.
                return [self.augmented(place, target, WEAK_LONG, self.tape.pick("+-*"), self.operand(WEAK_INT, 1))]
            return [self.augmented(place, target, target.loaded, *self.operation(target.loaded, 1))]
        source = self.tape.pick({"b": (BOOL,), "f": TYPES}.get(target.kind, (*INTS, BOOL)))
        must_fit = source.weak and target.kind in "iu"
        return [self.put(target, self.fitting(target, 3) if must_fit else self.of(source, 3))]

    def record(self):
        if self.scope.records and not self.tape.one_in(4):
            name, types = self.tape.pick(self.scope.records)
            return [both(f"{name} = Pair({{}}, {{}})", *(self.of(type_, 1) for type_ in types))]
        types = [self.tape.pick(self.scope.variables)[1] for _ in range(2)]
        value = both("Pair({}, {})", *(self.of(type_, 1) for type_ in types))
        return [both(f"{self.record_variable(types)} = {{}}", value)]

    def record_variable(self, types):
        name = self.program.fresh("r")
        self.scope.records.append((name, types))
        self.scope.readable += [(types[0], same(f"{name}.first")), (types[1], same(f"{name}.second"))]
        return name

    def private(self):
        if self.scope.privates:
            name, type_ = self.tape.pick(self.scope.privates)
            return [both(f"{name}[{{}}] = {{}}", self.below(4), self.of(type_, 1))]
        name, type_ = self.program.fresh("a"), self.tape.pick(self.scope.variables)[1]._replace(weak=False)
        lines = [Text(f"{name} = accel.private(4, accel.{type_.dtype})", f"{name} = local(4)")]
        lines += [both(f"{name}[{place}] = {{}}", self.of(type_, 0)) for place in range(4)]
        self.scope.privates.append((name, type_))
        return lines + self.private() + self.read(type_.loaded, both(f"{name}[{{}}]", self.below(4)))

    def read(self, type_, value):
        return [both(f"{self.variable(type_)} = {{}}", value)]

    def commuting(self, type_):
        """An atomic's name and value, such that the order of the threads does not matter."""
        if type_.kind == "f":
            return self.tape.pick(COMMUTING[:3]), self.quarters(type_, 1)
        return self.tape.pick(COMMUTING), self.of(type_, 1)

    def contended_atomic(self):
        type_ = self.tape.pick((*ATOMIC_INTS, FLOAT32, FLOAT64))
        name, value = self.commuting(type_)
        place = both(f"out.{type_.dtype}, (p, {OWN_ROWS}, {8 * COMMUTING.index(name)} + {{}})", self.below(8))
        return [self.atomic(name, type_, place, value)]

    def branch(self):
        lines = [both("if {}:", self.condition(2)), *self.nested()]
        if self.tape.one_in(4):
            lines += [both("elif {}:", self.condition(1)), *self.nested()]
        if self.tape.one_in(2):
            lines += [same("else:"), *self.nested()]
        return self.after_jumps(lines)

    def after_jumps(self, lines):
        if any(line.kernel.strip().startswith("return") for line in lines):
            self.scope.together = False
        return lines

    def jump(self):
        word = self.tape.pick(("break", "continue", "break", "continue", None)) if self.scope.in_loop else None
        last = [same(word)] if word else self.scope.leave(self)
        before = self.update() if self.tape.one_in(3) else []
        return self.after_jumps([both("if {}:", self.condition(1)), *indented(before + last)])

    def for_loop(self):
        name, choice, lines = self.program.fresh("k"), self.tape.below(6), []
        counter = WEAK_INT, same(name)
        if choice == 0:
            items = same(f"range({self.tape.below(5)})")
        elif choice == 1:
            items = both("range({} & 3)", self.of(WEAK_INT, 1))
        elif choice == 2:
            items = both(f"range({{}} % 7, -2, -{1 + self.tape.below(3)})", self.of(WEAK_INT, 0))
        elif choice == 3:
            items = fill("accel.unroll(range({} & 7), by=2)", "range({} & 7)", self.of(WEAK_INT, 0))
        elif choice == 4:
            items, counter = Text("accel.unroll(range(2))", "range(2)"), (UINT32, cast(UINT32, same(name)))
        else:
            # A short range anywhere, also where one more step would overflow.
            type_, start = self.tape.pick((WEAK_INT, *STRONG_INTS)), self.program.fresh("start")
            step = self.tape.pick((1, 2, 3, -1, -2) if type_.kind == "i" else (1, 2, 3))
            lines = [both(f"{start} = {{}}", self.of(type_, 0))]
            stop = rounded(type_, same(f"{start} {'+' if step > 0 else '-'} {1 + self.tape.below(5)}"))
            items = both(f"range({start}, {{}}, {step})", stop)
            counter = (WEAK_LONG, same(name)) if type_.weak else (type_, cast(type_, same(name)))
        return self.after_jumps([*lines, both(f"for {name} in {{}}:", items), *self.nested([counter], in_loop=True)])

    def while_loop(self):
        name, most = self.program.fresh("n"), 1 + self.tape.below(4)
        # A count that starts as a run-time value is no constant on the first pass either.
        lines, count = [same(f"{name} = i & 1")], same(f"    {name} += 1")
        if self.tape.one_in(3):
            lines += [same("while True:"), count, same(f"    if {name} > {most}:"), same("        break")]
        else:
            lines += [both(f"while {name} <= {most} and {{}}:", self.condition(1)), count]
        self.scope.readable.append((WEAK_INT, same(name)))
        return self.after_jumps(lines + self.nested(in_loop=True))

    def helper(self):
        self.program.helpers_left -= 1
        packing = self.tape.pick(("", "(", "Pair("))
        parameters = [self.tape.pick(self.scope.variables)[1] for _ in range(2)]
        results = [self.tape.pick((*parameters, self.tape.pick(TYPES))) for _ in range(2 if packing else 1)]
        helper = Helper(self.program.fresh(f"{self.program.name}_helper"), parameters, results, packing)

        def leave(place):
            values = joined([place.of(type_, 1) for type_ in results])
            return [both(f"return {packing}{{}}{')' if packing else ''}", values)]

        body = Statements(Scope(self.program, leave=leave, depth=1))
        names = ", ".join(body.variable(type_) for type_ in parameters)
        lines = body.block(1 + self.tape.below(2)) + (body.jump() if self.tape.one_in(2) else []) + leave(body)
        heading = [Text("@accel.function", ""), same(f"def {helper.name}({CONTEXT}, {names}):")]
        self.program.definitions += [*heading, *indented(lines), same("")]
        call = self.invocation(helper)
        self.program.helpers.append(helper)
        if packing == "Pair(" and self.tape.one_in(2):
            name = self.record_variable(results)
            return [both(f"{name} = {{}}", call), *self.read(results[0], same(f"{name}.first"))]
        return [both(f"{', '.join(map(self.variable, results))} = {{}}", call)]

    def exchange(self):
        """Pass values through shared memory, perhaps with atomics on the way."""
        name, type_, size = self.program.fresh("s"), self.tape.pick(DTYPES), self.program.group
        barrier = Text("accel.barrier()", "yield")
        twin = f"{name} = thread.shared.setdefault('{name}', local({size}))"
        lines = [Text(f"{name} = accel.shared({size}, accel.{type_.dtype})", twin)]
        own = Text("accel.local_id(0)", f"i % {size}")
        lines += [both(f"{name}[{{}}] = {{}}", own, self.of(type_, 1)), barrier]
        if type_ in ATOMIC_INTS and self.tape.one_in(2):
            operation, value = self.commuting(type_)
            lines += [self.atomic(operation, type_, same(name), self.below(size), value), barrier]
        return [*lines, *self.read(type_.loaded, both(f"{name}[{{}}]", self.below(size))), barrier]

    def collective(self):
        name = self.tape.pick(("shuffle", "shuffle", "shuffle", "ballot", "any", "all", "sum", "min", "max"))
        if name == "shuffle":
            type_ = self.tape.pick(DTYPES)
            value, lane = self.of(type_, 1), self.of(self.tape.pick(INTS), 1)
            return self.read(type_, fill("accel.shuffle({}, {})", "(yield {})[{} % 32]", value, lane))
        if name == "ballot":
            return self.read(UINT32, fill("accel.ballot({})", "ballot((yield {}))", self.of(BOOL, 1)))
        type_ = BOOL if name in ("any", "all") else self.tape.pick((*STRONG_INTS, FLOAT32, FLOAT64))
        value = self.quarters(type_, 0) if type_.kind == "f" else self.of(type_, 1)
        return self.read(type_, cast(type_, fill(f"accel.subgroup_{name}({{}})", f"{name}((yield {{}}))", value)))

    def all_together(self):
        """A branch or loop that the whole group takes, so that it can hold barriers."""
        group = Text("accel.group_id(0)", f"i // {self.program.group}")
        counter = self.program.fresh("k")
        heading = self.tape.pick((f"for {counter} in range(1 + ({{}} + x.count % 2) % 2):", "if {} == x.count % 2:"))
        inner = Statements(self.scope.inner(in_loop=False, leave=lambda place: [same("pass")]))
        known = len(inner.scope.variables)
        lines = self.tape.pick((inner.collective, inner.exchange))() + inner.block(1)
        return [both(heading, group), *indented(lines + inner.report(inner.scope.variables[known:]))]


def write_program(data, name, group):
    """The helpers and the body of the program that these bytes stand for, and whether it has a planted fault."""
    program = Program(Tape(data), name, group)

    def leave(place):
        return [*place.report(place.scope.variables[:1]), same("return")]

    body = Statements(Scope(program, leave=leave, together=group is not None))
    lines = body.declare() + body.declare() + body.block(program.statements_left)
    return program.definitions, lines + body.report(body.scope.variables), program.faults > 0
