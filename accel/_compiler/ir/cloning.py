"""Copies of IR that share no operation, variable or label with the original."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ..._base.locations import Location
from . import nodes as ir
from .builder import Builder

_T = TypeVar("_T")


class Cloner:
    """Appends copies to a builder's body. `copies` maps each original to its copy, or to what is to take its place."""

    def __init__(
        self,
        builder: Builder,
        copies: dict[Any, Any] | None = None,
        moved: Callable[[Location], Location] = lambda where: where,
    ) -> None:
        self.builder, self.copies, self._moved = builder, copies or {}, moved

    def of(self, original: _T) -> _T:
        copy: _T = self.copies.get(original, original)
        return copy

    def copy_of(self, op: ir.Op) -> ir.Op:
        attribute, builder = op.attribute, self.builder
        if isinstance(attribute, ir.Access):
            attribute = ir.Access(self.of(attribute.memory), attribute.width, attribute.operation)
        elif isinstance(attribute, ir.Variable):
            attribute = self.of(attribute)
        builder.where = self._moved(op.where)
        copy = self.copies[op] = builder.new_op(op.name, op.dtype, *map(self.of, op.args), attribute=attribute)
        copy.hint, copy.weak, copy.pinned = op.hint, op.weak, op.pinned
        return copy

    def operation(self, op: ir.Op) -> None:
        """A pass overrides this, to append something else."""
        self.builder.body.append(self.copy_of(op))

    def _label(self, label: ir.Label) -> ir.Label:
        self.copies[label] = copy = ir.Label(label.kind)
        return copy

    def cloned(self, body: ir.Body) -> ir.Body:
        with self.builder.into([]) as copy:
            self.append(body)
        return copy

    def append(self, body: ir.Body) -> None:
        add = self.builder.body.append
        for node in body:
            match node:
                case ir.Op():
                    self.operation(node)
                case ir.Declare(variable):
                    self.copies[variable] = ir.Variable(variable.dtype, variable.hint)
                    add(ir.Declare(self.of(variable)))
                case ir.Assign(variable, value):
                    add(ir.Assign(self.of(variable), self.of(value)))
                case ir.Jump(label):
                    add(ir.Jump(self.of(label)))
                case ir.If(condition, then, otherwise):
                    add(ir.If(self.of(condition), self.cloned(then), self.cloned(otherwise)))
                case ir.Block(label, inner):
                    add(ir.Block(self._label(label), self.cloned(inner)))
                case ir.Loop(label, following, inner, counter, unroll, independent, strided):
                    labels, counter = (self._label(label), self._label(following)), counter and self.copy_of(counter)
                    add(ir.Loop(*labels, self.cloned(inner), counter, unroll, independent, strided))
