"""Holds back Ctrl-C while notes run. Stopped half way, they would leave arrays with no values."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at 5 µs a call.
import threading

_arrived: list[int] = []


def _note(number: int, _: object) -> None:
    """A second Ctrl-C is not held back."""
    _arrived.append(number)
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)


def hold() -> bool:
    """Whether `release` must follow. Only the main thread gets signals, and a program's own handler is left alone."""
    is_usual = _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
    if not (is_usual and threading.get_ident() == threading.main_thread().ident):
        return False
    _arrived.clear()
    _signal.signal(_signal.SIGINT, _note)
    return True


def release() -> None:
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    if _arrived:
        raise KeyboardInterrupt
