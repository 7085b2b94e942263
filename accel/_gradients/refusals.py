"""Errors that point at the user's line."""

from __future__ import annotations

import linecache
import os
import sys
import types

from .._base.errors import GradientError
from .._base.locations import Location

CURE = "Pass it through accel.stop_gradient, or give the rule yourself with accel.custom_vjp."
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _users_frame() -> tuple[types.FrameType, str]:
    """With the function of accel's that it called."""
    frame, called = sys._getframe(), ""
    while frame.f_back and frame.f_code.co_filename.startswith((_PACKAGE, "<launch of")):
        frame, called = frame.f_back, frame.f_code.co_name
    return frame, called


def what_was_called() -> str:
    return _users_frame()[1]


def refusal(problem: str, cure: str = CURE) -> GradientError:
    frame, _ = _users_frame()
    file, line = frame.f_code.co_filename, frame.f_lineno
    where = Location(file, line, linecache.getline(file, line).strip(), f"'{frame.f_code.co_name}'")
    return GradientError(f"{where.describe()}\n{problem} {cure}")
