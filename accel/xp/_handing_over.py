"""Gives the operations of `linalg` and `fft` to a library or to NumPy on the host, and raises their errors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from numpy.linalg import LinAlgError

from .._arrays import libraries
from .._arrays.allocation import allocate
from .._arrays.array import Array
from .._base.dtypes import DType
from .._base.layout import Shape
from .._copying import assign
from .._runtime import queues
from .._runtime.backend import Step
from ._shortcuts import Check

# The shape and dtype of each result.
Form = tuple[Shape, DType]
Forms = Sequence[Form]
# NumPy's words, which programs look for.
NOT_DEFINITE, SINGULAR = "Matrix is not positive definite", "Singular matrix"


def raise_if(failed: Array, failure: str) -> None:
    """Wait for flags: now, or at this place in each replay."""
    failed._backend.submit(Step("on_host", (Check(failed, functools.partial(LinAlgError, failure)),)))


def _into_new(
    name: str, work: Callable[[], object], sources: Sequence[Array], forms: Forms, waits: bool
) -> list[Array]:
    """As one step that names what it reads and writes, which a recording can keep and a profile can time."""
    backend = sources[0]._backend
    targets = [allocate(backend, *form) for form in forms]

    def store() -> None:
        results = work()
        for target, result in zip(targets, results if isinstance(results, tuple) else (results,), strict=True):
            assign(target, result)

    def submit() -> None:
        libraries.call_into(name, store, targets, sources)

    backend.on_host(submit) if waits else submit()
    return targets


def by_library(
    name: str, sources: Sequence[Array], forms: Forms, options: dict[str, object], waits: bool = False
) -> list[Array] | None:
    """The results, or None if the library declines. One that `waits` looks at its results, to raise an error."""
    backend, dtype = sources[0]._backend, sources[0]._dtype
    # Observers take a library's step for one that gives a single array.
    if (len(forms) == 1 or not queues.observers) and (operation := libraries.find(backend, name, dtype)):
        results: Any = operation(*sources, **options)
        return [*results] if isinstance(results, tuple) else [results]
    if unseen := libraries.offered(backend, name, dtype):
        return _into_new(f"xp.{name}", lambda: unseen(*sources, **options), sources, forms, waits)
    return None


def on_host(name: str, function: Callable[..., object], sources: Sequence[Array], forms: Forms) -> list[Array]:
    """The results of one of NumPy's functions on copies of the arrays."""
    return _into_new(f"xp.{name} (on the host)", lambda: function(*map(Array.to_numpy, sources)), sources, forms, True)
