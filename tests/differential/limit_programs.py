"""Short programs that invite the compiler to prove an index safe or an integer small, rightly or by one too little.

Nothing here knows whether a program faults: that depends on the launch, and the twin finds out. Every result goes
into the thread's checksum at once, since one that is never used need not fault.
"""

import itertools

from .promotion import INT32, STRONG_INTS, UINT32
from .text import Text, both, cast, fill, fitted, indented, number, same
from .weak import MULTIPLIERS

# The arrays of one axis that a program may index anywhere.
READ, WRITTEN = ("a", "b", "places", "huge"), ("marks", "tally")
_POWERS = (2**15, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**32)
_DEEPEST = 2


def exact(template, *parts):
    """One weak operation, whose overflow is a fault."""
    return fill(f"({template})", f"weak({template})", *parts)


def plus(value, amount):
    return exact(f"{{}} {'+' if amount > 0 else '-'} {abs(amount)}", value) if amount else value


def length(array):
    return same(f"len({array})")


class LimitProgram:
    """`ids` name what differs between threads and is never negative. `group` is None if threads work alone."""

    def __init__(self, tape, ids, group):
        self.tape, self.group = tape, group
        self.small, self.variables = [*ids, "i"], []
        self.depth, self.jumps, self.together = 0, (() if group else ("return",)), group is not None
        self._numbers = itertools.count()

    def fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    def slip(self):
        """1 where the program is to be off by one."""
        return int(self.tape.one_in(4))

    def argument(self):
        return same(self.tape.pick(("n", "m", "big")))

    def modest(self):
        """A polynomial that is small and not negative while the arguments are so. It holds no load."""
        first, second = (same(self.tape.pick(self.small[::-1])) for _ in range(2))
        constant, argument = number(1 + self.tape.below(3)), self.argument()
        forms = (
            first,
            first,
            exact("{} + {}", first, constant),
            exact("{} + {}", first, argument),
            exact("{} + {}", first, second),
            exact("{} + {}", exact("{} * {}", first, constant), argument),
            exact("{} + {}", exact("{} * {}", first, argument), second),
            exact(f"{{}} {self.tape.pick(('//', '%'))} {{}}", first, self.tape.pick((constant, argument))),
            exact(f"{{}} {self.tape.pick(('^', '|', '&', '>>'))} {{}}", first, self.tape.pick((constant, argument))),
            exact("abs({})", exact("{} - {}", first, argument)),
            exact("{} - {}", exact("{} + {}", first, argument), argument),
            exact("{} - 1", argument),
        )
        return self.tape.pick(forms)

    def atom(self):
        choice = self.tape.below(10)
        if choice < 3 and self.variables:
            return same(self.tape.pick(self.variables))
        if choice == 9:
            return self.load(self.tape.pick(READ), simple=True)
        if choice == 8:
            return same(self.tape.pick(("len(a)", "len(huge)", "table.shape[1]", "table.size")))
        return self.argument() if choice >= 6 else self.modest()

    def value(self, depth):
        """Any weak integer."""
        if depth <= 0:
            return self.atom()
        left, choice = self.value(depth - 1), self.tape.below(16)
        if choice < 5:
            return exact(f"{{}} {self.tape.pick('+-*+*')} {{}}", left, self.value(depth - 1))
        if choice < 7:
            return exact(f"{{}} {self.tape.pick('+-*')} {self.tape.pick(_POWERS)}", left)
        if choice == 7:
            limit = self.tape.pick((2**31, 2**31, 2**32, 2**63)) - self.tape.pick((40, 100, 500, 5000))
            return exact(self.tape.pick((f"{{}} + {limit}", f"-{limit} - {{}}")), self.modest())
        if choice == 8:
            divisor = self.tape.pick((same("7"), same("(-3)"), same("1000000007"), self.argument(), same("len(a)")))
            return exact(f"{{}} {self.tape.pick(('//', '%'))} {{}}", left, divisor)
        if choice == 9:
            count = self.tape.pick((self.argument(), number(self.tape.pick((1, 8, 24, 30, 31, 32)))))
            if self.tape.one_in(2):
                return exact("{} >> {}", left, count)
            return fill("({} << {})", "weak(shifted({}, {}))", left, count)
        if choice == 10:
            bound = self.tape.pick((self.atom(), number(self.tape.pick(_POWERS))))
            return both(f"{self.tape.pick(('min', 'max'))}({{}}, {{}})", left, bound)
        if choice == 11:
            return exact(self.tape.pick(("-{}", "abs({})", "~{}", "{} ** 2")), left)
        if choice == 12:
            return exact(f"{{}} {self.tape.pick('&|^')} {{}}", left, self.atom())
        if choice == 13:
            return both("({} if {} else {})", left, self.condition(), self.atom())
        if choice == 14:
            return both("int({})", cast(self.tape.pick(STRONG_INTS[:3]), self.unbounded()))
        return self.masked(self.unbounded())

    def unbounded(self, start=None):
        """Arithmetic whose overflow is forgiven, if it is masked or cast."""
        first = start or same(self.tape.pick(("big", *self.small)))
        multiplier, symbol = self.tape.pick(MULTIPLIERS), self.tape.pick("+-^")
        return both(f"({{}} * {multiplier} {symbol} {{}})", first, self.argument())

    def masked(self, value):
        bits = self.tape.pick((4, 16, 31, 32, 33, 62))
        return both(self.tape.pick((f"({{}} & {2**bits - 1})", f"({{}} % {2**bits})")), value)

    def condition(self):
        symbol = self.tape.pick(("<", "<=", ">", ">=", "==", "!="))
        return both(f"{{}} {symbol} {{}}", self.modest(), self.tape.pick((self.argument(), self.atom())))

    def index(self, extent, simple=False):
        """An index for an axis, which relies on the axis being long, or else on a clamp or a remainder."""
        choice = self.tape.below(2 if simple else 12)
        last = plus(extent, self.slip() - 1)
        if choice == 1:
            return exact("{} % {}", self.modest(), plus(extent, self.slip()))
        if choice == 2:
            return both("min({}, {})", self.modest(), last)
        if choice == 3:
            return both(f"min(max({{}}, {-int(self.tape.one_in(8))}), {{}})", self.value(1), last)
        if choice == 4:
            return both("max(min({}, {}), 0)", self.value(1), last)
        if choice == 5:
            return exact("{} - {}", last, self.modest())
        if choice == 6:
            return exact("{} % {}", self.value(1), extent)
        if choice == 7:
            return both("places[{}]", self.modest())
        if choice == 8:
            return cast(self.tape.pick(STRONG_INTS[:6]), both("({} + big)", same(self.tape.pick(self.small))))
        if choice == 9:
            back = 1 + self.tape.below(3)
            return fill(f"-{back}", f"{{}} - {back}", extent)
        return self.modest()

    def load(self, array, index=None, simple=False):
        index = index or self.index(length(array), simple)
        return both(f"{array}[{{}}]" if array == "b" else f"int({array}[{{}}])", index)

    def fold(self, value):
        return [fill("sums[i] = sums[i] * 31 + {}", "sums[i] = int64(sums[i] * 31 + {})", value)]

    def access(self, array, index):
        """Threads store only a constant, so those that meet at an element agree."""
        if array == "marks":
            return [both("marks[{}] = 7", index)]
        if array == "tally":
            return [fill("accel.atomic_add(tally, {}, i)", "atomic('add', int32, tally, {}, i)", index)]
        return self.fold(self.load(array, index))

    def array(self):
        return self.tape.pick(("a", "a", "b", "marks", "marks", "tally"))

    def block(self, count):
        return [line for _ in range(count) for line in self.statement()]

    def nested(self, count, small=(), jumps=None, together=False):
        """An inner block, whose names end with it."""
        outer = self.small, self.variables, self.jumps, self.together
        self.small, self.variables = [*self.small, *small], list(self.variables)
        self.jumps, self.together, self.depth = self.jumps if jumps is None else jumps, together, self.depth + 1
        lines = self.block(count)
        (self.small, self.variables, self.jumps, self.together), self.depth = outer, self.depth - 1
        return lines

    def statement(self):
        forms = {self.plain_access: 3, self.guarded_access: 6, self.table_access: 2, self.local_access: 1}
        forms |= {self.assign: 4, self.store: 2, self.meet_typed: 2, self.convert: 2, self.guarded_operation: 2}
        if self.depth < _DEEPEST:
            forms |= {self.for_loop: 4, self.while_loop: 3, self.accumulate: 2, self.branch: 2}
        if self.together:
            forms |= {self.exchange: 5, self.collective: 5, self.loop_together: 14 * (self.depth == 0)}
        return self.tape.weighted(forms)()

    def plain_access(self):
        array = self.tape.pick((*READ, *WRITTEN))
        return self.access(array, self.index(length(array)))

    def table_access(self):
        rows, columns = same("table.shape[0]"), same("table.shape[1]")
        if self.tape.one_in(2):
            flat = self.modest()
            indices = exact("{} // {}", flat, columns), exact("{} % {}", flat, columns)
        else:
            indices = exact("{} % {}", self.modest(), plus(rows, self.slip())), self.index(columns)
        return self.fold(both("int(table[{}, {}])", *indices))

    def local_access(self):
        name, index = self.fresh("own"), self.tape.pick((both("{} % 3", self.modest()), exact("{} - 1", same("m"))))
        if self.tape.one_in(2):
            return self.fold(fill("(3, -7, 5000000000, 0, i)[{}]", "item((3, -7, 5000000000, 0, i), {})", index))
        lines = [Text(f"{name} = accel.private(4, accel.int64)", f"{name} = local(4)")]
        lines += [same(f"{name}[0], {name}[1], {name}[2], {name}[3] = n, m, big, i")]
        return lines + self.fold(both(f"int({name}[{{}}])", index))

    def upper_guard(self, name, offset, extent):
        """Conditions for `name + offset < extent`, or with a slip for `<=`: one true inside, and one outside."""
        slip, value = self.slip(), same(name)
        if self.tape.one_in(2):
            left, right = plus(value, offset), extent
        else:
            left, right = value, plus(extent, -offset)
        inside = self.tape.pick(
            (
                both(f"{{}} {'<=' if slip else '<'} {{}}", left, right),
                both(f"{{}} {'>=' if slip else '>'} {{}}", right, left),
                both("{} <= {}", left, plus(right, slip - 1)),
                both(f"not {{}} {'>' if slip else '>='} {{}}", left, right),
                both("{} > 0", plus(exact("{} - {}", right, left), slip)),
                both("{} != {}", left, right),
                both("{} < {}", cast(self.tape.pick((UINT32, INT32)), both("({} + big)", value)), right),
            )
        )
        return inside, both(f"{{}} {'>' if slip else '>='} {{}}", left, right)

    def lower_guard(self, name, offset):
        """The same for `name + offset >= 0`."""
        least = -offset - int(self.tape.one_in(8))
        inside = (f"{name} >= {least}", f"{name} > {least - 1}", f"{least} <= {name}", f"not {name} < {least}")
        return same(self.tape.pick(inside)), same(f"{name} < {least}")

    def guarded_access(self):
        name, array, offset = self.fresh("j"), self.array(), self.tape.pick((0, 1, 1, 2, -1))
        signed = self.tape.one_in(3)
        lines = [both(f"{name} = {{}}", self.value(1) if signed else self.modest()), *self.fold(same(name))]
        extent = self.tape.pick((*[length(array)] * 5, length("places"), same("n")))
        guards = [self.lower_guard(name, offset)] * (signed or offset < 0) + [self.upper_guard(name, offset, extent)]
        inside, outside = (both(f" {word} ".join(["{}"] * len(guards)), *parts) for word, parts in _sides(guards))
        body, shape = self.access(array, plus(same(name), offset)), self.tape.below(10)
        if shape == 0:
            # The guard is out of date by the time of the access.
            body = [both(f"{name} = {{}}", plus(same(name), 1)), *body]
        elif shape == 1:
            inside = both(f"{{}} {self.tape.pick(('and', 'or'))} {{}}", inside, self.condition())
        elif shape == 2 and array in READ:
            return lines + self.fold(both("({} if {} else -1)", self.load(array, plus(same(name), offset)), inside))
        elif shape == 3:
            return [*lines, both("if {}:", outside), *indented(self.fold(same("1"))), same("else:"), *indented(body)]
        elif shape == 4:
            return [*lines, both("if {}:", outside), same(f"    {name} = {max(-offset, 0)}"), *body]
        elif shape in (5, 6) and self.jumps:
            return [*lines, both("if {}:", outside), same(f"    {self.tape.pick(self.jumps)}"), *body]
        elif shape == 7:
            # The guard has ended.
            return [*lines, both("if {}:", inside), *indented(self.fold(same("1"))), *body]
        return [*lines, both("if {}:", inside), *indented(body)]

    def guarded_operation(self):
        """A guard that keeps a result just inside a type, or a divisor from zero, unless it slips."""
        name, slip, choice = self.fresh("j"), self.slip(), self.tape.below(6)
        value, limit = same(name), self.tape.pick((2**31, 2**31, 2**32, 2**63))
        start = self.tape.pick((self.argument(), exact("{} + i", self.argument()), exact("{} - i", self.argument())))
        if choice == 0:
            test = self.tape.pick((f"{name} >= 0",) if slip else (f"{name} > 0", f"{name} != 0", name))
            body = self.fold(exact(f"1000 {self.tape.pick(('//', '%'))} {{}}", value))
        elif choice == 1:
            test = f"0 <= {name} < {32 + slip}"
            body = self.fold(fill(f"int(accel.int32(i) << {name})", f"int32(i << count({name}, 32))"))
        elif choice == 2:
            root = {2**31: 46340, 2**32: 65535, 2**63: 3037000499}[limit] + slip
            test, body = f"-{root} <= {name} <= {root}", self.fold(exact("{0} * {0}", value))
        elif choice == 3:
            type_ = self.tape.pick(STRONG_INTS[:2] + STRONG_INTS[4:])
            test = f"{type_.low} <= {name} <= {type_.high + slip}"
            body = [both(f"out.{type_.dtype}[i] = {{}}", fitted(type_, value))]
        elif choice == 4:
            test, body = f"{name} > {-limit - slip if limit < 2**63 else -limit}", self.fold(exact("-{}", value))
        else:
            test, body = f"{name} <= {limit - 2 + slip}", self.fold(plus(value, 1))
        return [both(f"{name} = {{}}", start), *self.fold(value), same(f"if {test}:"), *indented(body)]

    def assign(self):
        value = self.value(2)
        if not self.variables or self.tape.one_in(2):
            self.variables.append(self.fresh("v"))
            name = self.variables[-1]
        else:
            name = self.tape.pick(self.variables)
        return [both(f"{name} = {{}}", value), *self.fold(same(name))]

    def store(self):
        type_ = self.tape.pick(STRONG_INTS)
        if type_.bits < 32 and self.tape.one_in(3):
            place, symbol = f"out.{type_.dtype}[i]", self.tape.pick("+-*")
            twin = f"{place} = {type_.dtype}({place} {symbol} {{}})"
            return [fill(f"{place} {symbol}= {{}}", twin, both("({} % 1000)", self.modest()))]
        value = self.tape.pick((self.modest(), exact("{} * {}", self.argument(), self.argument())))
        return [both(f"out.{type_.dtype}[i] = {{}}", fitted(type_, value))]

    def meet_typed(self):
        """A weak integer beside a typed one."""
        type_, value, choice = self.tape.pick((INT32, UINT32)), self.modest(), self.tape.below(6)
        typed, wrap = cast(type_, both("a[{}]", self.index(length("a"), simple=True))), type_.dtype
        doubtful = fill("{}", f"doubtful('{wrap}', {{}})", value)
        if choice == 0:
            return self.fold(fill("int({} >> {})", "({} >> count({}, 32))", typed, self.argument()))
        if choice < 3:
            symbol = self.tape.pick("+-*&|^")
            other = fitted(type_, value) if type_.kind == "i" else self.unbounded()
            return self.fold(fill(f"int({{}} {symbol} {{}})", f"{wrap}({{}} {symbol} {{}})", typed, other))
        if choice == 3 and type_.kind == "u":
            divisor = fill("{}", f"doubtful('{wrap}', {{}})", self.argument())
            return self.fold(both(f"int({{}} {self.tape.pick(('//', '%'))} {{}})", typed, divisor))
        if choice == 4:
            result = both("({} if i % 2 else {})", typed, value if type_.kind == "i" else doubtful)
        else:
            result = both(f"{self.tape.pick(('min', 'max'))}({{}}, {{}})", typed, doubtful)
        return self.fold(both("int({})", fitted(type_, result) if type_.kind == "i" else result))

    def convert(self):
        """Weak floats, in a launch whose only float array is float32."""
        value, choice = self.tape.pick((self.modest(), self.value(1))), self.tape.below(5)
        if choice == 0:
            return [fill("out.float32[i] = 1.0 / {}", "out.float32[i] = float32(divide(1.0, float({})))", value)]
        if choice == 1:
            product = "accel.float32(scale) * accel.float32({})", "float32(float32(scale) * float32({}))"
            return self.fold(exact("int({})", fill(*product, self.modest())))
        if choice == 2:
            return self.fold(
                both("int({})", cast(self.tape.pick(STRONG_INTS[:3]), both("({} * scale)", self.modest())))
            )
        function = self.tape.pick(("int", "round", "math.floor", "math.ceil"))
        return self.fold(exact(f"{function}({{}} * {self.tape.pick(('scale', '1.0', '0.1'))})", value))

    def branch(self):
        lines = [both("if {}:", self.condition()), *indented(self.nested(1 + self.tape.below(2)))]
        return [*lines, same("else:"), *indented(self.nested(1))] if self.tape.one_in(2) else lines

    def span(self, array):
        """A range, and whether its items suit the array as indices."""
        slip, step, extent = int(self.tape.one_in(6)), 1 + self.tape.below(4), length(array)
        start, top = self.modest(), self.tape.pick((2**31, 2**32, 2**63 - 9)) + self.tape.below(7) - 3
        near = self.tape.pick((same("big"), number(top - 4), number(-top)))
        indices = (
            same("range(n)"),
            same("range(0, n, m)"),
            same(f"range(n, -1, -{step})"),
            same("reversed(range(n))"),
            both("range({}, {}, 48)", start, plus(extent, slip)),
            both("range(i, {}, {})", plus(extent, slip), Text("accel.grid_size(0) * 3", "thread.grid[0] * 3")),
            both(f"range({{}}, min({{}}, {{}}), {step})", start, plus(start, 5), plus(extent, slip)),
            both(
                f"range(min({{}}, {{}}), {-1 - int(self.tape.one_in(8))}, -{8 * step})", start, plus(extent, slip - 1)
            ),
            both("range({}, {})", start, exact("{} + m", start)),
        )
        others = (
            both(f"range({{}}, {{}}, {step})", near, plus(near, 5)),
            both("range({}, {}, -m)", plus(near, 5), near),
            same(f"range({self.tape.pick(('i', 'big', '-big'))}, {top}, {top // 3})"),
            same(f"range(big, -{top}, -{top // 2})"),
        )
        return (self.tape.pick(others), False) if self.tape.one_in(4) else (self.tape.pick(indices), True)

    def for_heading(self, name, items):
        return fill(f"for {name} in {{}}:", f"for {name} in map(trip, {{}}):", items)

    def for_loop(self):
        name, array = self.fresh("k"), self.array()
        items, are_indices = self.span(array)
        body = self.access(array, plus(same(name), self.tape.below(2))) if are_indices else self.fold(same(name))
        jumps = ("break", "continue", *(jump for jump in self.jumps if jump == "return"))
        body += self.nested(self.tape.below(2), [name] * are_indices, jumps)
        return [self.for_heading(name, items), *indented(body)]

    def while_loop(self):
        name, array, choice = self.fresh("k"), self.array(), self.tape.below(4)
        counter, slip = same(name), self.slip()
        if choice == 0:
            start, test, step = self.argument(), same(f"{name} > {-int(self.tape.one_in(8))}"), plus(counter, -1)
        elif choice == 1:
            start, test, step = same("i + 1"), self.upper_guard(name, 0, length(array))[0], exact(f"{name} * 3")
        else:
            start, bound = self.modest(), self.tape.pick((length(array), same("n")))
            test = both(f"{name} {'<=' if slip else '<'} {{}}", bound)
            step = exact(f"{name} + {{}}", self.tape.pick((exact("m * 40"), same("40"), exact("len(sums) + 30"))))
        body, advance = self.access(array, counter), [both(f"{name} = {{}}", step)]
        body += self.nested(self.tape.below(2), [name], ("break",))
        body = advance + body if choice == 0 or (slip and self.tape.one_in(2)) else body + advance
        lines = [both(f"{name} = {{}}", start), fill("while {}:", "while trip({}):", test), *indented(body)]
        return lines + (self.access(array, counter) if self.tape.one_in(8) else self.fold(counter))

    def accumulate(self):
        """A variable that grows with each trip, so that no bound on one trip holds for the next."""
        name, counter = self.fresh("v"), self.fresh("k")
        own, hashing = same(name), self.tape.one_in(4)
        steps = (
            exact(f"{name} + {self.tape.pick(_POWERS[2:])}"),
            exact(f"{name} - {{}}", exact("big * i")),
            exact(f"{{}} + {counter}", exact(f"{name} * {self.tape.pick((2, 7, -3))}")),
            exact("{} % 1000000007", exact(f"{name} * {self.tape.pick(('7', name, 'big'))}")),
            exact(f"{name} + {{}}", self.load("b", same(counter))),
            both(f"min({{}}, {self.tape.pick(_POWERS[3:])})", exact(f"{name} * 100")),
        )
        step = self.unbounded(own) if hashing else self.tape.pick(steps)
        lines = [both(f"{name} = {{}}", self.tape.pick((same("1"), same("i"), self.argument())))]
        lines += [self.for_heading(counter, same("range(n)")), both(f"    {name} = {{}}", step)]
        if hashing:
            return lines + self.fold(self.masked(own))
        self.variables.append(name)
        return lines + self.fold(own)

    def exchange(self):
        name, barrier = self.fresh("tile"), Text("accel.barrier()", "yield")
        twin = f"{name} = thread.shared.setdefault('{name}', local({self.group}))"
        lines = [Text(f"{name} = accel.shared({self.group}, accel.int64)", twin)]
        lines += [both(f"{name}[t] = {{}}", self.tape.pick((self.load("a"), self.value(1)))), barrier]
        ends = (f"{self.group - 1} - t", "t ^ 1", f"min(t + 1, {self.group - 1 + int(self.tape.one_in(8))})")
        indices = (
            *map(same, ends),
            exact("t ^ m"),
            exact("t // m"),
            exact("{} % {}", self.modest(), number(self.group - 1)),
        )
        return [*lines, *self.fold(both(f"int({name}[{{}}])", self.tape.pick(indices))), barrier]

    def collective(self):
        name = self.tape.pick(("shuffle", "sum", "min", "max", "any"))
        value = self.tape.pick((self.load("a"), self.value(1)))
        if name == "shuffle":
            return self.fold(fill("accel.shuffle({}, t + 1)", "(yield {})[(t + 1) % 32]", value))
        # The sum cannot overflow, for which no one thread would be to blame.
        value = both({"sum": "({} >> 5)", "any": "({} > n)"}.get(name, "{}"), value)
        return self.fold(fill(f"accel.subgroup_{name}({{}})", f"{name}((yield {{}}))", value))

    def loop_together(self):
        """A loop that the whole group takes. Some end only on a value that a failing load would never give."""
        name, choice = self.fresh("k"), self.tape.below(5)
        array = self.array()
        first = self.access(array, exact(self.tape.pick((f"{name} + i", f"{name} + t", f"{name} + 0"))))
        self.small.append(name)
        first += self.tape.pick((self.exchange, self.collective))()
        self.small.pop()
        body = first + self.nested(self.tape.below(2), [name], (), together=True)
        if choice < 2:
            items = self.tape.pick(("range(n)", "range(0, n, m)", f"range(0, len({array}), 64)", "range(g, n)"))
            return [self.for_heading(name, same(items)), *indented(body)]
        test = same(self.tape.pick((f"b[{name}] < 200", f"{name} < n")))
        if choice == 4 and self.group == 32:
            test = fill("accel.subgroup_any({})", "any((yield {}))", both("b[{}] < 8", exact(f"{name} + t")))
        heading = fill("while {}:", "while trip({}):", test)
        return [same(f"{name} = g"), heading, *indented([*body, same(f"{name} += 3")])]


def _sides(guards):
    return zip(("and", "or"), zip(*guards, strict=True), strict=True)
