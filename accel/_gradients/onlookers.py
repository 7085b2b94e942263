"""A tape follows one thread. What other threads compute from its active arrays is marked, so that it can be refused."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._arrays.array import Array
from .._runtime.taping import Listener, heard_by
from . import trees
from .storages import Storages


class Onlooker(Listener):
    def __init__(self, storages: Storages) -> None:
        self._storages = storages
        # The buffers, by their ids.
        self.tainted: dict[int, object] = {}

    def call(self, name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        with heard_by(None):
            if not any(self._is_marked(x) for x in trees.leaves([args, options]) if type(x) is Array):
                return function(*args, **options)
            result, written = None, args[:1] if name in ("copy", "fill") else ()
            if name == "launch":
                written = args[0]._plans.launch(args[0]._grid, args[0]._arguments(args[1:], options))
            else:
                result = function(*args, **options)
        for x in trees.leaves([result, written]):
            if type(x) is Array and x._dtype.kind not in "biu":
                self.tainted[id(x._buffer)] = x._buffer
        return result

    def _is_marked(self, x: Array) -> bool:
        return self._storages.is_active(x) or id(x._buffer) in self.tainted
