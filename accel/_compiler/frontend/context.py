"""What the translation of a statement or an expression may ask of the translator."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from ..._language.source import Annotation
from .captures import Captures
from .conversions import Converter
from .flow import Frame, Knowledge
from .values import Generator


class Context(Converter):
    frame: Frame
    captures: Captures

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Any: ...

    @abstractmethod
    def condition(self, node: ast.expr) -> Any: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def take(self, generator: Generator) -> None:
        """Claim a generator, which can be gone through only once."""

    @abstractmethod
    def iterate(self, generator: Generator, known: Knowledge, consume: Callable[[Any], bool]) -> bool:
        """Inline a generator, with `consume` at each `yield`. Both say whether their end can be reached."""

    @abstractmethod
    def unpack(self, target: ast.expr, value: Any, bind: Callable[[str, Any], None]) -> None: ...

    @abstractmethod
    def annotated(self, value: Any, annotation: Annotation, what: str) -> Any: ...

    @abstractmethod
    def require_callable(self, function: Any) -> None: ...
