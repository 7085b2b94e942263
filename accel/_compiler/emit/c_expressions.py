"""The C for one operation. Integer arithmetic is spelt so that it wraps, floors and never traps."""

from __future__ import annotations

import functools
import math
from typing import Any

from ..._base.dtypes import LIMITS, UINT16, DType, unsigned
from ..._base.programs import Dialect
from .. import ir
from ..passes.ranges import Ranges
from .sign_hazards import bounds_to_hide

_HELPERS = {
    "min": "return b < a ? b : a;",
    "max": "return b > a ? b : a;",
    "floordiv": "if (b == 0 || b == -1) return ({T})(({U})0 - ({U})a);\n    {T} r = a % b;\n"
    "    return a / b - (r != 0 && (r ^ b) < 0);",
    "mod": "if (b == 0 || b == -1) return 0;\n    {T} r = a % b;\n    return r != 0 && (r ^ b) < 0 ? r + b : r;",
    # For a divisor that is known to be positive.
    "floordiv_positive": "{T} sign = a < 0 ? -1 : 0;\n    return sign ^ ({T})(({U})(a ^ sign) / ({U})b);",
    "mod_positive": "{T} r = a % b;\n    return r < 0 ? r + b : r;",
}


def c_type(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def storage_type(dtype: DType) -> str:
    return "u8" if dtype.kind == "b" else c_type(dtype)


def _casts(op: ir.Op, source_kinds: str, target_kinds: str) -> bool:
    return op.name == "cast" and op.args[0].dtype.kind in source_kinds and op.dtype.kind in target_kinds


def _may_be_a_sum(value: ir.Value) -> bool:
    return isinstance(value, ir.Op) and value.name in ("add", "sub", "read", "select")


class Speller:
    """Every text that goes in or comes out can stand as an operand without more brackets."""

    def __init__(self, kernel: ir.Kernel, dialect: Dialect) -> None:
        self._kernel, self._dialect = kernel, dialect
        self._ranges = Ranges(kernel)
        self.helpers: dict[str, str] = {}
        self._truncates = any(_casts(op, "f", "iu") for op in kernel.ops())
        self._hidden_bounds = bounds_to_hide(kernel, self._ranges) if "bound.uint32" in dialect.operations else {}

    def literal(self, value: Any, dtype: DType) -> str:
        if dtype.kind == "b":
            return "true" if value else "false"
        if dtype.kind == "f":
            if not math.isfinite(value):
                return self.call("bitcast", dtype, self.literal(value.view(unsigned(dtype)), unsigned(dtype)))
            text = str(value) + "f" * (dtype.itemsize == 4)
        else:
            long = self._dialect.syntax["long"] * (dtype.itemsize == 8)
            suffix = "u" * (dtype.kind == "u" and dtype.itemsize >= 4) + long
            # C has no literal for the lowest integer, only for its negation, which overflows.
            lowest = value < 0 and value == LIMITS[dtype][0]
            text = f"{int(value) + 1}{suffix} - 1" if lowest else f"{int(value)}{suffix}"
        return f"({text})" if text[0] == "-" else text

    def constant(self, value: Any, dtype: DType) -> str:
        """A literal among a kernel's statements. Some compilers must not see that one is zero."""
        text = self.literal(value, dtype)
        return self.call("zero", dtype, text) if value == 0 and self._dialect._template("zero", dtype) else text

    def call(self, name: str, dtype: DType, *args: str, **fields: object) -> str:
        pattern = self._dialect._template(name, dtype)
        assert pattern, f"the {self._dialect.language} dialect lacks {name} on {dtype}"
        text = pattern.format(*args, type=c_type(dtype), **fields)
        if (function := text.partition("(")[0]) in self._dialect.helpers:
            self.helpers[function] = self._dialect.helpers[function]
        return text

    def operation(self, op: ir.Op, *args: str) -> str:
        name, type_ = op.name, c_type(op.dtype)
        if (place := self._hidden_bounds.get(op)) is not None:
            args = *args[:place], self.call("bound", op.args[place].dtype, args[place]), *args[place + 1 :]
        if name in ir.SYMBOLS and op.dtype.kind in "bf":
            # For bools, not && and ||, which are branches to a compiler that might otherwise vectorise.
            return f"({args[0]} {ir.SYMBOLS[name]} {args[1]})"
        if name == "select" and op.dtype.kind == "b":
            return f"(({args[0]} & {args[1]}) | (!{args[0]} & {args[2]}))"
        if name == "select" and not self._dialect._template(name, op.dtype):
            return f"({args[0]} ? {args[1]} : {args[2]})"
        if self._truncates and _casts(op, "iu", "f") and self._dialect._template("unsigned_zero", op.dtype):
            return self.call("unsigned_zero", op.dtype, f"({type_}){args[0]}", f"{args[0]} != 0")
        if name == "cast" and op.dtype == UINT16 and self._is_below_bit_15(op.args[0]):
            return f"({type_}){args[0]}"
        if name == "cast":
            return self._narrowed(args[0], op.dtype) if op.args[0].dtype.kind != "f" else f"({type_}){args[0]}"
        if name == "between":
            return args[0]
        if name == "item" and getattr(op.args[0], "name", "") == "multiply_words":
            return f"(u32)({args[0]} >> 32)" if op.attribute else f"(u32){args[0]}"
        if name == "item":
            return f"{args[0]}.{'xyzw'[op.attribute]}"
        if name in ("min", "max"):
            return self._helper(name, op.dtype, *args)
        if op.dtype.kind == "b" and name == "not":
            return f"!{args[0]}"
        if op.dtype.kind == "f" and name == "neg":
            is_hidden = _may_be_a_sum(op.args[0]) and self._dialect._template("negate", op.dtype)
            return self.call("negate", op.dtype, args[0]) if is_hidden else f"(-{args[0]})"
        if name in ("neg", "not", "shl", "shr", "floordiv", "mod", *ir.SYMBOLS):
            text = self._integer(op, *args)
            if self._keeps_16_bits(op):
                return f"({type_}){self._narrowed(text, UINT16)}"
            # C does narrow arithmetic in int.
            return self._narrowed(text, op.dtype) if op.dtype.itemsize < 4 else text
        return self.call(name, op.dtype, *args, attribute=op.attribute.table if name == "gate" else None)

    def _narrowed(self, text: str, dtype: DType) -> str:
        return self.call("wrap", dtype, text) if self._dialect._template("wrap", dtype) else f"({c_type(dtype)}){text}"

    def _is_below_bit_15(self, value: ir.Value) -> bool:
        """Such an integer is the same as an int16 and as a uint16, so no compiler can mistake it."""
        if value.dtype.kind not in "iu":
            return False
        low, high = self._ranges.of(value)
        return low >= 0 and high < 2**15

    @functools.cached_property
    def _has_narrow_integers(self) -> bool:
        dtypes = (value.dtype for op in self._kernel.ops() for value in op.args)
        return any(dtype.kind in "iu" and dtype.itemsize < 4 for dtype in dtypes)

    def _keeps_16_bits(self, op: ir.Op) -> bool:
        """Whether a mask lets a compiler do wide arithmetic on narrow integers in uint16, which it would get wrong."""
        if not (op.name in ("and", "mod") and self._dialect._template("wrap", UINT16) and self._has_narrow_integers):
            return False
        constants = [low if low == high else 0 for low, high in map(self._ranges.of, op.args)]
        return constants[1] == 2**16 if op.name == "mod" else any(2**15 <= mask < 2**16 for mask in constants)

    def _integer(self, op: ir.Op, a: str, b: str = "") -> str:
        name, type_, bits = op.name, c_type(op.dtype), 8 * op.dtype.itemsize
        wide = f"u{max(bits, 32)}"
        if name in ("floordiv", "mod"):
            return self._division(op, a, b, wide)
        if name == "not":
            return f"~{a}"
        if bits == 64 and self._dialect._template("shift_by_31", op.dtype) and (text := self._shift_by_31(op, a, b)):
            return text
        if name in ("shl", "shr"):
            low, high = self._ranges.of(op.args[1])
            count = b if low >= 0 and high < bits else f"({b} & {bits - 1})"
            if name == "shr" or type_ == wide:
                return f"({a} {'>>' if name == 'shr' else '<<'} {count})"
            return f"({type_})(({wide}){a} << {count})"
        constants = [getattr(arg, "value", None) for arg in op.args]
        negates = name == "neg" or (name == "sub" and constants[0] == 0) or (name == "mul" and -1 in constants)
        if negates and self._dialect._template("negate", op.dtype):
            return self.call("negate", op.dtype, a if name == "neg" or (name == "mul" and constants[1] == -1) else b)
        if name == "neg":
            name, a, b = "sub", "0", a
        if name in ("and", "or", "xor") or type_ == wide or self._ranges.cannot_overflow(op):
            return f"({a} {ir.SYMBOLS[name]} {b})"
        # Signed overflow is undefined in C.
        return f"({type_})(({wide}){a} {ir.SYMBOLS[name]} ({wide}){b})"

    def _shift_by_31(self, op: ir.Op, a: str, b: str) -> str | None:
        """The dialect's own spelling, if the operation is such a shift, or a product that a compiler makes into one."""
        for place, (operand, other) in enumerate(zip(op.args, (b, a), strict=False)):
            low, high = self._ranges.of(operand)
            is_factor = op.name == "mul" and low % 2**64 in (2**31, 2**64 - 2**31)
            if low == high and (is_factor or (op.name, place, low) == ("shl", 1, 31)):
                shifted = self.call("shift_by_31", op.dtype, f"(u64){other}")
                return f"({c_type(op.dtype)})({'' if low in (31, 2**31) else '(u64)0 - '}{shifted})"
        return None

    def _division(self, op: ir.Op, a: str, b: str, wide: str) -> str:
        (lowest_a, _), (lowest_b, highest_b) = map(self._ranges.of, op.args)
        if lowest_b == highest_b > 0 and lowest_b.bit_count() == 1:
            mask = self.literal(op.dtype.type(lowest_b - 1), op.dtype)
            return f"({a} & {mask})" if op.name == "mod" else f"({a} >> {lowest_b.bit_length() - 1})"
        if lowest_b < 0:
            return self._helper(op.name, op.dtype, a, b)
        if lowest_b == 0:
            b = self._helper("max", op.dtype, b, "1")
        if lowest_a < 0:
            return self._helper(f"{op.name}_positive", op.dtype, a, b)
        return f"({c_type(op.dtype)})(({wide}){a} {'%' if op.name == 'mod' else '/'} ({wide}){b})"

    def _helper(self, name: str, dtype: DType, a: str, b: str) -> str:
        type_ = c_type(dtype)
        function = f"accel_{name}_{type_}"
        body = _HELPERS[name].format(T=type_, U=c_type(unsigned(dtype)))
        self.helpers[function] = (
            f"{self._dialect.syntax['helper']}{type_} {function}({type_} a, {type_} b) {{\n    {body}\n}}"
        )
        return f"{function}({a}, {b})"
