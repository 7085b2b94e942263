"""Source text in two renderings: the kernel's, and its plain twin's. Their lines have the same numbers."""

import math
from typing import NamedTuple


class Text(NamedTuple):
    kernel: str
    twin: str


def same(source):
    return Text(source, source)


def fill(kernel, twin, *parts):
    """Put the parts into two templates."""
    return Text(kernel.format(*(part.kernel for part in parts)), twin.format(*(part.twin for part in parts)))


def both(template, *parts):
    return fill(template, template, *parts)


def converter(type_):
    """The twin's function that gives a value this type. A weak integer keeps its value, or faults."""
    return "weak" if type_.weak and type_.kind == "i" else type_.dtype


def rounded(type_, text):
    """The conversion that a kernel leaves unsaid, and its twin spells out."""
    return fill("{}", f"{converter(type_)}({{}})", text)


def fitted(type_, text):
    """A weak integer that takes a type, and faults if it does not fit."""
    return fill("{}", f"fit('{type_.dtype}', {{}})", text)


def cast(type_, text):
    return fill(f"accel.{type_.dtype}({{}})", f"{type_.dtype}({{}})", text)


def number(value):
    source = repr(value) if math.isfinite(value) else repr(value).replace("inf", "math.inf").replace("nan", "math.nan")
    return same(f"({source})" if source.startswith("-") else source)


def joined(parts):
    return both(", ".join(["{}"] * len(parts)), *parts)


def indented(lines):
    return [both("    {}", line) for line in lines]
