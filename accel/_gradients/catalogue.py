"""Finds the rule for an operation."""

from __future__ import annotations

from . import rules
from .entries import Point, Rule


def rule_for(name: str, point: Point) -> Rule | None:
    if name in ("apply", "update"):
        return rules.for_elementwise(point)
    if name.startswith(("linalg.", "fft.")):
        from . import linear_algebra

        return linear_algebra.RULES.get(name)
    return rules.RULES.get(name)
