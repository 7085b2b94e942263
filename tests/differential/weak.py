"""Random weak integers, which the twin computes with Python's own unbounded arithmetic.

None of these can fault. A `WEAK_INT` always fits int32 and a `WEAK_LONG` int64, because whatever grows is narrowed
again. Only a hash passes 64 bits, where the language forgives that.
"""

from .promotion import FLOATS, INT32, INT64, STRONG_INTS, UINT32, WEAK_INT, WEAK_LONG
from .text import both, cast, number, rounded, same

MULTIPLIERS = (31, 2654435761, 0x85EBCA6B, 0x100000001B3, 0x5851F42D4C957F2D, 0x9E3779B97F4A7C15, 2**64 - 1)


class WeakIntegers:
    """A part of `Expressions`."""

    def weak_forms(self, type_):
        forms = {self.arithmetic: 4, self.extreme: 3, self.either: 1, self.from_typed: 2, self.masked_hash: 3}
        return forms | ({self.narrowing: 14} if type_ == WEAK_INT else {self.growth: 14, self.from_float: 2})

    def weak_operation(self, type_, depth):
        """An operator and a right operand, whose result needs no more bits than the left operand may have."""
        symbol = self.tape.pick(("&", "|", "^", ">>", "//", "%"))
        if symbol == ">>":
            return symbol, number(self.tape.below(70)) if self.tape.one_in(2) else self.long_count(depth)
        if symbol == "//":
            positive = number(min(abs(self.literal(type_)), type_.high) or 5)
            return symbol, positive if self.tape.one_in(2) else both("({} + 1)", self.fitting(UINT32, depth))
        if symbol == "%":
            return symbol, both("({} | 1)", self.of(type_, depth))
        return symbol, self.operand(type_, depth)

    def long_count(self, depth):
        """A count for a shift, which may pass 64."""
        return both("({} + 20)", self.below(64, depth)) if self.tape.one_in(2) else self.below(64, depth)

    def growth(self, type_, depth):
        form = self.tape.pick(("+", "-", "*", "+", "-", "*", "<<", "//", "unary", "halves", "same"))
        if form == "halves":
            text = both("(({} >> 1) - ({} >> 1))", self.of(WEAK_LONG, depth), self.of(WEAK_LONG, depth))
        elif form == "unary":
            text = both(self.tape.pick(("(-{})", "abs({})", "(~{})", "({} ** 2)")), self.of(WEAK_INT, depth))
        elif form == "<<":
            text = both("({} << {})", self.of(WEAK_INT, depth), self.below(32, depth))
        elif form == "//":
            text = both("({} // ({} | 1))", self.of(WEAK_INT, depth), self.of(WEAK_INT, depth))
        elif form == "same":
            text = self.of(WEAK_INT, depth)
        else:
            text = both(f"({{}} {form} {{}})", *self.pair(WEAK_INT, depth))
        return rounded(type_, text)

    def narrowing(self, type_, depth):
        """A weak integer that fits a type, from one that may need 64 bits."""
        low, high = type_.low, min(type_.high, INT64.high)
        forms = [f"({{}} % {high})", f"({{}} & {high})", f"max(min({{}}, {high}), {low})", f"({{}} % {high // 2 + 2})"]
        if type_.kind == "i":
            forms += [f"({{}} >> {64 - type_.bits})", f"({{}} % {high} - {high // 2})"]
        return both(self.tape.pick(forms), self.of(WEAK_LONG, depth + 1))

    def fitting(self, type_, depth):
        """A weak integer that fits a type."""
        if type_.kind == "i" and type_.bits >= 32 and not self.tape.one_in(3):
            return self.of(self.tape.pick((WEAK_INT, type_._replace(weak=True))), depth)
        return self.narrowing(type_, depth - 1)

    def from_typed(self, type_, depth):
        source = self.tape.pick([other for other in STRONG_INTS if type_.low <= other.low and other.high <= type_.high])
        return both("int({} ^ {})", self.load(source), self.of(source, depth))

    def from_float(self, type_, depth):
        function = self.tape.pick(("round", "math.floor", "math.ceil", "math.trunc", "int"))
        return both(f"{function}(within({{}}, {-(2.0**63)}, {2.0**63}))", self.of(self.tape.pick(FLOATS), depth))

    def hash(self, depth, start=None):
        """Arithmetic without any bound. Its first operand is no constant, or the compiler would need all its bits."""
        value = start or self.tape.pick((same("i"), same("x.big"), both("int({})", self.load(INT32))))
        for _ in range(1 + self.tape.below(3)):
            symbol = self.tape.pick(("*", "*", "*", "+", "-", "^", "|", "&", "<<", "unary", "choice"))
            if symbol == "unary":
                value = both(self.tape.pick(("(-{})", "(~{})")), value)
            elif symbol == "choice":
                value = both("({} if {} else {})", value, self.flag(), self.of(WEAK_LONG, 0))
            elif symbol == "<<":
                value = both("({} << {})", value, self.tape.pick((number(self.tape.below(70)), self.long_count(0))))
            else:
                other = self.tape.pick((number(self.tape.pick(MULTIPLIERS)), None)) or self.of(WEAK_LONG, depth)
                value = both(f"({{}} {symbol} {{}})", value, other)
        return value

    def forgiven(self, type_, value):
        """The low bits of an unbounded value, as this type."""
        if type_.weak:
            bits = self.tape.pick((type_.bits - 1, 1 + self.tape.below(type_.bits - 1)))
            return both(self.tape.pick((f"({{}} & {2**bits - 1})", f"({{}} % {2 ** min(bits, 62)})")), value)
        if type_.kind == "u" and self.tape.one_in(2):
            return rounded(type_, both(f"({{}} {self.tape.pick('+-*&|^')} {{}})", self.of(type_, 0), value))
        return cast(type_, value)

    def masked_hash(self, type_, depth):
        return self.forgiven(type_, self.hash(depth))
