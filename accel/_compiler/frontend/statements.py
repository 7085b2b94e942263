"""Statements: assignments, branches and loops."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._base.dtypes import UINT64
from ..._language.source import assigned_names, interpret
from .. import ir
from . import arithmetic, debugging, memory, overloads
from .context import Context
from .expressions import condition, operator_name
from .flow import Carried, Join, Knowledge, branch
from .values import ArrayRef, Generator, Range, Refusal, Scalar, Type, describe


def unpack(cx: Context, target: ast.expr, value: Any, bind: Callable[[str, Any], None]) -> None:
    if isinstance(target, ast.Name):
        if isinstance(value, ArrayRef) and value.memory.name in ("shared", "private"):
            value.memory.name = target.id
        bind(target.id, value)
    elif isinstance(target, ast.Subscript):
        overloads.assign_subscript(cx, cx.evaluate(target.value), cx.evaluate(target.slice), value)
    elif isinstance(target, ast.Tuple | ast.List):
        for inner, item in _pairs(cx, target.elts, value):
            unpack(cx, inner, item, bind)
    else:
        raise Refusal(
            "A kernel cannot set an attribute. Make a new record with ._replace(...) or dataclasses.replace(...), "
            "or store into an array."
        )


def _pairs(cx: Context, targets: list[ast.expr], value: Any) -> list[tuple[ast.expr, Any]]:
    stars = [position for position, target in enumerate(targets) if isinstance(target, ast.Starred)]
    if isinstance(value, ArrayRef) and value.ndim and not stars:
        value = memory.unpacked_row(cx, value, len(targets))
    items = cx.items(value)
    if stars and len(items) >= len(targets) - 1:
        start, stop = stars[0], stars[0] + len(items) - len(targets) + 1
        items = (*items[:start], items[start:stop], *items[stop:])
    if len(items) != len(targets):
        raise Refusal(
            f"This unpacks {describe(value)} into {len(targets)} names. Give one name for each item. "
            "An id has one for each axis of the launch's grid, and a shape one for each axis of its array."
        )
    return [(t.value if isinstance(t, ast.Starred) else t, item) for t, item in zip(targets, items, strict=True)]


def _assign(cx: Context, node: ast.Assign) -> None:
    value = cx.evaluate(node.value)
    for target in node.targets:
        unpack(cx, target, value, cx.frame.assign)


def _annotated(cx: Context, node: ast.AnnAssign) -> None:
    if node.value is None:
        return
    value = cx.evaluate(node.value)
    try:
        annotation = interpret(cx.evaluate(node.annotation))
    except Refusal:
        # Python does not evaluate a local's annotation, so it may be anything that a type checker takes.
        annotation = interpret(None)
    if annotation.kind == "float":
        value = cx.convert(value, cx.float_type(value))
    unpack(cx, node.target, cx.annotated(value, annotation, f"'{ast.unparse(node.target)}'"), cx.frame.assign)


def _augmented(cx: Context, node: ast.AugAssign) -> None:
    operate, target = partial(overloads.operate, cx, operator_name(node.op), in_place=True), node.target
    if isinstance(target, ast.Subscript):
        container, index = cx.evaluate(target.value), cx.evaluate(target.slice)
        value = operate(overloads.subscript(cx, container, index), cx.evaluate(node.value))
        overloads.assign_subscript(cx, container, index, value)
    else:
        unpack(cx, target, operate(cx.evaluate(target), cx.evaluate(node.value)), cx.frame.assign)


def _if(cx: Context, node: ast.If) -> None:
    branch(cx.frame, condition(cx, node.test), partial(cx.execute, node.body), partial(cx.execute, node.orelse))


def _return(cx: Context, node: ast.Return) -> None:
    value = node.value and cx.evaluate(node.value)
    if value is not None and cx.frame.is_kernel:
        raise Refusal("A kernel returns nothing. Store the result in an array that you pass to it.")
    annotation = cx.frame.source.annotations.get("return")
    if annotation and annotation.kind == "dtype":
        value = cx.annotated(value, annotation, "The result")
    # A loop never sees what a generator returns.
    cx.frame.returns.jump(None if cx.frame.consume else value)


def _trip(
    cx: Context, node: ast.For | ast.While, on_break: Callable[[], None], on_continue: Callable[[], None]
) -> None:
    cx.frame.loops.append((on_break, on_continue))
    cx.execute(node.body)
    cx.frame.loops.pop()


def _after_loop(cx: Context, node: ast.For | ast.While, carried: Carried, breaks: Join) -> None:
    if cx.frame.reachable:
        carried.load(after=True)
        cx.execute(node.orelse)
    breaks.arrive()


def _loop(
    cx: Context,
    node: ast.For | ast.While,
    enter: Callable[[Any, Callable[[], None]], None],
    bounds: tuple[ir.Value, ...] = (),
    unroll: int | None = None,
) -> None:
    """Translate a run-time loop. `enter` starts a trip, given the counter and the way to leave the loop instead."""
    frame, loop = cx.frame, ir.Loop(ir.Label("break"), ir.Label("continue"), [], unroll=unroll)
    # With an `else` clause, `break` must get past it.
    breaks = Join(frame)
    with cx.into([]) as whole:
        carried = Carried(
            frame, node, assigned_names(*node.body, node.test if isinstance(node, ast.While) else node.target)
        )
        exits = Join(frame, loop.label)

        def leave() -> None:
            carried.save(leaves_while=not bounds)
            exits.jump()

        def repeat() -> None:
            carried.save()
            frame.jump(loop.next)

        with cx.into(loop.body):
            carried.load()
            if bounds:
                # Made after the joins, which take any older value to outlive the loop.
                loop.counter = cx.new_op("counter", bounds[0].dtype, *bounds)
                exits.pass_by(carried.names)
            enter(loop.counter, leave)
            _trip(cx, node, breaks.jump if node.orelse else leave, repeat)
            if frame.reachable:
                carried.save()
        exits.close(loop)
        _after_loop(cx, node, carried, breaks)
    breaks.close_block(whole)


def _while(cx: Context, node: ast.While) -> None:
    _loop(cx, node, lambda _, leave: branch(cx.frame, condition(cx, node.test), lambda: None, leave))


def _for_range(cx: Context, node: ast.For, span: Range) -> None:
    """The variable is a weak integer, as Python's is; but nothing signed holds a uint64, which stays one."""
    beyond = any(cx.type_of(bound).dtype == UINT64 for bound in (span.start, span.stop))
    type_ = (
        cx.common_type(*(b for b in (span.start, span.stop) if cx.type_of(b).dtype == UINT64))
        if beyond
        else cx.weak_int
    )
    for bound in (span.start, span.stop) if beyond else ():
        cx.check(arithmetic.compare(cx, "ge", bound, 0), "a range of uint64 has the negative bound {}", bound)
    bounds = [cx.operand(span.start, type_), cx.operand(span.stop, type_)]
    if isinstance(span.step, Scalar) or span.step != 1:
        cx.check(arithmetic.compare(cx, "ne", span.step, 0), "the step of a range is zero")
        step = cx.convert(span.step, Type(UINT64, weak=True)) if cx.type_of(span.step).dtype == UINT64 else span.step
        bounds.append(cx.operand(step, None if beyond and cx.type_of(step).dtype == UINT64 else cx.weak_int))

    def enter(counter: ir.Op, leave: Callable[[], None]) -> None:
        counter.attribute = ir.Mode.BACKWARDS if span.backwards else None
        unpack(cx, node.target, type_.of(counter), cx.frame.assign)

    _loop(cx, node, enter, tuple(bounds), span.unroll_by)


def _for_unrolled(cx: Context, node: ast.For, items: tuple[Any, ...]) -> None:
    frame = cx.frame

    def bind(name: str, value: Any) -> None:
        frame.names[name] = value

    breaks = Join(frame)
    with cx.into([]) as whole:
        for item in items:
            if not frame.reachable:
                break
            continues = Join(frame)
            with cx.into([]) as trip:
                unpack(cx, node.target, item, bind)
                _trip(cx, node, breaks.jump, continues.jump)
                continues.arrive()
            continues.close_block(trip)
        cx.execute(node.orelse)
        breaks.arrive()
    breaks.close_block(whole)


def _for_generator(cx: Context, node: ast.For, generator: Generator) -> None:
    """The loop's body takes the place of each `yield`. Its names live in variables, whatever the generator does."""
    cx.take(generator)
    frame, breaks = cx.frame, Join(cx.frame)
    with cx.into([]) as whole:
        carried = Carried(frame, node, assigned_names(*node.body, node.target))
        exits, before = Join(frame), dict(frame.names)

        def consume(value: Any) -> bool:
            frame.names, frame.reachable = dict(before), True
            ends = Join(frame, merges_names=False)

            def end_at(join: Join) -> None:
                carried.save()
                join.jump()

            with cx.into([]) as trip:
                carried.load()
                unpack(cx, node.target, value, frame.assign)
                _trip(cx, node, breaks.jump if node.orelse else partial(end_at, exits), partial(end_at, ends))
                if frame.reachable:
                    end_at(ends)
            ends.close_block(trip)
            return frame.reachable

        with cx.into([]) as body:
            runs_out = cx.iterate(generator, frame.known.generators.setdefault(carried.loop, Knowledge()), consume)
        frame.names = before
        if runs_out:
            exits.pass_by(carried.names)
        exits.close(ir.Block(exits.label, body))
        _after_loop(cx, node, carried, breaks)
    breaks.close_block(whole)


def _expression(cx: Context, node: ast.Expr) -> None:
    frame, inner = cx.frame, node.value
    if not (frame.consume and isinstance(inner, ast.Yield | ast.YieldFrom)):
        cx.evaluate(inner)
    elif isinstance(inner, ast.Yield):
        frame.reachable = frame.consume(inner.value and cx.evaluate(inner.value))
    else:
        _for(cx, _as_loop(inner))


@functools.lru_cache(maxsize=1024)
def _as_loop(node: ast.YieldFrom) -> ast.For:
    """A loop is known by its node, so each `yield from` keeps one."""
    name = f"yielded_{node.lineno}_{node.col_offset}"
    step = ast.Expr(ast.Yield(ast.Name(name, ast.Load())))
    return ast.fix_missing_locations(
        ast.copy_location(ast.For(ast.Name(name, ast.Store()), node.value, [step], []), node)
    )


def _for(cx: Context, node: ast.For) -> None:
    iterable = cx.evaluate(node.iter)
    if overloads.defines(iterable, "__iter__"):
        iterable = overloads.invoke(cx, iterable, "__iter__")
    if isinstance(iterable, Range):
        _for_range(cx, node, iterable)
    elif isinstance(iterable, Generator):
        _for_generator(cx, node, iterable)
    else:
        _for_unrolled(cx, node, cx.items(iterable))


HANDLERS: dict[type, Callable[[Context, Any], Any]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Assert: debugging.assert_statement,
    ast.If: _if,
    ast.While: _while,
    ast.For: _for,
    ast.Return: _return,
    ast.Break: lambda cx, node: cx.frame.loops[-1][0](),
    ast.Continue: lambda cx, node: cx.frame.loops[-1][1](),
    ast.Expr: _expression,
    ast.Pass: lambda cx, node: None,
}
