"""The options that the algorithms' commands share, and the checks on their values."""

from __future__ import annotations

import enum
import math
import re
from typing import Annotated

import typer

BackendOption = Annotated[
    str | None, typer.Option(help="A name from `accel devices`. Default: ACCEL_BACKEND, or the fastest that works.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
MpiOption = Annotated[bool, typer.Option("--mpi", help="Share the work among the ranks that mpiexec started.")]


class Precision(enum.StrEnum):
    float32 = "float32"
    float64 = "float64"


def require_finite(value: float | None, flag: str) -> None:
    """Typer's bounds let NaN through."""
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("this is not a finite number", param_hint=flag)


def parse_sides(text: str, count: int, flag: str, form: str) -> tuple[int, ...]:
    """So many lengths with an x between them, or one for all. `form` says what is expected, for the message."""
    sides = re.split(r"\s*[xX\u00d7*,]\s*", text.strip())
    if len(sides) not in (1, count) or not all(re.fullmatch("[0-9]{1,30}", side) and int(side) for side in sides):
        raise typer.BadParameter(f"{text!r} is not {form}, or one side", param_hint=flag)
    return tuple(map(int, sides)) * (count // len(sides))
