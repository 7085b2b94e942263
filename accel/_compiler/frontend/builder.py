"""The IR under construction, and the conversions between constants and run-time values."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..._dtypes import BOOL, FLOAT32, FLOAT64, INT64, LIMITS, UINT64, DType, as_dtype, fits, wrap
from .. import ir
from .values import BOOLEAN, Refusal, Scalar, Type, describe, how_to_get_a_number, is_number, promote

# Unrolling without bound would otherwise look like a hang.
MOST_OPERATIONS = 200_000


@dataclass(frozen=True)
class Target:
    """What the front end must know of a device."""

    float64: bool
    subgroups: bool
    # Whether the lowering has an optional operation on a dtype. If not, the portable definition is inlined.
    has: Callable[[str, DType], bool]
    lockstep: bool = False
    # Whether one core runs a whole group, with its threads as the lanes of vectors.
    lanes: bool = False
    # Whether the backend does the checks of checked mode itself.
    finds_faults: bool = False


class Builder(ABC):
    def __init__(self, kernel: ir.Kernel, target: Target, float_dtype: DType, where: ir.Location) -> None:
        self.kernel = kernel
        self.target = target
        self.weak_int = Type(kernel.index_dtype, weak=True)
        self.weak_float = Type(float_dtype, weak=True)
        self.where = where
        self.body = kernel.body
        self.serial = 0
        # Memories that the compiler makes for itself, by what they hold.
        self.made: dict[object, ir.Memory] = {}
        # Whether the kernel can tell how its threads are grouped.
        self.sees_groups = False
        self._grid_inputs: dict[tuple[str, int], ir.Input] = {}

    @abstractmethod
    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """Translate a call; a helper is inlined."""

    @abstractmethod
    def construct(self, cls: type, /, *args: Any, **keywords: Any) -> Any:
        """Make a record."""

    @abstractmethod
    def record(self, cls: type, values: list[Any]) -> Any:
        """Make a record without its constructor."""

    @abstractmethod
    def items(self, value: Any) -> tuple[Any, ...]:
        """The items of something whose length is constant."""

    def grid_input(self, role: Literal["grid", "groups"], axis: int) -> ir.Input:
        new = ir.Input(self.weak_int.dtype, role, axis=axis, name=f"{role}{axis}")
        return self._grid_inputs.setdefault((role, axis), new)

    def loses_precision(self, type_: Type, *values: Any) -> bool:
        """Whether a choice among these values, in this type, should bring its float64 form along."""
        narrowed = type_.weak and type_.dtype == FLOAT32 and self.target.float64
        return narrowed and all(type(value) is not Scalar or value.exact for value in values)

    def new_op(self, name: str, dtype: DType, *args: ir.Value, attribute: Any = None, pinned: bool = False) -> ir.Op:
        self.serial += 1
        if self.serial > MOST_OPERATIONS:
            raise Refusal(f"The kernel unrolls to over {MOST_OPERATIONS:,} operations. Use a plain range for a loop.")
        if dtype == FLOAT64 and not self.target.float64:
            raise Refusal("This device has no float64. Use float32, or another device.")
        return ir.Op(name, dtype, args, attribute, self.where, self.serial, pinned=pinned)

    def emit(self, name: str, dtype: DType, *args: ir.Value, attribute: Any = None, pinned: bool = False) -> ir.Op:
        op = self.new_op(name, dtype, *args, attribute=attribute, pinned=pinned)
        self.body.append(op)
        return op

    def apply(self, name: str, type_: Type, *args: Any, attribute: Any = None, pinned: bool = False) -> Scalar:
        """An operation whose operands and result all have one type."""
        op = self.emit(name, type_.dtype, *[self.operand(a, type_) for a in args], attribute=attribute, pinned=pinned)
        op.weak = type_.weak
        return Scalar(op, type_.weak)

    def check(self, condition: Any, message: str, *values: Any) -> None:
        """A fault unless the condition holds. The values fill the braces in the message."""
        if condition is not True:
            args = [self.operand(condition, BOOLEAN), *map(self.operand, values)]
            self.emit("check", BOOL, *args, attribute=message, pinned=True)

    def check_fit(self, value: Any, type_: Type, *, only_if: Any = True, unless: Any = False) -> None:
        """In checked mode, a fault if a weak integer is about to take a type that does not hold it, and so wrap."""
        if not (self.kernel.checks and self.target.finds_faults and type_.kind in "iu"):
            return
        # A mask such as 1 << 31 is negative only until it wraps.
        if type(value) is not Scalar or value.type.kind != "i" or _is_shift(value.value):
            return
        low, high = LIMITS[type_.dtype]
        for test, bound, problem in (("ge", low, "negative"), ("le", high, "large")):
            if fits(bound, value.type.dtype) and bound not in LIMITS[value.type.dtype]:
                fine = self.emit(test, BOOL, value.value, self.operand(bound, value.type))
                if only_if is not True:
                    fine = self.emit("or", BOOL, fine, self.emit("not", BOOL, self.operand(only_if, BOOLEAN)))
                if unless is not False:
                    fine = self.emit("or", BOOL, fine, self.operand(unless, BOOLEAN))
                cure = (
                    f"cast the other value with int(...), or this one with accel.{type_.dtype}(...) if it should wrap"
                )
                self.check(Scalar(fine), f"the {problem} integer {{}} becomes a {type_.dtype}: {cure}", value)

    @contextmanager
    def into(self, body: ir.Body) -> Iterator[ir.Body]:
        outer, self.body = self.body, body
        yield body
        self.body = outer

    def type_of(self, value: Any) -> Type:
        if type(value) is Scalar:
            return value.type
        if isinstance(value, bool | np.bool_):
            return BOOLEAN
        if isinstance(value, np.number):
            return Type(checked_dtype(value.dtype))
        if isinstance(value, float):
            return self.weak_float
        if not isinstance(value, int):
            raise Refusal(f"A number is needed here, but this is {describe(value)}. {how_to_get_a_number(value)}")
        # A literal too large for the usual weak integer keeps its value in a wider one.
        if fits(value, self.weak_int.dtype):
            return self.weak_int
        return Type(UINT64 if value >= 2**63 else INT64, weak=True)

    def common_type(self, *values: Any) -> Type:
        result = BOOLEAN
        for value in values:
            result = promote(result, self.type_of(value))
        return result

    def numeric_type(self, *values: Any) -> Type:
        """The common type, with bools counted as integers."""
        type_ = self.common_type(*values)
        return self.weak_int if type_.kind == "b" else type_

    def float_type(self, *values: Any) -> Type:
        floats = [value for value in values if self.type_of(value).kind == "f"]
        return self.common_type(*floats) if floats else self.weak_float

    def operand(self, value: Any, type_: Type | None = None) -> ir.Value:
        """A number as an IR value of the given type, or of its own."""
        type_ = type_ or self.type_of(value)
        value = self.convert(value, type_)
        if isinstance(value, Scalar):
            return value.value
        return ir.Constant(type_.dtype, _constant(value, type_.dtype))

    def convert(self, value: Any, type_: Type) -> Any:
        """Promote a number. A constant stays a constant, and must keep its value."""
        if type(value) is Scalar:
            return value if value.type == type_ else self._convert_scalar(value, type_)
        self.type_of(value)
        if type_.weak:
            return _to_float(value) if type_.kind == "f" else bool(value) if type_.kind == "b" else int(value)
        return _constant(value, type_.dtype)

    def cast(self, value: Any, type_: Type) -> Any:
        """Convert on request: integers wrap, and floats lose their fraction."""
        source = self.type_of(value)
        if type_.kind == "b":
            return self.truth(value)
        if isinstance(value, Scalar) or type_.kind == "f":
            return self.convert(value, type_)
        if source.kind != "f":
            return int(value) if type_.weak else type_.dtype.type(wrap(int(value), type_.dtype))
        if math.isfinite(value) and (type_.weak or fits(int(value), type_.dtype)):
            return self.convert(int(value), type_)
        return self.convert(Scalar(self.operand(value)), type_)

    def truth(self, value: Any) -> Any:
        if isinstance(value, Scalar):
            if value.type.kind == "b":
                return value
            return Scalar(self.emit("ne", BOOL, value.value, self.operand(0, value.type)))
        if is_number(value) or value is None or isinstance(value, str | frozenset) or type(value) is tuple:
            return bool(value)
        if callable(value):
            return True
        raise Refusal(f"A condition is needed here, but this is {describe(value)}. Test one of its numbers.")

    def select(self, condition: Any, first: Any, second: Any) -> Any:
        type_ = self.common_type(first, second)
        self.check_fit(first, type_, only_if=condition)
        self.check_fit(second, type_, unless=condition)
        if not isinstance(condition, Scalar):
            return self.convert(first if condition else second, type_)

        def choose(as_type: Type) -> ir.Op:
            options = self.operand(first, as_type), self.operand(second, as_type)
            return self.emit("select", as_type.dtype, condition.value, *options)

        precise = self.loses_precision(type_, first, second)
        return Scalar(choose(type_), type_.weak, choose(Type(FLOAT64)) if precise else None)

    def _convert_scalar(self, scalar: Scalar, type_: Type) -> Scalar:
        value = scalar.value
        if scalar.exact is not None and value.dtype != type_.dtype and (type_.kind == "f" or type_.dtype == INT64):
            value = scalar.exact
        if value.dtype != type_.dtype:
            value = self.emit("cast", type_.dtype, value)
        return Scalar(value, type_.weak)


def checked_dtype(value: Any) -> DType:
    try:
        return as_dtype(value)
    except TypeError as error:
        raise Refusal(f"{error}.") from None


def _is_shift(value: ir.Value) -> bool:
    return isinstance(value, ir.Op) and value.name == "shl"


def _to_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise Refusal("This integer is too large for a float.") from None


def _constant(value: Any, dtype: DType) -> Any:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return dtype.type(_to_float(value))
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise Refusal(f"No integer type holds {describe(value)}. Use a float, or split it into 64-bit words.")
    if dtype.kind != "b" and not fits(int(value), dtype):
        raise Refusal(
            f"The constant {value} does not fit {dtype}. Cast the other value to a type that holds it, such as "
            f"accel.int64, or write accel.{dtype}({value}) to wrap it."
        )
    return dtype.type(value if dtype.kind == "b" else int(value))
