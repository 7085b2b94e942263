"""Integers, conditions and indices for `limit_programs`, most of which a compiler can bound."""

from .promotion import INT32, STRONG_INTS, UINT32
from .text import both, cast, fill, number, rounded, same
from .weak import MULTIPLIERS

# The arrays of one axis that a program may index anywhere.
READ, WRITTEN = ("a", "b", "places", "huge"), ("marks", "tally")
POWERS = (2**15, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**32)


def exact(template, *parts):
    """One weak operation, whose overflow is a fault."""
    return fill(f"({template})", f"weak({template})", *parts)


def plus(value, amount):
    return exact(f"{{}} {'+' if amount > 0 else '-'} {abs(amount)}", value) if amount else value


def length(array):
    return same(f"len({array})")


class LimitValues:
    """A part of `LimitProgram`."""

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
            exact(f"{{}} & {self.tape.pick((-2, -4, -8, -7))}", exact("{} + {}", first, argument)),
            both(f"(({{}} - {{}}) {self.tape.pick(('% 8', '& 7'))})", first, argument),
            exact("-{}", exact(f"{{}} {self.tape.pick(('//', '%'))} {{}}", first, exact("-{}", argument))),
            exact(
                "{} + 5", exact(f"{{}} {self.tape.pick(('// 2', '>> 1', '// 3'))}", exact("{} - {}", first, argument))
            ),
            exact("{} + {}", first, both("({} < {})", second, argument)),
            fill("(3, 0, 17, 40)[{}]", "item((3, 0, 17, 40), {})", exact("{} & 3", first)),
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
            return exact(f"{{}} {self.tape.pick('+-*')} {self.tape.pick(POWERS)}", left)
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
            bound = self.tape.pick((self.atom(), number(self.tape.pick(POWERS))))
            return both(f"{self.tape.pick(('min', 'max'))}({{}}, {{}})", left, bound)
        if choice == 11:
            return exact(self.tape.pick(("-{}", "abs({})", "~{}", "{} ** 2")), left)
        if choice == 12:
            return exact(f"{{}} {self.tape.pick('&|^')} {{}}", left, self.atom())
        if choice == 13:
            # A compiler drops a choice between a value and itself, and with it any overflow in the condition.
            condition, other = self.condition(), self.atom()
            return both("({} if {} else {})", left, condition, plus(other, 1) if other == left else other)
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
        choice = self.tape.below(2 if simple else 13)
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
        if choice == 10:
            # Typed arithmetic wraps, so a bound on its exact result is no bound on it.
            type_, symbol = self.tape.pick(STRONG_INTS[:6]), self.tape.pick("++*")
            operands = cast(type_, same(self.tape.pick(self.small))), cast(type_, self.argument())
            return rounded(type_, both(f"({{}} {symbol} {{}})", *operands))
        if choice == 9:
            back = 1 + self.tape.below(3)
            return fill(f"-{back}", f"{{}} - {back}", extent)
        return self.modest()

    def load(self, array, index=None, simple=False):
        index = index or self.index(length(array), simple)
        return both(f"{array}[{{}}]" if array == "b" else f"int({array}[{{}}])", index)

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
