"""Weights as integers, and the weight of a set of assignments that is given as a truth table or as cubes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction

from ._question import Question

# A partial assignment: a bit for each variable that is true, and a bit for each that is false.
Cube = tuple[int, int]


def _places(bits: int) -> Iterator[int]:
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


class Weights:
    """Each variable's two weights are divided by a factor that leaves coprime integers. `scale` is their product.

    `of` has the literals of the shown variables whose two weights differ; any other literal weighs 1.
    """

    def __init__(self, question: Question) -> None:
        self._shown, given = question.shown, question.weights or {}
        self.of, above, below = dict[int, int](), [], []
        for variable in filter(self.is_shown, (literal for literal in given if literal > 0)):
            common = math.lcm(given[variable].denominator, given[-variable].denominator)
            true, false = int(given[variable] * common), int(given[-variable] * common)
            above.append(factor := true if true == false else math.gcd(true, false))
            below.append(common)
            if true != false:
                self.of[variable], self.of[-variable] = true // factor, false // factor
        self.scale = Fraction(product(above), product(below))

    def is_shown(self, variable: int) -> bool:
        return self._shown is None or variable in self._shown

    def of_literals(self, literals: Iterable[int]) -> int:
        return product([self.of[literal] for literal in literals if literal in self.of])

    def of_free(self, variables: Iterable[int]) -> int:
        """That of all assignments of these variables."""
        shown = list(filter(self.is_shown, variables))
        sums = [self.of[variable] + self.of[-variable] for variable in shown if variable in self.of]
        return product(sums) << len(shown) - len(sums)

    def of_table(self, table: int, shown: Sequence[int]) -> int:
        """The table is one of `_parts.truth_table`. It is quickest if the variables that have weights come last."""

        @functools.cache
        def weight(table: int, count: int) -> int:
            if not table or count == plain:
                return table.bit_count()
            rows, variable = 1 << count - 1, shown[count - 1]
            true, false = weight(table >> rows, count - 1), weight(table & (1 << rows) - 1, count - 1)
            return self.of.get(variable, 1) * true + self.of.get(-variable, 1) * false

        plain = next((k for k, variable in enumerate(shown) if variable in self.of), len(shown))
        return weight(table, len(shown))

    def of_cubes(self, cubes: set[Cube], shown: Sequence[int], spend: Callable[[int], None]) -> int:
        """That of their union, as they may overlap. Bit k of a cube is the k-th shown variable."""
        total, waiting = 0, [(1, cubes, (1 << len(shown)) - 1)] if cubes else []
        while waiting:
            factor, cubes, open_ = waiting.pop()
            spend(len(cubes) + len(shown))
            cubes = {(0, 0)} if (0, 0) in cubes else cubes
            true, false = (functools.reduce(operator.and_, side) for side in zip(*cubes, strict=True))
            fixed = [either | other for either, other in cubes]
            in_any, in_all = functools.reduce(operator.or_, fixed), functools.reduce(operator.and_, fixed)
            if self.of:
                factor *= self.of_literals([shown[k] for k in _places(true)] + [-shown[k] for k in _places(false)])
            factor *= self.of_free(shown[k] for k in _places(open_ & ~in_any))
            if not (open_ := in_any & ~true & ~false):
                total += factor
                continue
            # A variable that every cube fixes parts them without copying any.
            k = next(_places(in_all & open_ or open_))
            open_ ^= 1 << k
            for opposed, literal in enumerate((-shown[k], shown[k])):
                if rest := {(cube[0] & open_, cube[1] & open_) for cube in cubes if not cube[opposed] >> k & 1}:
                    waiting.append((factor * self.of.get(literal, 1), rest, open_))
        return total


def product(factors: list[int]) -> int:
    """In pairs, as multiplying a long product by one short factor after another takes quadratic time."""
    while len(factors) > 32:
        factors = [math.prod(factors[k : k + 2]) for k in range(0, len(factors), 2)]
    return math.prod(factors)
