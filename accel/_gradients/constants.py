"""Differentiated numbers, and the way to make any value a constant again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._arrays.array import VALUE, Array, Guard
from .._copying import duplicate
from .._runtime import queues
from .._runtime.taping import Listener, heard_by
from . import trees

# On the 0-d array that stands for a differentiated Python float. Like that, it takes the dtype of what it meets.
WEAK = Guard(VALUE.refusal.replace("a value:", "a differentiated number, and so a value:"))


def is_weak(value: Any) -> bool:
    return type(value) is Array and value._guard is WEAK and not value._shape


def copied(tree: Any, guard: Guard | None = None) -> Any:
    def copy(x: Any) -> Any:
        if type(x) is not Array:
            return x
        return duplicate(x, x._dtype) if guard is None else duplicate(x, x._dtype)._guarded(guard)

    return trees.mapped(copy, tree)


def unseen(function: Callable[..., Any], *args: Any) -> Any:
    """For work that only reads, and whose results are constants to every tape."""
    with (
        heard_by(None),
        queues.observed_by(*(each for each in queues.own_observers() if each.defers or not isinstance(each, Listener))),
    ):
        return function(*args)


def stop_gradient(x: Any) -> Any:
    # A number that was differentiated is a plain one again.
    return unseen(trees.mapped, lambda each: float(each) if is_weak(each) else copied(each), x)
