"""Moves float64 arithmetic on arguments and constants to the host, which does it once and not in every thread.

Most GPUs are slow at float64, and some have none. In a large launch, the host also works out the round keys of a
generator that draws in a loop: NVIDIA's compiler would add them up again on each trip, to save registers.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64
from .. import ir
from ..ir.arithmetic import Arithmetic

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# Python spells these as the kernel means them, for floats and bools. They are quick, and cannot raise.
_FLOAT_TEXTS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    "neg": "-{0}",
    "fabs": "abs({0})",
    "select": "{1} if {0} else {2}",
}
# By the operation and the types of its first operand and its result: what cuts a seed into words, and adds to them.
_KEY_TEXTS = {
    ("add", UINT32, UINT32): "({0} + {1}) & 0xFFFFFFFF",
    ("shr", UINT64, UINT64): "{0} >> ({1} & 63)",
    **dict.fromkeys((("cast", dtype, UINT32) for dtype in (INT32, INT64, UINT64)), "{0} & 0xFFFFFFFF"),
    **dict.fromkeys((("cast", dtype, UINT64) for dtype in (INT32, INT64)), "{0} & 0xFFFFFFFFFFFFFFFF"),
}
# Each costs every launch some 50 ns, and perhaps a parameter.
_MOST_HOISTED = 24


def _evaluate(op: ir.Op, *numbers: float) -> Any:
    """An operation on Python's numbers, with the result that a device would give."""
    reference = ir.OPERATIONS[op.name].reference
    assert reference
    with np.errstate(all="ignore"):
        return reference(Arithmetic(), op, *(arg.dtype.type(n) for arg, n in zip(op.args, numbers, strict=True))).item()


def _key_text(op: ir.Op) -> str | None:
    return _KEY_TEXTS.get((op.name, op.args[0].dtype, op.dtype)) if op.args else None


def python_text(op: ir.Op, operands: list[str], keep: Callable[[object], str]) -> str:
    """The Python for an operation. `keep` names an object for it."""
    dtypes = tuple(arg.dtype for arg in op.args)
    general = f"{keep(_evaluate)}({keep(op)}, {', '.join(operands)})"
    if text := _key_text(op):
        return text.format(*operands)
    if op.name in _FLOAT_TEXTS and dtypes[-1] == FLOAT64:
        return _FLOAT_TEXTS[op.name].format(*operands)
    if op.name == "div" and op.dtype == FLOAT64:
        return f"{operands[0]} / {operands[1]} if {operands[1]} else {general}"
    if op.name == "sqrt" and op.dtype == FLOAT64:
        return f"{keep(math.sqrt)}({operands[0]}) if {operands[0]} >= 0 else {general}"
    if op.name == "cast" and op.dtype == FLOAT64 and dtypes[0] != FLOAT32:
        return f"float({operands[0]})"
    # A float is rounded to float32 when the launch is packed.
    return operands[0] if op.name == "cast" and (dtypes[0], op.dtype) == (FLOAT64, FLOAT32) else general


def _is_quick(op: ir.Op) -> bool:
    dtypes = [value.dtype for value in (*op.args[-1:], op)]
    if op.name == "cast":
        return dtypes == [FLOAT64, FLOAT32] or (op.dtype == FLOAT64 and dtypes[0] != FLOAT32)
    return dtypes[0] == FLOAT64 and op.name in (*_FLOAT_TEXTS, "div", "sqrt")


def _round_keys(kernel: ir.Kernel) -> set[object]:
    """The sums of words that are mixed into a product of words in a loop, if the launch is large."""
    loops: ir.Body = [node for node in ir.walk(kernel.body) if isinstance(node, ir.Loop) and kernel.is_large]
    ops = [node for node in ir.walk(loops) if isinstance(node, ir.Op)]
    if not any(op.name in ("multiply_words", "multiply_high") for op in ops):
        return set()
    return {arg for op in ops if op.name == "xor" for arg in op.args if isinstance(arg, ir.Op) and arg.name == "add"}


def hoist(kernel: ir.Kernel, everything: bool) -> None:
    """With `everything`, all that the host can do for a float64; else only a little, and only what is quick."""
    inputs: dict[ir.Value, ir.Input] = {}
    # An unrolled loop repeats a formula.
    formulas: dict[Any, ir.Input] = {}

    def known(value: ir.Value) -> bool:
        if isinstance(value, ir.Input):
            return not value.traced and value.role != "report"
        return isinstance(value, ir.Constant) or value in inputs

    keys = _round_keys(kernel)
    most = _MOST_HOISTED * (2 if keys else 1)
    for op in kernel.ops():
        is_wanted = everything or _is_quick(op) or (keys and _key_text(op))
        if op.name in ir.HOST_OPERATIONS and all(map(known, op.args)) and is_wanted:
            args = tuple(inputs.get(arg, arg) for arg in op.args)
            key = op.name, op.dtype, *((a.dtype, a.value.tobytes()) if isinstance(a, ir.Constant) else a for a in args)
            if key in formulas or everything or len(formulas) < most:
                formula = dataclasses.replace(op, args=args)
                inputs[op] = formulas.setdefault(key, ir.Input(op.dtype, "computed", name=op.hint, formula=formula))

    # The device goes on doing what involves no float64 and is no round key.
    involved: set[ir.Value] = set()
    for value in inputs:
        assert isinstance(value, ir.Op)
        if value in keys or any(arg.dtype == FLOAT64 or arg in involved for arg in (value, *value.args)):
            involved.add(value)

    def replaced(value: ir.Value) -> ir.Value:
        return inputs[value] if value in involved else value

    for node in ir.walk(kernel.body) if involved else ():
        if isinstance(node, ir.Assign):
            node.value = replaced(node.value)
        elif isinstance(node, ir.If):
            node.condition = replaced(node.condition)
        elif user := node if isinstance(node, ir.Op) else getattr(node, "counter", None):
            user.args = tuple(map(replaced, user.args))
