"""Short programs that invite the compiler to prove an index safe or an integer small, rightly or by one too little.

Nothing here knows whether a program faults: that depends on the launch, and the twin finds out. Every result goes
into the thread's checksum at once, since one that is never used need not fault.
"""

import itertools

from .limit_loops import LimitLoops
from .limit_values import READ, WRITTEN, LimitValues, exact, length, plus
from .promotion import INT32, STRONG_INTS, UINT32
from .text import Text, both, cast, fill, fitted, indented, same

_DEEPEST = 2


class LimitProgram(LimitValues, LimitLoops):
    """`ids` name what differs between threads and is never negative. `group` is None if threads work alone."""

    def __init__(self, tape, ids, group):
        self.tape, self.group = tape, group
        self.small, self.variables = [*ids, "i"], []
        self.depth, self.jumps, self.together = 0, (() if group else ("return",)), group is not None
        self._numbers = itertools.count()

    def fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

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
        forms |= {self.wide_access: 1, self.flagged_access: 2}
        forms |= {self.assign: 4, self.store: 2, self.meet_typed: 2, self.convert: 2, self.guarded_operation: 2}
        if self.depth < _DEEPEST:
            forms |= {self.for_loop: 4, self.while_loop: 3, self.accumulate: 2, self.branch: 2}
            forms |= {self.binary_search: 2, self.count: 2, self.linear_search: 1, self.two_variables: 2}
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

    def wide_access(self):
        """Adjacent elements, of which the last may be past the end."""
        width, array = self.tape.pick((2, 3, 4)), self.tape.pick(("a", "marks"))
        index = exact(f"{{}} * {width}", self.modest())
        if array == "marks":
            return [fill(f"accel.store(marks, {{}}, {(7,) * width})", f"store(marks, {{}}, {(7,) * width})", index)]
        return self.fold(fill(f"int(sum(accel.load(a, {{}}, {width})))", f"int32(sum(load(a, {{}}, {width})))", index))

    def flagged_access(self):
        """A guard that is kept in a variable, while what it tested or the variable itself may change."""
        name, flag, array = self.fresh("j"), self.fresh("fine"), self.array()
        lines = [both(f"{name} = {{}}", self.modest()), *self.fold(same(name))]
        lines += [both(f"{flag} = {{}}", self.upper_guard(name, 0, length(array))[0]), *self.fold(same(flag))]
        change = self.tape.pick((f"{flag} = False", f"{flag} = True", f"{flag} = not {flag}", f"{name} //= 2", None))
        change = same(change) if change else both(f"{name} = {{}}", plus(same(name), 1))
        lines += [both("if {}:", self.condition()), *indented([change, *self.fold(same(name))])]
        return [*lines, same(f"if {flag}:"), *indented(self.access(array, same(name)))]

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


def _sides(guards):
    return zip(("and", "or"), zip(*guards, strict=True), strict=True)
