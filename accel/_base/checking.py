"""Whether launches run in checked mode."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from enum import IntEnum


class Checks(IntEnum):
    OFF = 0
    ON = 1
    NAN = 2


def _from_environment() -> Checks:
    text = os.environ.get("ACCEL_CHECK", "").strip().lower()
    return Checks.OFF if text in ("", "0", "false", "no", "off") else Checks.NAN if text == "nan" else Checks.ON


# Outside any `with checked()`. The pytest plugin sets it too.
default = _from_environment()
scoped: ContextVar[Checks] = ContextVar("accel.checked")


def current() -> Checks:
    return scoped.get(default)


@contextlib.contextmanager
def checked(enabled: bool = True, *, nan: bool = False) -> Iterator[None]:
    """Check this thread's launches inside the block, and raise `KernelFault` at the first fault.

    Every backend checks indices, arithmetic and asserts, and with `nan` also that no NaN is stored. The numpy
    backend finds races, divergent barriers, reads of unwritten memory and overflow in weak integers as well.
    """
    token = scoped.set(Checks.OFF if not enabled else Checks.NAN if nan else Checks.ON)
    try:
        yield
    finally:
        scoped.reset(token)
