"""Loops for `limit_programs`, and statements in which the threads of a group work together."""

from .limit_values import POWERS, exact, length, plus
from .text import Text, both, fill, indented, number, same


class LimitLoops:
    """A part of `LimitProgram`."""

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
            both("range({}, {}, {})", plus(near, 5), near, exact("-m")),
            both(f"range({{}}, {top}, {top // 3})", self.tape.pick((same("i"), same("big"), exact("-big")))),
            same(f"range(big, -{top}, -{top // 2})"),
        )
        return (self.tape.pick(others), False) if self.tape.one_in(4) else (self.tape.pick(indices), True)

    def for_heading(self, name, items):
        # A step of zero would fault on the generator's line, where Python does so on this one.
        if "m)" not in items.kernel and self.tape.one_in(5):
            items = both("passed({})", items)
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
            exact(f"{name} + {self.tape.pick(POWERS[2:])}"),
            exact(f"{name} - {{}}", exact("big * i")),
            exact(f"{{}} + {counter}", exact(f"{name} * {self.tape.pick((2, 7, -3))}")),
            exact("{} % 1000000007", exact(f"{name} * {self.tape.pick(('7', name, 'big'))}")),
            exact(f"{name} + {{}}", self.load("b", same(counter))),
            both(f"min({{}}, {self.tape.pick(POWERS[3:])})", exact(f"{name} * 100")),
        )
        step = self.unbounded(own) if hashing else self.tape.pick(steps)
        lines = [both(f"{name} = {{}}", self.tape.pick((same("1"), same("i"), self.argument())))]
        lines += [self.for_heading(counter, same("range(n)")), both(f"    {name} = {{}}", step)]
        if hashing:
            return lines + self.fold(self.masked(own))
        self.variables.append(name)
        return lines + self.fold(own)

    def binary_search(self):
        low, high, middle, slip = *(self.fresh(stem) for stem in ("low", "high", "middle")), self.slip()
        start = self.tape.pick((same("0"), same("0"), exact("m - 1")))
        array = self.tape.pick(("a", "b", "huge"))
        end = self.tape.pick((length(array), length(array), same("n")))
        halfway = exact("{} // 2", exact(f"{low} + {high}"))
        lines = [both(f"{low}, {high} = {{}}, {{}}", start, end)]
        lines += [fill("while {}:", "while trip({}):", same(f"{low} {'<=' if slip else '<'} {high}"))]
        body = [both(f"{middle} = {{}}", halfway), both("if {} < 9 * i:", self.load(array, same(middle)))]
        body += [both(f"    {low} = {{}}", plus(same(middle), 1)), same("else:")]
        body += [both(f"    {high} = {{}}", plus(same(middle), -slip))]
        after = self.access(array, same(low)) if self.tape.one_in(4) else self.fold(same(low))
        return lines + indented(body) + after

    def count(self):
        """An index that moves on only in some trips."""
        name, counter, array = self.fresh("count"), self.fresh("k"), self.array()
        pace = self.tape.pick((same("1"), same("1"), same("2"), same("m"), same("64"), same(f"b[{counter}]")))
        advance = both(f"{name} = {{}}", exact(f"{name} + {{}}", pace))
        body = [advance, *self.access(array, same(name))][:: self.tape.pick((1, -1))]
        test = self.tape.pick((self.condition(), same(f"b[{counter}] < 200"), same(f"{counter} != m")))
        if self.tape.one_in(2):
            body = [both("if {}:", test), *indented(body)]
        else:
            body += [both("if {}:", test), same("    continue"), advance]
        items = self.tape.pick(
            ("range(n)", "range(0, n, 2)", "range(n, 0, -1)", "range(0, n, m)", "reversed(range(n))")
        )
        lines = [same(f"{name} = {self.tape.pick(('0', 'i'))}"), self.for_heading(counter, same(items))]
        return lines + indented(body) + self.fold(same(name))

    def linear_search(self):
        """An index that keeps its first value if the loop finds nothing."""
        name, counter, array = self.fresh("found"), self.fresh("k"), self.array()
        lines = [same(f"{name} = {self.tape.pick(('-1', '0', 'n'))}"), self.for_heading(counter, same("range(n)"))]
        body = [same(f"if b[{counter}] > 20 * i:"), same(f"    {name} = {counter}")]
        lines += indented(body + [same("    break")] * self.tape.below(2))
        test = self.tape.pick((f"{name} >= 0", f"{name} != -1", f"{name} < n", f"{name} == m"))
        return [*lines, same(f"if {test}:"), *indented(self.access(array, same(name)))]

    def two_variables(self):
        """Variables that feed each other, so that a bound on one holds only while that on the other does."""
        u, v, counter = self.fresh("u"), self.fresh("v"), self.fresh("k")
        steps = (
            both(f"{v}, {{}}", exact(f"{u} + {v}")),
            both(f"{v}, {{}}", exact(f"{u} + 1")),
            both(f"{v}, {{}}", exact(f"-{u}")),
            both("{}, {}", exact(f"{u} + {v}"), exact(f"{v} + {2**28}")),
            both("{}, {}", exact(f"{u} + 1"), exact(f"{v} - 1")),
        )
        lines = [both(f"{u}, {v} = i, {{}}", self.argument()), self.for_heading(counter, same("range(n)"))]
        body = [both(f"{u}, {v} = {{}}", self.tape.pick(steps))]
        use = self.access(self.array(), same(u)) if self.tape.one_in(2) else self.fold(exact(f"{u} >> 1"))
        return lines + indented(use + body) + self.fold(same(u)) + self.fold(same(v))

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
