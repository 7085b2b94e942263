"""`accel cache`."""

from __future__ import annotations

from typing import Annotated

import typer

from .. import _cache
from .._allocation import size_text
from .._errors import AccelError


def command(clear: Annotated[bool, typer.Option("--clear", help="Remove every compiled kernel.")] = False) -> None:
    """Show the disk cache of compiled kernels, or clear it."""
    if clear:
        _cache.trim(0)
    sizes = [size for _, size, _ in _cache.entries()]
    print(f"{_cache.folder()}: {len(sizes)} kernels, {size_text(sum(sizes))} of at most {size_text(_cache.limit())}")
    if clear and sizes:
        raise AccelError("some entries could not be removed; check the folder's permissions")
