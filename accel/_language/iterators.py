"""Python's and NumPy's iterators, for lengths that are known only at run time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .helpers import function


@function
def product(spans: Any, chosen: Any = ()) -> Iterator[Any]:
    if len(spans) == 0:
        yield chosen
    else:
        for item in spans[0]:
            yield from product(spans[1:], (*chosen, item))


@function
def counted(items: Any, count: Any) -> Iterator[Any]:
    for item in items:
        yield count, item
        count += 1
