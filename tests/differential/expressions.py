"""Random expressions of a given type, none of which can fault.

Literals come in only as the second of two operands. A branch on a constant is removed before it is typed, so
branches of different types get a condition that is read from memory.

Floats have the same bits on every backend. Sums of the inputs stay far from the subnormals, and a product is
either exact or passes through `settle`, which stands between it and any sum.
"""

from .promotion import (
    ATOMIC_INTS,
    BOOL,
    DTYPES,
    FLOAT32,
    FLOATS,
    INTS,
    STRONG_INTS,
    TYPES,
    UINT32,
    WEAK_FLOAT,
    WEAK_INT,
    WEAK_LONG,
    absorbed_by,
    edges,
)
from .scope import CONTEXT, INPUT_ROWS, OWN_ROWS, THREADS
from .text import Text, both, cast, fill, joined, number, rounded, same
from .weak import WeakIntegers

COMPARISONS = ("<", "<=", "==", "!=", ">", ">=")
COMMUTING = ("add", "min", "max", "and", "or", "xor")


class Expressions(WeakIntegers):
    def __init__(self, scope):
        self.scope, self.tape = scope, scope.program.tape

    def of(self, type_, depth):
        """An expression of exactly this type."""
        if depth <= 0:
            return self.leaf(type_)
        forms = {self.shallow: 2, self.conditional: 2, self.call: 2}
        if type_ == BOOL:
            forms |= {self.comparison: 14, self.chain: 2, self.logic: 6, self.negation: 2, self.float_class: 1}
        elif type_.kind == "f":
            forms |= {self.arithmetic: 9, self.exact_product: 2, self.float_function: 4, self.extreme: 2}
            forms |= {self.unary: 2, self.ratio: 2} if type_.weak else {self.unary: 2, self.conversion: 4}
        elif type_.weak:
            forms |= self.weak_forms(type_)
        else:
            forms |= {self.arithmetic: 18, self.unary: 3, self.extreme: 3, self.power: 1, self.either: 1}
            forms |= {self.conversion: 5, self.truncation: 2, self.bit_function: 3, self.vector: 1, self.masked_hash: 2}
            if type_ in ATOMIC_INTS:
                forms |= {self.own_atomic: 2, self.reinterpretation: 1}
        return self.tape.weighted(forms)(type_, depth - 1)

    def literal(self, type_):
        if type_.kind in "iu" and self.tape.one_in(5):
            return type_.low + self.tape.bits(type_.bits)
        return self.tape.pick(edges(type_))

    def operand(self, type_, depth):
        """An expression that takes this type when it meets it. The twin has not converted it yet."""
        choice = self.tape.below(4)
        if choice == 3:
            return number(self.literal(type_))
        other = self.tape.pick(absorbed_by(type_)) if choice == 2 else type_
        if other == WEAK_INT and type_.kind in "iu" and not type_.weak:
            return self.fitting(type_, depth)
        return self.of(other, depth)

    def pair(self, type_, depth):
        first, second = self.of(type_, depth), rounded(type_, self.operand(type_, depth))
        return (second, first) if self.tape.one_in(3) else (first, second)

    def below(self, count, depth=0):
        """An integer of any type in range(count), where count is a power of two."""
        form = self.tape.pick((f"({{}} & {count - 1})", f"({{}} % {count})"))
        return both(form, self.of(self.tape.pick(INTS), depth))

    def condition(self, depth):
        return self.of(self.tape.pick(TYPES) if self.tape.one_in(8) else BOOL, depth)

    def flag(self):
        """A condition that no compiler can foresee."""
        return same(f"x.bool[{self.tape.below(INPUT_ROWS)}, i]")

    def quarters(self, type_, depth):
        """A float of eight bits, whose products and sums are exact."""
        octet = cast(STRONG_INTS[4], self.of(self.tape.pick(INTS), depth))
        return both("({} * 0.25)", octet if type_.weak else cast(type_, octet))

    def leaf(self, type_):
        known = [text for other, text in self.scope.readable if other == type_]
        choice = self.tape.below(10)
        if known and choice < 6:
            return self.tape.pick(known[::-1])
        privates = [name for name, other in self.scope.privates if other.loaded == type_]
        if privates and choice < 8:
            return both(f"{self.tape.pick(privates)}[{{}}]", self.below(4))
        if choice == 9 and not type_.weak:
            return cast(type_, number(self.literal(type_)))
        if type_ == WEAK_FLOAT:
            return same(self.tape.pick(("x.scale", "(i * 0.5)", "(i / 8)")))
        if type_ == WEAK_LONG:
            loaded = both("int({})", self.load(self.tape.pick(STRONG_INTS[:3])))
            return self.tape.pick((loaded, loaded, same("x.big"), same("(i * x.count)"), same(f"(i + {2**31 - 32})")))
        if type_ == WEAK_INT and choice >= 8:
            return same(self.tape.pick(("i", "x.count", "x.int8.shape[1]", "TABLE[i % 5]")))
        return self.load(type_)

    def load(self, type_):
        source = self.tape.pick([other for other in DTYPES if type_ in (other, other.loaded)])
        row, choice = self.tape.below(INPUT_ROWS), self.tape.below(12)
        if choice == 11:
            element = same(f"out.{source.dtype}[p, {self.tape.below(OWN_ROWS)}, i]")
        elif choice == 10:
            element = both(f"x.{source.dtype}[{row}, {{}}]", self.below(THREADS))
        else:
            mirrored = f"{THREADS - 1} - i"
            from_the_end = {9: Text(f"{row}, -2", f"{row}, {THREADS - 2}")}
            from_the_end[8] = Text(f"-1, {mirrored}", f"{INPUT_ROWS - 1}, {mirrored}")
            index = from_the_end.get(choice, same(f"{row}][i" if choice == 7 else f"{row}, i"))
            element = both(f"x.{source.dtype}[{{}}]", index)
        return element if source.loaded == type_ else cast(type_, element)

    def shallow(self, type_, depth):
        return self.leaf(type_)

    def conditional(self, type_, depth):
        if self.tape.one_in(2):
            first, second = self.pair(type_, depth)
            return both("({} if {} else {})", first, self.flag(), second)
        return both("({} if {} else {})", self.of(type_, depth), self.condition(depth), self.of(type_, depth))

    def either(self, type_, depth):
        return both(f"({{}} {self.tape.pick(('or', 'and'))} {{}})", self.of(type_, depth), self.of(type_, depth))

    def call(self, type_, depth):
        for helper in self.scope.program.helpers:
            if type_ in helper.results and helper.calls < 2:
                return both(f"{{}}{helper.selector(type_)}", self.invocation(helper))
        return self.of(type_, depth + 1)

    def invocation(self, helper):
        helper.calls += 1
        return both(f"{helper.name}({CONTEXT}, {{}})", joined([self.of(type_, 0) for type_ in helper.parameters]))

    def operation(self, type_, depth):
        """An operator, and a right operand that is safe for it."""
        if type_.kind == "b":
            return self.tape.pick("&|^"), self.of(BOOL, depth)
        if type_.weak and type_.kind == "i":
            return self.weak_operation(type_, depth)
        symbol = self.tape.pick("+-" if type_.kind == "f" else (*"+-*&|^+-*%", "//", "<<", ">>"))
        if symbol in ("<<", ">>"):
            return symbol, number(self.tape.below(type_.bits)) if self.tape.one_in(2) else self.below(type_.bits, depth)
        if symbol in ("//", "%"):
            if self.tape.one_in(2):
                return symbol, number(self.literal(type_) or 5)
            form = self.tape.pick(("({} | 1)", f"({{}} or {type_.dtype}(3))"))
            return symbol, fill(form.replace(type_.dtype, f"accel.{type_.dtype}"), form, self.of(type_, depth))
        return symbol, rounded(type_, self.operand(type_, depth))

    def arithmetic(self, type_, depth):
        left = self.of(type_, depth)
        symbol, right = self.operation(type_, depth)
        if symbol in ("+", "-", "*", "&", "|", "^") and self.tape.one_in(3):
            left, right = right, left
        return rounded(type_, both(f"({{}} {symbol} {{}})", left, right))

    def unary(self, type_, depth):
        form = self.tape.pick(("(-{})", "abs({})", "(+{})" if type_.kind == "f" else "(~{})"))
        return rounded(type_, both(form, self.of(type_, depth)))

    def extreme(self, type_, depth):
        # Integers are compared by value, before they are converted.
        pair = self.pair(type_, depth) if type_.kind == "f" else (self.of(type_, depth), self.operand(type_, depth))
        return rounded(type_, both(f"{self.tape.pick(('min', 'max'))}({{}}, {{}})", *pair))

    def power(self, type_, depth):
        exponent = both("({} & 7)", self.of(type_, 0)) if self.tape.one_in(3) else None
        return rounded(type_, both("({} ** {})", self.of(type_, depth), exponent or number(1 + self.tape.below(5))))

    def conversion(self, type_, depth):
        return cast(type_, self.of(self.tape.pick(TYPES if type_.kind == "f" else (*INTS, BOOL)), depth))

    def truncation(self, type_, depth):
        value = self.of(self.tape.pick(FLOATS), depth)
        if self.tape.one_in(3):
            function = self.tape.pick(("round", "math.floor", "math.ceil", "math.trunc", "int"))
            return cast(type_, both(f"{function}(within({{}}, -1048576.0, 1048576.0))", value))
        return cast(type_, both(f"within({{}}, {float(type_.low)}, {float(type_.high + 1)})", value))

    def reinterpretation(self, type_, depth):
        source = self.tape.pick([other for other in DTYPES if other.bits == type_.bits])
        value = self.of(source, depth)
        if source.kind == "f":
            # The bits of a NaN are the device's choice.
            value = cast(source, both("within({}, -math.inf, math.inf)", value))
        twin = f"bitcast({{}}, '{source.dtype}', '{type_.dtype}')"
        return fill(f"accel.bitcast({{}}, accel.{type_.dtype})", twin, value)

    def bit_function(self, type_, depth):
        name = self.tape.pick(("popcount", "leading_zeros", "trailing_zeros", "multiply_high", "gate", "funnel_shift"))
        if name == "multiply_high":
            source = self.tape.pick(ATOMIC_INTS)
            forms, types = ("accel.multiply_high({}, {})", f"({{}} * {{}} >> {source.bits})"), [source] * 2
        elif name == "gate":
            call = f"gate({self.tape.below(256)}, {{}}, {{}}, {{}})"
            forms, types = (f"accel.{call}", call), [type_] * 3
        elif name == "funnel_shift":
            call = f"funnel_shift_{self.tape.pick(('left', 'right'))}({{}}, {{}}, {{}})"
            forms, types = (f"accel.{call}", f"uint32({call})"), [UINT32, UINT32, self.tape.pick((UINT32, WEAK_INT))]
        else:
            types = [self.tape.pick((WEAK_INT, *STRONG_INTS))]
            forms = f"accel.{name}({{}})", f"{name}({{}}, {types[0].bits})"
        return cast(type_, fill(*forms, *(self.of(each, depth if len(types) == 1 else 0) for each in types)))

    def vector(self, type_, depth):
        kernel = "accel.vec({}, {}).dot(accel.vec({}, {}))"
        twin = "(lambda a, b, c, d: a * c + b * d)({}, {}, {}, {})"
        return rounded(type_, fill(kernel, twin, *(self.of(type_, 0) for _ in range(4))))

    def own_atomic(self, type_, depth):
        """An atomic on the thread's own element: its result is fixed, and its effect shows the order of evaluation."""
        name = self.tape.pick((*COMMUTING, "exchange", "compare_exchange"))
        place = f"out.{type_.dtype}, (p, {self.tape.below(OWN_ROWS)}, i)"
        values = [self.of(type_, depth) for _ in range(2 if name == "compare_exchange" else 1)]
        return self.atomic(name, type_, same(place), *values)

    def atomic(self, name, type_, *arguments):
        return fill(f"accel.atomic_{name}({{}})", f"atomic('{name}', {type_.dtype}, {{}})", joined(arguments))

    def exact_product(self, type_, depth):
        first, second = self.quarters(type_, depth), self.quarters(type_, 0)
        if self.tape.one_in(4):
            return both("({} // ({} + 0.125))", first, second)
        return both("({} * {})", first, second)

    def float_function(self, type_, depth):
        name = self.tape.pick(("*", "/", "*", "/", "sqrt", "%", "copysign"))
        if name == "sqrt":
            return rounded(type_, fill("math.sqrt({})", "sqrt({})", self.of(type_, depth)))
        if name == "copysign":
            return both("math.copysign({}, {})", self.of(type_, depth), self.quarters(type_, 0))
        twin = {"*": "({} * {})", "/": "divide({}, {})", "%": "modulo({}, {})"}[name]
        return both("settle({})", rounded(type_, fill(f"({{}} {name} {{}})", twin, *self.pair(type_, depth))))

    def ratio(self, type_, depth):
        source = self.tape.pick([other for other in INTS if other.bits <= 32])
        return both("settle({})", fill("({} / {})", "divide({}, {})", self.of(source, depth), self.of(source, 0)))

    def comparison(self, type_, depth):
        left = self.tape.pick(TYPES)
        right = self.tape.pick(TYPES) if self.tape.one_in(2) else left
        first = self.of(left, depth)
        if self.tape.one_in(3):
            second, right = number(self.literal(right)), WEAK_FLOAT if right.kind == "f" else WEAK_INT
        else:
            second = self.of(right, depth)
        if {left, right} == {FLOAT32, WEAK_FLOAT}:
            first, second = rounded(FLOAT32, first), rounded(FLOAT32, second)
        pair = (second, first) if self.tape.one_in(4) else (first, second)
        return both(f"({{}} {self.tape.pick(COMPARISONS)} {{}})", *pair)

    def chain(self, type_, depth):
        parts = [self.of(self.tape.pick((*INTS, FLOAT32)), depth) for _ in range(3)]
        return both(f"({{}} {self.tape.pick(COMPARISONS)} {{}} {self.tape.pick(COMPARISONS)} {{}})", *parts)

    def logic(self, type_, depth):
        symbol = self.tape.pick(("and", "or", "and", "or", "&", "|", "^"))
        return both(f"({{}} {symbol} {{}})", self.of(BOOL, depth), self.of(BOOL, depth))

    def negation(self, type_, depth):
        return both(self.tape.pick(("(not {})", "bool({})")), self.of(self.tape.pick(TYPES), depth))

    def float_class(self, type_, depth):
        name = self.tape.pick(("isnan", "isinf", "isfinite"))
        return both(f"math.{name}({{}})", self.of(self.tape.pick(FLOATS), depth))
