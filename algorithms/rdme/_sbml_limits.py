"""Refuses the SBML that would take libSBML down as it reads, above all by a recursion that overflows the stack."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from xml.etree import ElementTree

import accel

MOST_DEPTH = 200
# libSBML stores a long sum as a deep tree, so this bounds that depth too.
MOST_TERMS = 2000


def _parse(text: str, is_package: Callable[[str], bool]) -> ElementTree.Element:
    if "<!DOCTYPE" in text:
        raise accel.InputError("SBML has no DOCTYPE; remove it")
    depth = 0
    try:
        for event, element in ElementTree.iterparse(io.StringIO(text), ("start", "end", "start-ns")):
            if event == "start-ns":
                # libSBML finds a package by its name as well as by its address, and aborts on one without a level.
                if is_package(name := element[1]) and "/" not in name:
                    raise accel.InputError(f"the namespace {name!r} is only a package's name; give its whole address")
                continue
            depth += 1 if event == "start" else -1
            if depth > MOST_DEPTH:
                raise accel.InputError(f"the elements are nested deeper than the limit of {MOST_DEPTH}")
            root: ElementTree.Element = element
    except ElementTree.ParseError as error:
        cause = str(error).partition(": line")[0]
        raise accel.InputError(f"this is not valid SBML: {cause}", line=error.position[0]) from None
    return root


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def check(text: str, is_package: Callable[[str], bool]) -> None:
    root = _parse(text, is_package)
    functions = {each.get("id"): each for each in root.iter() if _name(each) == "functionDefinition"}
    known: dict[str, int] = {}

    def terms(node: ElementTree.Element) -> int:
        """At least as many as the formula has once its functions are written out."""
        parts = [terms(child) for child in node if _name(child) not in ("notes", "annotation")]
        called = (node[0].text or "").strip() if _name(node) == "apply" and parts else ""
        if called in functions and called not in known:
            known[called] = terms(functions[called])
        return min(max(1 + sum(parts), known.get(called, 0) * max(parts, default=1)), MOST_TERMS + 1)

    try:
        sizes = [terms(each) for each in root.iter() if _name(each) == "math"]
    except RecursionError:
        raise accel.InputError("a function calls itself, or the calls are nested too deeply") from None
    # Level 1 has formulas as text.
    sizes += [len(re.findall(r"\w+|\S", each.get("formula", ""))) for each in root.iter()]
    if max(sizes) > MOST_TERMS:
        raise accel.InputError(f"with its functions written out, a formula is past the limit of {MOST_TERMS:,} terms")
