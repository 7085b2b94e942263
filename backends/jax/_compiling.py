"""`jax.jit` with a bound on memory. XLA compiles for each shape, and JAX keeps every result, of over 1 MB each."""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

import jax

# After so many new compilations, all are dropped. Those that are still in use come back, and do not count again, so a
# program that cycles through more than this still ends up with all of its own.
MOST_NEW = 256
_MOST_REMEMBERED = 2048
# On a CPU a large program takes thousands of memory mappings. Linux allows 65,530 by default, and XLA then crashes.
MOST_MAPPINGS = 32_000


def _mappings() -> int:
    return Path("/proc/self/maps").read_bytes().count(b"\n") if sys.platform == "linux" else 0


class Compilations:
    def __init__(self) -> None:
        self.is_full = False
        self._functions: weakref.WeakSet[jax.stages.Wrapped] = weakref.WeakSet()
        # The hashes of the latest, oldest first, and how many have been added since the last drop.
        self._seen: dict[int, None] = {}
        self._new = 0
        self._lock = threading.Lock()

    def jit(self, function: Callable[..., object], **options: object) -> jax.stages.Wrapped:
        # JAX runs the Python only when it compiles, so other calls pay nothing for the count.
        @functools.wraps(function)
        def traced(*args: object, **keywords: object) -> object:
            self._note(hash((id(function), repr((args, keywords)))))
            return function(*args, **keywords)

        jitted = jax.jit(traced, **options)
        with self._lock:
            self._functions.add(jitted)
        return jitted

    def _note(self, key: int) -> None:
        with self._lock:
            if key not in self._seen:
                self._seen[key] = None
                self._new += 1
                self.is_full = self._new >= MOST_NEW or _mappings() > MOST_MAPPINGS
                if len(self._seen) > _MOST_REMEMBERED:
                    del self._seen[next(iter(self._seen))]

    def drop(self) -> None:
        """Not `jax.clear_caches`, which would drop the user's own too."""
        with self._lock:
            functions, self._new, self.is_full = list(self._functions), 0, False
        for jitted in functions:
            jitted.clear_cache()


compilations = Compilations()
jit = compilations.jit
