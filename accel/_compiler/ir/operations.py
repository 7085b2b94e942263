"""The table of operations: all that is known of each one, apart from its spelling in C."""

from __future__ import annotations

import operator
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from types import NoneType, UnionType
from typing import Any, NamedTuple

from ..._base.dtypes import BOOL, FLOAT32, INT32, UINT16, UINT32
from ..._language import gates, halves, intrinsics, portable
from ..polynomials import corners
from ..problems import Problem
from .arithmetic import FLOAT_FUNCTIONS, MATH_LIBRARY, bit_product, named, plain, shifted, shuffled, votes
from .calculus import Derivative, is_one, linear, opposite, same, singular, smooth
from .nodes import Access, Body, Mode, Op, Variable, ops, split_access

Range = tuple[int, int]


class Effect(Enum):
    NONE = auto()
    MEMORY = auto()
    # Every thread of a group or subgroup must reach it together.
    COLLECTIVE = auto()
    # It tells the host something.
    REPORT = auto()


class Operation(NamedTuple):
    # Whether an op has the right types.
    signature: Callable[[Op], bool]
    # Its result, from an `Arithmetic`, the op and the operands. A collective's are vectors, with an element a thread.
    reference: Callable[..., Any] | None = None
    # The range of an integer result before it wraps, from the op and its operands' ranges; or None if nothing is known.
    bounds: Callable[..., Range | None] = lambda op, *ranges: None
    # Its definition in the kernel language, for a target that lacks it. That takes the operands, and any attribute.
    portable: Callable[..., object] | None = None
    # Each operation that takes or gives floats has a rule here, or else says in words why it has none.
    derivative: Derivative | str | None = None
    effect: Effect = Effect.NONE
    attribute: type | UnionType = NoneType
    results: int = 1


def _alike(count: int, kinds: str) -> Callable[[Op], bool]:
    """The signature of `count` operands and a result that all have one dtype, of one of these kinds."""
    return lambda op: op.dtype.kind in kinds and [arg.dtype for arg in op.args] == [op.dtype] * count


def _typed(test: Callable[..., object]) -> Callable[[Op], bool]:
    """`test` takes the dtypes of the result and then of the operands."""
    return lambda op: (
        len(op.args) == test.__code__.co_argcount - 1 and bool(test(op.dtype, *(a.dtype for a in op.args)))
    )


def _is_sound_access(op: Op) -> bool:
    memory, width, operation = op.attribute
    indices, values = split_access(op)
    expected = {"load": 0, "store": width, "atomic": {"load": 0, "compare_exchange": 2}.get(operation, width)}[op.name]
    expected = len(values) if operation == "claim" else expected
    # An atomic may treat a float as its bits.
    same = op.dtype.itemsize == memory.dtype.itemsize if op.name == "atomic" else op.dtype == memory.dtype
    return (
        same
        and len(indices) == len(memory.shape)
        and all(index.dtype.kind in "iu" for index in indices)
        and [value.dtype for value in values] == [op.dtype] * expected
        and not (memory.space == "constant" and op.name != "load")
    )


def _is_sound_item(op: Op) -> bool:
    whole = op.args[0]
    return isinstance(whole, Op) and op.dtype == whole.dtype and op.attribute < result_count(whole)


def _corners(function: Callable[[int, int], int], op: Op, a: Range, b: Range) -> Range:
    return corners(function, a, b)


def _either(op: Op, _: Range, a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])


def _quotients(op: Op, a: Range, b: Range) -> Range | None:
    # A divisor of zero is a fault, and the emitter then divides by one.
    return _corners(operator.floordiv, op, a, (max(b[0], 1), max(b[1], 1))) if b[0] >= 0 else None


def _shifts(shift: Callable[[int, int], int], op: Op, a: Range, b: Range) -> Range:
    bits = 8 * op.dtype.itemsize
    return _corners(shift, op, a, b if b[0] >= 0 and b[1] < bits else (0, bits - 1))


def _masked(op: Op, *ranges: Range) -> Range | None:
    return (0, min(highs)) if (highs := [high for low, high in ranges if low >= 0]) else None


def _filled(op: Op, a: Range, b: Range) -> Range | None:
    return (0, (1 << max(a[1], b[1]).bit_length()) - 1) if a[0] >= 0 and b[0] >= 0 else None


def _bit_count(op: Op, _: Range) -> Range:
    return 0, 8 * op.dtype.itemsize


_Collective = partial(Operation, effect=Effect.COLLECTIVE)
_ACROSS_LANES = "each mode has its own code for it, as a derivative must pass between lanes too"
_STORED = "each mode has its own code for it, which keeps derivatives beside the variable or the memory"
_NO_RESULT = "it has no result"
ORDERS = frozenset({"lt", "le", "gt", "ge"})
COMPARISONS = ORDERS | {"eq", "ne"}
# The operators that C and Python write alike.
SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
SYMBOLS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# The ids that differ between the threads of a group.
THREAD_IDS = frozenset({"global_id", "local_id", "local_index"})

OPERATIONS: dict[str, Operation] = {
    "add": Operation(
        _alike(2, "iuf"), plain(operator.add), partial(_corners, operator.add), derivative=linear(same, same)
    ),
    "sub": Operation(
        _alike(2, "iuf"), plain(operator.sub), partial(_corners, operator.sub), derivative=linear(same, opposite)
    ),
    "neg": Operation(
        _alike(1, "iuf"),
        lambda m, op, a: -a if op.dtype.kind == "f" else m.constant(op.dtype.type(0)) - a,
        lambda op, a: (-a[1], -a[0]),
        derivative=linear(opposite),
    ),
    "mul": Operation(
        _alike(2, "iuf"),
        lambda m, op, a, b: m.multiply(a, b) if op.dtype.kind == "f" else a * b,
        partial(_corners, operator.mul),
        derivative=smooth(lambda a, b, r: b(), lambda a, b, r: a()),
    ),
    "div": Operation(
        _alike(2, "f"),
        lambda m, op, a, b: m.divide(a, b),
        derivative=singular(lambda a, b, r: 1 / b(), lambda a, b, r: -(r() * r() if is_one(a()) else r() / b())),
    ),
    "floordiv": Operation(_alike(2, "iu"), named("floor_divide"), _quotients),
    "mod": Operation(
        _alike(2, "iu"), named("remainder"), lambda op, a, b: (0, max(b[1] - 1, 0)) if b[0] >= 0 else None
    ),
    "min": Operation(_alike(2, "iu"), named("minimum"), partial(_corners, min)),
    "max": Operation(_alike(2, "iu"), named("maximum"), partial(_corners, max)),
    **{
        name: Operation(_alike(count, "f"), lambda m, op, *xs: m.function(op.name, *xs), derivative=MATH_LIBRARY[name])
        for name, count in FLOAT_FUNCTIONS.items()
    },
    **{
        name: Operation(
            _typed(lambda r, a, b: r == BOOL and a == b), plain(getattr(operator, name)), derivative="it gives a bool"
        )
        for name in COMPARISONS
    },
    "not": Operation(_alike(1, "biu"), plain(operator.invert)),
    "and": Operation(_alike(2, "biu"), plain(operator.and_), _masked),
    "or": Operation(_alike(2, "biu"), plain(operator.or_), _filled),
    "xor": Operation(_alike(2, "biu"), plain(operator.xor), _filled),
    **{
        name: Operation(
            _typed(lambda r, value, count: r == value and r.kind in "iu" and count.kind in "iu"),
            partial(shifted, shift),
            partial(_shifts, shift),
            attribute=Mode | None,
        )
        for name, shift in (("shl", operator.lshift), ("shr", operator.rshift))
    },
    "select": Operation(
        _typed(lambda r, c, a, b: c == BOOL and r == a == b),
        lambda m, op, *args: m.xp.where(*args)[()],
        _either,
        derivative=linear(
            None, lambda change, c, *_: c().choose(change, 0), lambda change, c, *_: c().choose(0, change)
        ),
    ),
    "cast": Operation(
        _typed(lambda r, a: r not in (BOOL, a)),
        lambda m, op, a: m.cast(a, op.dtype),
        lambda op, a: a,
        derivative=linear(same),
        attribute=Mode | None,
    ),
    "bitcast": Operation(
        _typed(lambda r, a: r.itemsize == a.itemsize and {r.kind, a.kind} == {"f", "u"}),
        lambda m, op, a: m.bitcast(a, op.dtype),
        derivative="bits have none, so a kernel that needs it is refused",
    ),
    # Between a float32 and the bits of a half float.
    **{
        f"{way}_{half}": Operation(signature, portable=getattr(halves, f"{way}_{half}"), derivative=linear(same))
        for way, signature in (
            ("from", _typed(lambda r, a: (r, a) == (FLOAT32, UINT16))),
            ("to", _typed(lambda r, a: (r, a) == (UINT16, FLOAT32))),
        )
        for half in ("float16", "bfloat16")
    },
    "popcount": Operation(_alike(1, "u"), lambda m, op, a: m.xp.bitwise_count(a).astype(op.dtype), _bit_count),
    "leading_zeros": Operation(_alike(1, "u"), None, _bit_count, portable.leading_zeros),
    "trailing_zeros": Operation(_alike(1, "u"), None, _bit_count, portable.trailing_zeros),
    "multiply_high": Operation(_alike(2, "iu"), portable=portable.multiply_high),
    # The low and the high word of a product.
    "multiply_words": Operation(_alike(2, "u"), portable=portable.multiply_words, results=2),
    "funnel_shift_left": Operation(_alike(3, "u"), portable=portable.funnel_shift_left),
    "funnel_shift_right": Operation(_alike(3, "u"), portable=portable.funnel_shift_right),
    "gate": Operation(
        _alike(3, "u"), lambda m, op, *args: gates.gate(*args, op.attribute), portable=gates.gate, attribute=gates.Truth
    ),
    # The first operand, which is known to lie between the other two.
    "between": Operation(_alike(3, "iu"), lambda m, op, value, *bounds: value, _either),
    # True where the prover can show that its operand always is. Else it is that operand.
    "proved": Operation(_alike(1, "b")),
    # Only in IR that is to be differentiated. It is its first operand, but for a derivative its second, and it changes
    # as its third does. The attribute says that it is the user's own rule.
    "with_derivative": Operation(
        _alike(3, "f"), lambda m, op, value, *others: value, derivative=linear(None, None, same), attribute=bool
    ),
    "item": Operation(
        _is_sound_item,
        lambda m, op, results: results[op.attribute],
        derivative="wide accesses are split first",
        attribute=int,
    ),
    # The interpreter itself keeps the threads, the variables and the memory that the next ones need.
    **{name: Operation(_alike(0, "i"), attribute=int | None) for name in (*THREAD_IDS, "group_id")},
    "counter": Operation(
        lambda op: _alike(2, "iu")(op) or [arg.dtype.kind in "iu" for arg in (op, *op.args)] == [True] * 4,
        bounds=lambda op, start, stop: (start[0], max(start[0], stop[1] - 1)),
        attribute=Mode | None,
    ),
    "read": Operation(
        lambda op: not op.args and op.dtype == op.attribute.dtype, derivative=_STORED, attribute=Variable
    ),
    **dict.fromkeys(
        ("load", "store", "atomic"),
        Operation(_is_sound_access, derivative=_STORED, effect=Effect.MEMORY, attribute=Access),
    ),
    "check": Operation(
        lambda op: op.args[0].dtype == BOOL,
        lambda *_: None,
        derivative=_NO_RESULT,
        effect=Effect.REPORT,
        attribute=Problem,
    ),
    "print": Operation(lambda op: True, derivative=_NO_RESULT, effect=Effect.REPORT, attribute=str),
    "barrier": _Collective(_alike(0, "b"), lambda *_: None),
    "subgroup_barrier": _Collective(_alike(0, "b"), lambda *_: None, portable=intrinsics.barrier),
    "shuffle": _Collective(
        _typed(lambda r, value, lane: r == value and lane == UINT32),
        shuffled,
        portable=portable.shuffle,
        derivative=_ACROSS_LANES,
    ),
    "ballot": _Collective(_typed(lambda r, flag: r == UINT32 and flag == BOOL), votes, portable=portable.ballot),
    **{
        f"subgroup_{n}": _Collective(
            _alike(1, "iuf"), portable=partial(portable.subgroup_total, n), derivative=_ACROSS_LANES
        )
        for n in ("sum", "min", "max")
    },
    "bit_matmul": _Collective(
        lambda op: [value.dtype for value in (op, *op.args)] == [INT32, *[UINT32] * 6, *[INT32] * 4],
        bit_product,
        portable=portable.bit_matmul,
        results=4,
    ),
}
COLLECTIVES = frozenset(name for name, each in OPERATIONS.items() if each.effect is Effect.COLLECTIVE)
ACCESSES = frozenset(name for name, each in OPERATIONS.items() if each.effect is Effect.MEMORY)
# The operations that the host can carry out on single numbers.
HOST_OPERATIONS = frozenset(
    name for name, each in OPERATIONS.items() if each.reference and not each.portable and each.effect is Effect.NONE
)


def result_count(op: Op) -> int:
    return int(op.attribute.width) if op.name in ("load", "atomic") else OPERATIONS[op.name].results


def has_collectives(body: Body) -> bool:
    return any(op.name in COLLECTIVES for op in ops(body))
