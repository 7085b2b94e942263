"""Other ways to write an operation in OpenCL C, for drivers that get the usual one wrong. `_quirks.py` says which."""

from __future__ import annotations

import itertools

from accel._compiler.emit.tables import Tables
from accel._compiler.ir import FLOAT_FUNCTIONS

_SINGLE_INSTRUCTIONS = {"copysign", "fabs", "sqrt"}


def hide_arguments(tables: Tables) -> None:
    """By empty assembly, since LLVM sees through a volatile variable. `sincos` becomes two such calls."""
    del tables.operations["sincos"]
    for name, bits in itertools.product(sorted(FLOAT_FUNCTIONS.keys() - _SINGLE_INSTRUCTIONS), (32, 64)):
        letters = "ab"[: FLOAT_FUNCTIONS[name]]
        signature = f"f{bits} accel_{name}_f{bits}({', '.join(f'f{bits} {letter}' for letter in letters)})"
        hiding = "".join(f'__asm__("" : "+r"({letter})); ' for letter in letters)
        tables.helper(f"{name}.float{bits}", signature, f"{hiding}return {name}({', '.join(letters)});")


def hide_zeros(tables: Tables) -> None:
    """A launch has at least one group, but the compiler does not know that."""
    tables.helper("zero.float32", "f32 accel_zero(f32 a)", "return as_float(as_uint(a) | (get_num_groups(0) == 0));")


def keep_zeros_unsigned(tables: Tables) -> None:
    signature = "f32 accel_unsigned_zero(f32 a, int nonzero)"
    tables.helper("unsigned_zero.float32", signature, "return as_float(as_uint(a) & -nonzero);")


def select_bytes_by_call(tables: Tables) -> None:
    tables.operations["select.int8"] = "select((i8){2}, (i8){1}, (i8){0})"


def reduce_gamma(tables: Tables) -> None:
    """By Γ(x + 1) = x Γ(x), to an argument whose `lgamma` is small. Beyond 36 the result is out of range."""
    body = """
    f32 factor = 1;
    if (fabs(a) < 36) {
        while (a > 2) factor *= --a;
        while (a < -1) factor *= a++;
    }
    return a < 0 ? tgamma(a) / factor : tgamma(a) * factor;
"""
    tables.helper("tgamma.float32", "f32 accel_tgamma(f32 a)", body)
