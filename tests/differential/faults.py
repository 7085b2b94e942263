"""Faults planted in a random program. Each is one step past what is allowed, and only where `x.armed` asks for it."""

from .promotion import ATOMIC_INTS, DTYPES, FLOAT32, INT64, STRONG_INTS, WEAK_INT, WEAK_LONG
from .scope import INPUT_ROWS, OWN_ROWS, THREADS
from .text import both, cast, fill, fitted, rounded, same


class Faults:
    """A part of `Statements`. Each planter takes an integer that is 0 or 1, and gives lines that fault for 1."""

    def planted_fault(self):
        self.program.faults += 1
        some = self.tape.pick(("", f" and i == {self.tape.below(THREADS - 3)}", f" and {self.flag().kernel}"))
        planters = (self.bad_index, self.bad_index, self.bad_division, self.bad_shift, self.bad_cast)
        return self.tape.pick((*planters, self.overflow, self.misfit))(f"int(x.armed == p{some})")

    def keep(self, type_, value):
        """Store a result, since one that is never used need not fault."""
        return [self.put(type_._replace(weak=False), value)]

    def bad_index(self, one):
        type_ = self.tape.pick(DTYPES)
        # The last of these is in range again if it is cut to 32 bits.
        steps = (f"+ ({THREADS} - i) * {one}", f"- (i + 1) * {one}", f"+ {THREADS} * {one}", f"+ {2**32} * {one}")
        column, access = f"i {self.tape.pick(steps)}", self.tape.below(7)
        if access == 0:
            return self.keep(type_, same(f"x.{type_.dtype}[{INPUT_ROWS - 1} + {one}, i]"))
        if access == 1:
            return self.keep(WEAK_INT, same(f"TABLE[4 + {one}]"))
        if access == 2 and self.scope.privates:
            name, type_ = self.tape.pick(self.scope.privates)
            return [both(f"{name}[{self.tape.pick((f'3 + {one}', f'-{one}'))}] = {{}}", self.of(type_, 0))]
        if access == 3:
            type_ = self.tape.pick(ATOMIC_INTS)
            place = same(f"out.{type_.dtype}, (p, {self.tape.below(OWN_ROWS)}, {column})")
            return [self.atomic("add", type_, place, self.of(type_, 0))]
        if access == 4:
            return self.keep(type_, same(f"x.{type_.dtype}[0, {column}]"))
        place = self.tape.pick((f"p, 0, {column}", f"p - (p + 1) * {one}, 0, i", f"p + {one} * len(out.bool), 0, i"))
        return [both(f"out.{type_.dtype}[{place}] = {{}}", self.of(type_, 1))]

    def bad_division(self, one):
        type_ = self.tape.pick((WEAK_LONG, *STRONG_INTS))
        divisor = same(f"(3 - 3 * {one})")
        divisor = divisor if type_.weak or self.tape.one_in(2) else cast(type_, divisor)
        return self.keep(type_, both(f"({{}} {self.tape.pick(('//', '%'))} {{}})", self.of(type_, 1), divisor))

    def bad_shift(self, one):
        type_, symbol = self.tape.pick((WEAK_INT, *STRONG_INTS)), self.tape.pick(("<<", ">>"))
        if type_.weak or self.tape.one_in(3):
            return self.keep(type_, both(f"({{}} {symbol} -{one})", self.of(type_, 1)))
        count = f"{type_.bits - 1} + {self.tape.pick((1, 1, 2**32))} * {one}"
        twin = f"({{}} {symbol} count({count}, {type_.bits}))"
        return self.keep(type_, fill(f"({{}} {symbol} ({count}))", twin, self.of(type_, 1)))

    def bad_cast(self, one):
        type_ = self.tape.pick((WEAK_LONG, *STRONG_INTS))
        below = type_.low - (2048 if type_.low < -(2**53) else 1)
        bad = self.tape.pick(("math.nan", "math.inf", "-math.inf", f"{type_.high + 1}.0", f"{below}.0"))
        value = same(f"({bad} if {one} else {self.tape.pick((type_.low, min(type_.high, 2**62)))}.0)")
        if type_.bits < 32 and self.tape.one_in(2):
            value = cast(FLOAT32, value)
        if type_.weak:
            function = self.tape.pick(("int", "round", "math.floor", "math.ceil"))
            return self.keep(type_, rounded(type_, both(f"{function}({{}})", value)))
        return self.keep(type_, cast(type_, value))

    def overflow(self, one):
        lowest = f"({INT64.low + 1} - {one})"
        forms = (
            f"({INT64.high} - i) + (i + {one})",
            f"(i - {INT64.high}) - (i + 1 + {one})",
            f"(3037000499 + {one}) * (3037000499 + {one})",
            f"(1 + {one}) << 62",
            f"1 << (62 + {one})",
            f"(2097151 + {one}) ** 3",
            f"-{lowest}",
            f"abs({lowest})",
            f"{lowest} // -1",
        )
        # Each of these needs the high bits, though its own result is small.
        use = self.tape.pick(("{}", "({} >> 40)", "({} % 1000)", "min({}, 5)", "int({} > i)"))
        return self.keep(WEAK_LONG, both(use, rounded(WEAK_LONG, same(f"({self.tape.pick(forms)})"))))

    def misfit(self, one):
        type_ = self.tape.pick([other for other in STRONG_INTS if other != INT64])
        use = self.tape.below(4) if type_.kind == "i" else 0
        large = type_.bits < 64 and self.tape.one_in(2)
        value = fitted(type_, same(f"({type_.high} + {one})" if large else f"({type_.low} - {one})"))
        if use == 1:
            value = both(f"({{}} {self.tape.pick('+-*&|^')} {{}})", self.of(type_, 1), value)
        elif use == 2:
            value = both(f"{'max' if large else 'min'}({{}}, {{}})", self.of(type_, 1), value)
        elif use == 3:
            value = both(f"({{}} if {one} else {{}})", value, self.of(type_, 1))
        return self.keep(type_, value)
