"""`custom_vjp`, for functions and helpers. It loads no more until a gradient is taken."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._language.helpers import Function, as_helper
from .._runtime.taping import listener, listeners


class _CustomFunction:
    def __init__(self, function: Callable[..., Any], fixed: tuple[int, ...]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._fixed = function, fixed
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        self._rule = fwd, bwd

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if not (listeners and listener()):
            return self._function(*args, **keywords)
        from .own_rules import call

        return call(self._function, self._rule, self._fixed, args, keywords)


def _custom_helper(helper: Function, fixed: tuple[int, ...]) -> Function:
    own = Function(helper._definition.python)

    def defvjp(fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        own._rule = as_helper(fwd), as_helper(bwd), fixed

    own.defvjp = defvjp  # type: ignore[attr-defined]
    return own


def custom_vjp(fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> Any:
    """A function or helper whose gradient is given by `.defvjp(fwd, bwd)`, as in JAX.

    `fwd` takes its arguments, and returns its result and any residuals. `bwd` takes the arguments that
    `nondiff_argnums` names, the residuals and the result's cotangent, and returns a tuple with a gradient or None for
    each other argument.
    """
    fixed = tuple(sorted(nondiff_argnums))
    return _custom_helper(fun, fixed) if isinstance(fun, Function) else _CustomFunction(fun, fixed)
