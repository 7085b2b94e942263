"""Puts a function that has its own rule on the tape."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from .. import xp
from .._arrays.array import Array, Guard
from .._base.errors import GradientError
from .._runtime.taping import heard_by, listener
from ..xp._operands import FLOATS
from . import trees
from .api import _conjugate, _derivative_for
from .constants import copied, is_weak, unseen
from .keeping import Entry
from .refusals import refusal
from .shadows import Shadows
from .storages import View
from .tape import Tape

_ARGUMENT = Guard("an argument of a function with its own gradient, which must not change it. Return a new array")


class _Custom(Entry):
    repeats, is_active = False, True

    def __init__(self, name: str, inputs: list[View | None], results: list[View], pull: Callable[..., Any]) -> None:
        self._name, self._inputs, self._pull = name, inputs, pull
        self.views, self.writes = [*results, *filter(None, inputs)], range(len(results))

    def run(self, arrays: Sequence[Array]) -> None:
        raise AssertionError("its results are kept")

    def push(self, arrays: Sequence[Array], shadows: Shadows) -> None:
        raise AssertionError("forward mode is refused at the call")

    def pull(self, arrays: Sequence[Array], shadows: Shadows) -> None:
        found = self._pull([shadows.take(self.views[k], is_last=True) for k in self.writes])
        for view, gradient in zip(self._inputs, found, strict=True):
            if (
                view
                and (adjoint := _derivative_for(view.hollow(), gradient, f"gradient from '{self._name}'")) is not None
            ):
                shadows.add(view, _conjugate(adjoint))


def by_rule(tape: Tape, name: str, args: Any, forward: Callable[[Any], Any], backward: Callable[..., Any]) -> Any:
    """`forward` takes `args` and gives a result and residuals. `backward` takes those and a cotangent, as in JAX."""
    if tape.mode == "forward":
        raise refusal(f"'{name}' has a rule for reverse mode only.", "Use accel.vjp or accel.grad.")
    leaves = trees.leaves(args)
    views = [tape.view(x) if type(x) is Array else None for x in leaves]
    inputs = [view if view and view.storage.part is not None else None for view in views]
    given = tape.quietly(trees.mapped, lambda x: float(x) if is_weak(x) else copied(x, _ARGUMENT), args)
    # The tape still sees its steps, and so refuses an active array that it reaches in another way.
    with heard_by(None):
        pair = forward(given)
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise GradientError(f"The forward rule of '{name}' must return the result and the residuals.")
    with heard_by(None):
        result, residuals = copied(pair[0]), copied(pair[1], _ARGUMENT)
    is_float = [type(x) is Array and x._dtype.kind in FLOATS for x in trees.leaves(result)]
    results = [x for x, wanted in zip(trees.leaves(result), is_float, strict=True) if wanted]
    # Neither holds a buffer.
    outline, argument_outline = trees.mapped(lambda _: None, result), trees.mapped(lambda _: None, args)
    dtypes = [x._dtype for x in results]

    def pull(adjoints: list[Array]) -> list[Any]:
        left = (xp.astype(_conjugate(x), dtype, copy=False) for x, dtype in zip(adjoints, dtypes, strict=True))
        found = backward(residuals, trees.refilled(outline, [next(left) if wanted else None for wanted in is_float]))
        if not isinstance(found, tuple | list) or len(found) != len(argument_outline):
            raise GradientError(
                f"The backward rule of '{name}' must return a tuple of {len(argument_outline)} gradients."
            )
        parts = zip(argument_outline, found, strict=True)
        return [x for like, part in parts for x in (trees.leaves(like) if part is None else trees.matched(like, part))]

    entry = _Custom(name, inputs, [*map(tape.view, results)], pull)
    tape.quietly(tape.note, entry, results, entry.views[: len(results)], lambda: None)
    return result


def tape_for(values: Any) -> Tape | None:
    """This thread's, if any of these arrays is active on it."""
    return tape if isinstance(tape := listener(), Tape) and tape.has_active(values) else None


def call(
    function: Callable[..., Any],
    rule: tuple[Callable[..., Any], Callable[..., Any]] | None,
    fixed: tuple[int, ...],
    args: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    if not (tape := tape_for([args, keywords])):
        return function(*args, **keywords)
    name = getattr(function, "__name__", "the function")
    if rule is None:
        raise refusal(f"'{name}' has no rule yet.", f"Call {name}.defvjp(forward, backward).")
    (bound := inspect.signature(function).bind(*args, **keywords)).apply_defaults()
    (forward, backward), args = rule, bound.args

    def run(varied: Any) -> Any:
        left = iter(varied)
        return forward(*(x if k in fixed else next(left) for k, x in enumerate(args)), **bound.kwargs)

    constants = unseen(copied, [args[k] for k in fixed])
    varied = tuple(x for k, x in enumerate(args) if k not in fixed)
    return by_rule(tape, name, varied, run, functools.partial(backward, *constants))
