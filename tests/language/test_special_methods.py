"""A class's own special methods are honoured or refused. Python, running the same helper, gives the right values."""

import dataclasses
import enum
import fractions
import inspect
import math
from typing import NamedTuple

import numpy as np
import pytest

import accel


class Pair(NamedTuple):
    x: int
    y: int


class Point(Pair):
    @accel.function
    def __add__(self, other):
        return Point(self.x + other[0], self.y + other[1])

    @accel.function
    def __radd__(self, other):
        return Point(self.x + 100, self.y + 200)

    @accel.function
    def __mul__(self, factor):
        return Point(self.x * factor, self.y * factor)

    @accel.function
    def __rmul__(self, factor):
        return Point(self.x * factor, self.y)

    @accel.function
    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    @accel.function
    def __lshift__(self, count):
        return self.x << count

    @accel.function
    def __pow__(self, exponent):
        return self.y**exponent

    @accel.function
    def __divmod__(self, other):
        return self.x // other, self.y % other

    @accel.function
    def __neg__(self):
        return Point(self.y, self.x)

    @accel.function
    def __abs__(self):
        return abs(self.x) + abs(self.y)

    @accel.function
    def __int__(self):
        return self.x - self.y

    @accel.function
    def __floor__(self):
        return min(self.x, self.y)

    @accel.function
    def __eq__(self, other):
        return self.x == other[0]

    @accel.function
    def __lt__(self, other):
        return self.y < other[1]

    @accel.function
    def __contains__(self, value):
        return self.x <= value <= self.y

    @accel.function
    def __bool__(self):
        return self.x > 1

    @accel.function
    def __call__(self, t, shift=0):
        return self.x + t * self.y + shift

    __hash__ = None


class Eager(Point):
    @accel.function
    def __radd__(self, other):
        return Point(-1, self.y)

    @accel.function
    def __iadd__(self, other):
        return Eager(self.x - other.x, self.y)

    @accel.function
    def __mul__(self, other):
        return NotImplemented


class Backwards(Pair):
    @accel.function
    def __iter__(self):
        return (item for item in (self.y, self.x, 7))


class Window(NamedTuple):
    start: int
    count: int

    @accel.function
    def __len__(self):
        return self.count

    @accel.function
    def __getitem__(self, position):
        return self.start + 10 * position


class Scaled(accel.vec):
    @accel.function
    def __sub__(self, other):
        return self[0] * other


@dataclasses.dataclass(frozen=True)
class Tagged:
    value: int
    tag: int = dataclasses.field(default=0, compare=False, repr=False)

    @staticmethod
    @accel.function
    def twice(value):
        return 2 * value


@dataclasses.dataclass(frozen=True, eq=False)
class Noted(Tagged):
    note: int = 0


@dataclasses.dataclass(frozen=True)
class Parity:
    value: int

    @accel.function
    def __eq__(self, other):
        return self.value % 2 == other

    @accel.function
    def __getattr__(self, name):
        return self.value + (1 if name == "next" else 2)


class Doubling(Pair):
    def __new__(cls, x, y):
        return super().__new__(cls, 2 * x, 2 * y)


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2
    RUN = 4


DOUBLED, SCALED, HALF = Doubling(1, 2), Scaled(3, 4), fractions.Fraction(1, 2)


@accel.function
def arithmetic(i):
    p, v = Point(i, 2), Point(10, 20)
    return *(p + v * 2), *(3 * p), *((1, 2) + p), p @ v, p << 2, p**3, pow(v, 2), *divmod(v, i + 1), *-p  # noqa: RUF005


@accel.function
def subclass_goes_first(i):
    return *(Point(i, 2) + Eager(3, i)), *(Pair(1, i) + Point(i, 5))


@accel.function
def in_place(i):
    p, e = Point(i, 1), Eager(50, i)
    for _ in range(i):
        p += Point(1, 2)
        e += p
    return *p, *e


@accel.function
def folds(i):
    points = Point(i, 2), Point(3, i)
    return *sum(points), *sum(points, Point(1, 1)), *math.prod((i, 2), start=points[0])


@accel.function
def conversions(i):
    p = Point(i, -3)
    return abs(p), int(p), math.floor(p), p(2), p(2, shift=i)


@accel.function
def comparisons(i):
    p, q = Point(i, 2), Point(1, i)
    nested = (p, 1) == (q, 1), (p, 1) != (q, 1), p in (Point(5, 5), q), (1, 9) == p  # noqa: SIM300
    # A tuple's own `!=` does not consult `==`, and `>` is the mirror of `<`.
    return p == q, p != q, p < q, (0, 1) > p, *nested  # noqa: SIM300


@accel.function
def membership_and_truth(i):
    p = Point(i, 3)
    truths = bool(p), not p, 5 if p else 6, (p or Point(8, 9)).y, any((p,)), bool(Window(1, i))
    return 2 in p, 2 not in p, *truths


@accel.function
def iteration(i):
    b = Backwards(i, 2)
    first, *rest = b
    total = 0
    for item in b:
        total = 10 * total + item
    joined, moved = b + (5,), accel.vec(1, 2, 3) + b  # noqa: RUF005
    return first, *rest, total, len(b), b[0], b.x, 7 in b, max(b), *joined, *moved, *reversed(b), b == (i, 2)


@accel.function
def indexing(i):
    w = Window(i, 5)
    start, count = w
    return len(w), w[3], w[i], start, count, *tuple(w), *(accel.vec(1, 1) + w)


@accel.function
def dataclass_equality(i):
    fields = Tagged(1, i) == Tagged(1, 9), Tagged(i, 0) != Tagged(1, 5), Noted(1, 2, i) == Noted(1, 3, 7)
    return *fields, Parity(i) == 1, Parity(i) != 1, 0 == Parity(i), Parity(i).next, Noted(i).twice(i)  # noqa: SIM300


@accel.function
def constants(i):
    return *DOUBLED._replace(x=i), SCALED - i, *(SCALED + i), i & ~Access.READ, ~Access.RUN, HALF == 0.5, HALF != 0.5


@accel.kernel
def tabulate(helper: accel.Const, out):
    i = accel.global_id(0)
    out[i] = helper(i)


@pytest.mark.parametrize(
    "helper",
    [
        arithmetic,
        subclass_goes_first,
        in_place,
        folds,
        conversions,
        comparisons,
        membership_and_truth,
        iteration,
        indexing,
        dataclass_equality,
        constants,
    ],
    ids=lambda helper: helper.__name__,
)
def test_marked_methods_give_pythons_values(backend, helper):
    expected = np.array([helper(i) for i in range(4)], np.int32)
    out = accel.asarray(np.zeros_like(expected))
    tabulate.over(4)(helper, out)
    np.testing.assert_array_equal(out.to_numpy(), expected)


class Rows(NamedTuple):
    data: accel.Array
    width: int

    @accel.function
    def __len__(self):
        return self.data.shape[0] // self.width

    @accel.function
    def __getitem__(self, index):
        return self.data[index[0] * self.width + index[1]]

    @accel.function
    def __setitem__(self, index, value):
        self.data[index[0] * self.width + index[1]] = value


def test_arguments_keep_their_methods(backend):
    @accel.kernel
    def update(rows: Rows, p: Point, v: Point, b: Backwards):
        i = accel.global_id(0)
        rows[i, 0], rows[i, 1] = p + v * 2
        rows[i, 2] += len(rows) + sum(b)

    data = accel.asarray(np.arange(6, dtype=np.int32))
    for _ in range(2):
        update.over(2)(Rows(data, 3), Point(1, 2), Point(10, 20), Backwards(100, 200))
    assert data.to_numpy().tolist() == [21, 42, 2 + 2 * 309, 21, 42, 5 + 2 * 309]


def unmarked(name, base=Pair):
    return type("Own", (base,), {name: lambda self, *args: 1})


# fmt: off
@accel.function
def adds(r): return r + r
@accel.function
def adds_to_a_number(r): return 1 + r
@accel.function
def adds_in_place(r): r += r
@accel.function
def sums(r): return sum((r, r))
@accel.function
def repeats(r): return r * 2
@accel.function
def negates(r): return -r
@accel.function
def equals(r): return r == (1, 2)
@accel.function
def equals_inside(r): return (r, 1) == (r, 1)
@accel.function
def differs(r): return r != r
@accel.function
def orders(r): return r < r
@accel.function
def contains(r): return 1 in r
@accel.function
def branches(r): return 1 if r else 2
@accel.function
def measures(r): return len(r)
@accel.function
def indexes(r): return r[0]
@accel.function
def unpacks(r): return (*r,)
@accel.function
def zips(r): return zip(r, r, strict=True)
@accel.function
def reverses(r): return reversed(r)
@accel.function
def calls(r): return r(1)
@accel.function
def replaces(r): return r._replace(x=1)
@accel.function
def prints(r): return print(r)
@accel.function
def formats(r): return print(f"{r}")
@accel.function
def makes(cls): return cls(1, 2)
# fmt: on


@accel.kernel
def use(helper: accel.Const, value):
    helper(value)


@accel.kernel
def use_constant(helper: accel.Const, value: accel.Const):
    helper(value)


def refusal(kernel, helper, value):
    with pytest.raises(accel.CompileError) as caught:
        kernel.over(1).code(helper, value, language="ir")
    return caught.value


@pytest.mark.parametrize(
    ("name", "helper"),
    [
        ("__add__", adds),
        ("__radd__", adds_to_a_number),
        ("__iadd__", adds_in_place),
        ("__radd__", sums),
        ("__mul__", repeats),
        ("__neg__", negates),
        ("__eq__", equals),
        ("__eq__", equals_inside),
        ("__ne__", differs),
        ("__lt__", orders),
        ("__contains__", contains),
        ("__bool__", branches),
        ("__len__", branches),
        ("__len__", measures),
        ("__getitem__", indexes),
        ("__iter__", unpacks),
        ("__iter__", zips),
        ("__reversed__", reverses),
        ("__call__", calls),
        ("_replace", replaces),
        ("__repr__", prints),
        ("__str__", prints),
        ("__format__", formats),
    ],
)
def test_an_unmarked_method_is_refused_at_the_line_that_needs_it(name, helper):
    error = refusal(use, helper, unmarked(name)(1, 2))
    assert error.line == inspect.getsourcelines(helper.__wrapped__)[1] + 1
    assert (name if name.startswith("__") else "plain Python function") in str(error)


@dataclasses.dataclass(frozen=True)
class OwnInit:
    x: int
    y: int

    def __init__(self, x, y):
        object.__setattr__(self, "x", y)
        object.__setattr__(self, "y", x)


@pytest.mark.parametrize(("cls", "name"), [(Doubling, "__new__"), (OwnInit, "__init__")])
def test_a_constructor_with_code_of_its_own_is_refused(cls, name):
    assert f"its own {name}" in str(refusal(use_constant, makes, cls))


class Hiding(Pair):
    @property
    def x(self):
        return 5


class Angle(float):
    def __add__(self, other):
        return Angle((float(self) + other) % 360)


@pytest.mark.parametrize("kernel", [use, use_constant], ids=["argument", "constant"])
@pytest.mark.parametrize(
    ("value", "name"),
    [(Hiding(1, 2), "own x"), (Angle(350), "own __add__"), (unmarked("__getitem__", tuple)((1, 2)), "own __getitem__")],
    ids=["field", "number", "tuple"],
)
def test_a_class_that_changes_what_a_kernel_keeps_is_refused(kernel, value, name):
    assert name in str(refusal(kernel, adds, value))


def test_a_masked_table_is_refused():
    table = np.ma.masked_array([1, 2], [True, False])
    table.flags.writeable = False
    assert "MaskedArray" in str(refusal(use_constant, indexes, table))


def test_an_operator_that_neither_side_implements_is_refused():
    assert "__mul__ is not implemented" in str(refusal(use, repeats, Eager(1, 2)))


def test_equality_by_identity_is_refused():
    @dataclasses.dataclass(frozen=True, eq=False)
    class Unique:
        value: int

    assert "eq=False" in str(refusal(use, differs, Unique(1)))


def test_an_attribute_that_is_not_a_field_is_read_from_a_constant_and_refused_otherwise(backend):
    @dataclasses.dataclass(frozen=True)
    class Cell:
        size: int
        area = 0

        def __post_init__(self):
            object.__setattr__(self, "area", self.size**2)

    @accel.function
    def area(cell):
        return cell.area

    @accel.kernel
    def store_area(cell: accel.Const, out):
        out[0] = area(cell)

    out = accel.asarray(np.zeros(1, np.int32))
    store_area.over(1)(Cell(3), out)
    assert out.to_numpy()[0] == 9
    assert "not a field" in str(refusal(use, area, Cell(3)))


def test_print_shows_a_record_as_python_does(backend, capsys):
    class Plain(tuple):
        pass

    named = type("Named", (Pair,), {"__repr__": lambda self: f"<{self.x}>"})(1, 2)

    @accel.kernel
    def show(tagged, plain, point):
        print(tagged, plain, point, named, (named,))

    values = Noted(1, 2, 3), Plain((4,)), Backwards(5, 6)
    show.over(1)(*values)
    shown = capsys.readouterr().out
    print(*values[:2], "Backwards(x=5, y=6)", named, (named,))
    assert shown == capsys.readouterr().out
