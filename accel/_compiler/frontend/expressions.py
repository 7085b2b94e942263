"""Expressions. Operands run once, from left to right."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import enum
import functools
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._base import records
from ..._language.helpers import Function, as_helper
from ..._language.source import assigned_names
from ..._language.vectors import Matrix, Vector
from .. import ir
from . import arithmetic, casts, debugging, indexing, library, overloads, standard, tensors
from .captures import is_plain
from .context import Context
from .flow import UNSET, branch
from .values import (
    ArrayRef,
    Complex,
    Generator,
    Method,
    Range,
    Refusal,
    Scalar,
    Tensor,
    describe,
    is_array,
    is_complex,
    is_constant,
    is_number,
    is_record,
)

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "shl",
    ast.RShift: "shr",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.MatMult: "matmul",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_UNARY: dict[type, str] = {ast.UAdd: "__pos__", ast.USub: "__neg__", ast.Invert: "__invert__"}
_BUILT_IN_METHOD = types.MethodDescriptorType | types.WrapperDescriptorType
_OF_NUMBERS = ("dtype", "real", "imag", "conjugate", "conj", "astype")
_OF_ARRAYS = {"shape", "ndim", "size", "dtype", "T", "real", "imag", *library.METHODS}
Thunk = Callable[[], Any]


def _name(cx: Context, node: ast.Name) -> Any:
    frame = cx.frame
    if node.id in frame.names or node.id in frame.source.assigned:
        return frame.read(node.id)
    return _plain(cx.captures.name(frame.source.definition.python, node.id))


def _plain(value: Any) -> Any:
    """A Python object in the form that the front end uses for it."""
    if isinstance(value, range):
        return Range(value.start, value.stop, value.step)
    if isinstance(value, types.MethodType) and isinstance(value.__func__, Function):
        return Method(value.__func__, value.__self__)
    return value


def _attribute(cx: Context, node: ast.Attribute) -> Any:
    owner, name = cx.evaluate(node.value), node.attr
    if name.startswith("__"):
        # Within a class, Python has put the class's name in front.
        known = cx.frame.source.definition.python.__code__.co_names
        name = name if name in known else next((each for each in known if each.endswith(name)), name)
    is_vector = isinstance(owner, Vector) and not hasattr(type(owner), name) and name in _OF_ARRAYS
    if isinstance(owner, ArrayRef | Tensor) or is_vector or (isinstance(owner, np.ndarray) and name in library.METHODS):
        return _array_attribute(cx, owner, name)
    if (is_number(owner) or is_complex(owner)) and name in _OF_NUMBERS:
        if name == "dtype":
            return casts.dtype_of(cx, owner)
        return Method(library.Method(name), owner) if name in library.METHODS else library.FUNCTIONS[name](cx, owner)
    if isinstance(owner, Scalar | Complex | Range | Method):
        raise Refusal(f"In a kernel, {describe(owner)} has no attribute '{name}'. Use math.* or accel's functions.")
    if records.is_record(owner):
        return _field(cx, owner, name)
    return _plain(cx.captures.attribute(owner, name))


def _array_attribute(cx: Context, array: Any, name: str) -> Any:
    shape = tensors.shape_of(array)
    match name:
        case "shape" | "ndim":
            return shape if name == "shape" else len(shape)
        case "size":
            return tensors.total(cx, "mul", (1, *shape))
        case "dtype":
            return (
                array.dtype if isinstance(array, ArrayRef) else casts.dtype_of(cx, tensors.as_value(cx, array).items[0])
            )
        case "x" | "y" | "z" if len(shape) == 1:
            return indexing.subscript(cx, array, "xyz".index(name))
        case "T" | "mT" | "real" | "imag":
            return library.FUNCTIONS[{"T": "permute_dims", "mT": "matrix_transpose"}.get(name, name)](cx, array)
        case _ if name in library.METHODS:
            return Method(library.Method(name), array)
    raise Refusal(f"In a kernel, {describe(array)} has no '{name}'. Use the functions of xp, or write a loop.")


def _field(cx: Context, record: Any, name: str) -> Any:
    cls = type(record)
    names = records.field_names(cls) or ()
    if name in names:
        return _plain(records.items(record)[names.index(name)])
    own = vars(record) if cls.__dictoffset__ else ()
    if name in own and not hasattr(type(records.member(cls, name)), "__set__"):
        return _plain(cx.captures.attribute(record, name))
    if records.definer(cls, name) is None:
        if overloads.defines(record, "__getattr__"):
            return overloads.invoke(cx, record, "__getattr__", name)
        fields = f"Its fields are {', '.join(names)}." if names else "Index or unpack it; it cannot grow or change."
        raise Refusal(f"There is no '{name}' in {describe(record)}. {fields}")
    if name == "_replace" and not records.overrides(cls, name):
        return Method(standard.replace, record)
    member = records.member(cls, name)
    if isinstance(member, Function | types.FunctionType):
        cx.captures.member(cls, name)
        return Method(member, record)
    if hasattr(type(member), "__get__") and not isinstance(member, staticmethod | classmethod | _BUILT_IN_METHOD):
        return _computed_field(cx, record, name, member)
    if _set_by_constructor(cls, name):
        raise Refusal(f"The constructor of {cls.__name__} sets '{name}', which is not a field. Declare it as one.")
    return _plain(cx.captures.attribute(cls, name))


def _computed_field(cx: Context, record: Any, name: str, descriptor: Any) -> Any:
    cx.captures.member(type(record), name)
    if is_constant(record):
        return _plain(cx.captures.computed_attribute(record, name))
    if type(descriptor) is property and descriptor.fget:
        return cx.call(as_helper(descriptor.fget), record)
    if type(descriptor) is functools.cached_property:
        return cx.call(as_helper(descriptor.func), record)
    raise Refusal(f"'{name}' is a {type(descriptor).__name__}, which a kernel cannot read. Make it a plain property.")


def _set_by_constructor(cls: type, name: str) -> bool:
    """Whether an instance may hide this attribute of its class. A kernel is given only the instance's fields."""
    steps = (records.member(cls, step) for step in ("__new__", "__init__", "__post_init__"))
    codes = (getattr(getattr(step, "__func__", step), "__code__", None) for step in steps)
    return any(name in code.co_consts for code in codes if code)


def _subscript(cx: Context, node: ast.Subscript) -> Any:
    return overloads.subscript(cx, cx.evaluate(node.value), cx.evaluate(node.slice))


def _slice(cx: Context, node: ast.Slice) -> slice:
    return slice(*(part and cx.evaluate(part) for part in (node.lower, node.upper, node.step)))


def spread(cx: Context, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
    items: list[Any] = []
    for node in nodes:
        items += cx.items(cx.evaluate(node.value)) if isinstance(node, ast.Starred) else [cx.evaluate(node)]
    return tuple(items)


def operator_name(node: ast.operator) -> str:
    return OPERATORS[type(node)]


def _binary(cx: Context, node: ast.BinOp) -> Any:
    return overloads.operate(cx, operator_name(node.op), cx.evaluate(node.left), cx.evaluate(node.right))


def _unary(cx: Context, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return arithmetic.logical_not(cx, condition(cx, node.operand))
    value = cx.evaluate(node.operand)
    if overloads.defines(value, _UNARY[type(node.op)]):
        return overloads.invoke(cx, value, _UNARY[type(node.op)])
    if isinstance(value, enum.IntFlag) and isinstance(node.op, ast.Invert):
        # This is the other flags, not the other bits.
        return ~value
    value = overloads.iterated(cx, value)
    is_argument = isinstance(value, Scalar) and isinstance(value.value, ir.Input)
    if isinstance(node.op, ast.Invert) and (is_argument or type(value) is bool):
        # Python's own bools are integers here.
        return arithmetic.invert(cx, value)
    functions = {ast.UAdd: arithmetic.positive, ast.USub: arithmetic.negate, ast.Invert: _invert}
    return tensors.elementwise(cx, partial(functions[type(node.op)], cx), value)


def _invert(cx: Context, value: Any) -> Any:
    """A comparison of elements gives NumPy's bool, whose `~` is `not`."""
    return (arithmetic.logical_not if tensors.is_bool(cx, value) else arithmetic.invert)(cx, value)


def short_circuit(cx: Context, is_and: bool, operands: Sequence[Thunk]) -> Any:
    """`a and b and ...` or `a or b or ...`, whose value is the operand that settled it."""
    for position, operand in enumerate(operands[:-1]):
        value = operand()
        truth = cx.truth(value)
        if not isinstance(truth, Scalar):
            if truth != is_and:
                return value
            continue
        sides: list[Thunk] = [partial(short_circuit, cx, is_and, operands[position + 1 :]), partial(_same, value)]
        return branch(cx.frame, truth, *(sides if is_and else sides[::-1]))
    return operands[-1]() if operands else is_and


def _same(value: Any) -> Any:
    return value


def condition(cx: Context, node: ast.expr) -> Any:
    """The truth of an expression. Here the operands of `and` and `or` need no common type."""
    if isinstance(node, ast.BoolOp):
        return short_circuit(cx, isinstance(node.op, ast.And), [partial(condition, cx, item) for item in node.values])
    return cx.truth(cx.evaluate(node))


def _boolean(cx: Context, node: ast.BoolOp) -> Any:
    return short_circuit(cx, isinstance(node.op, ast.And), [partial(cx.evaluate, item) for item in node.values])


def _compare(cx: Context, node: ast.Compare) -> Any:
    operands = [cx.evaluate(node.left)]

    def link(operation: ast.cmpop, right: ast.expr) -> Any:
        operands.append(cx.evaluate(right))
        return _compare_pair(cx, operation, *operands[-2:])

    return short_circuit(cx, True, [partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)])


def _equal(cx: Context, a: Any, b: Any) -> Any:
    """The truth of `a == b`."""
    return cx.truth(_compare_pair(cx, ast.Eq(), a, b))


def _compared_fields(record: Any) -> tuple[Any, ...]:
    if isinstance(record, tuple):
        return records.items(record)
    # A subclass with eq=False inherits a comparison of its base's fields.
    base: Any = records.definer(type(record), "__eq__")
    if base is object:
        raise Refusal(
            f"{type(record).__name__} has eq=False, so == tests identity, which a kernel does not keep. "
            "Compare the fields."
        )
    return tuple(getattr(record, field.name) for field in dataclasses.fields(base) if field.compare)


def _built_in_equal(cx: Context, a: Any, b: Any) -> Any:
    if isinstance(a, Generator):
        return a is b
    if (isinstance(a, tuple) and isinstance(b, tuple)) or (is_record(a) and type(a) is type(b)):
        first, second = _compared_fields(a), _compared_fields(b)
        pairs = [partial(_equal, cx, *pair) for pair in zip(first, second, strict=False)]
        return len(first) == len(second) and short_circuit(cx, True, pairs)
    return not is_record(a) and not is_record(b) and is_constant(a) and is_constant(b) and bool(a == b)


def _contains(cx: Context, container: Any, item: Any) -> Any:
    if overloads.defines(container, "__contains__"):
        return cx.truth(overloads.invoke(cx, container, "__contains__", item))
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    if isinstance(container, Range) and container.step == 1 and cx.type_of(item).kind != "f":
        sides = arithmetic.compare(cx, "ge", item, container.start), arithmetic.compare(cx, "lt", item, container.stop)
        return arithmetic.binary(cx, "and", *sides)
    options = records.items(container) if isinstance(container, tuple) else cx.items(container)
    if any(map(is_array, (item, *options))):
        raise Refusal("`in` looks for a number or a tuple. For arrays, write xp.any(a == b) or xp.all(a == b).")
    if not all(map(is_number, (item, *options))):
        return short_circuit(cx, False, [partial(_equal, cx, option, item) for option in options])
    found = False
    for option in options:
        found = arithmetic.binary(cx, "or", found, _equal(cx, item, option))
    return found


def _overloaded_comparison(cx: Context, name: str, a: Any, b: Any) -> Any:
    if not (is_record(a) or is_record(b)) and is_constant((a, b)):
        # Such as two fractions or paths, which Python can compare for us.
        methods = f"__{name}__", f"__{overloads.MIRRORED[name]}__", "__eq__"
        if overloads.defines(a, *methods) or overloads.defines(b, *methods):
            return cx.captures.result(partial(getattr(operator, name), a, b), "this comparison")
    if (result := overloads.compare(cx, name, a, b)) is not NotImplemented or name != "ne":
        return result
    # A tuple has a `!=` of its own. Other classes negate their `==`.
    if any(overloads.defines(side, "__eq__") and not isinstance(side, tuple) for side in (a, b)):
        return arithmetic.logical_not(cx, _equal(cx, a, b))
    return NotImplemented


def _on_constants(cx: Context, compare: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Items of the user's classes compare by the user's code, so that answer is noted."""
    result = compare(a, b)
    return result if is_plain((a, b)) else cx.captures.result(partial(compare, a, b), "this comparison")


def _compare_arrays(cx: Context, name: str, a: Any, b: Any) -> Any:
    if (result := overloads.compare(cx, name, a, b)) is not NotImplemented:
        return result
    if name in ("eq", "ne") and any(isinstance(x, Tensor) and x.may_be_vector for x in (a, b)):
        raise Refusal(
            "This is a vector on one path and an array on another, and == compares a vector whole. "
            "Write xp.equal(a, b) to compare the elements."
        )
    a, b = overloads.iterated(cx, a), overloads.iterated(cx, b)
    return tensors.elementwise(cx, partial(arithmetic.compare, cx, name), a, b)


def _compare_pair(cx: Context, operation: ast.cmpop, a: Any, b: Any) -> Any:
    name = _COMPARISONS.get(type(operation))
    if name and all(is_number(side) or is_complex(side) for side in (a, b)):
        return arithmetic.compare(cx, name, a, b)
    if name and (is_array(a) or is_array(b)) and (result := _compare_arrays(cx, name, a, b)) is not NotImplemented:
        return result
    if name and (result := _overloaded_comparison(cx, name, a, b)) is not NotImplemented:
        return result
    if name not in (None, "eq", "ne"):
        if not isinstance(a, Vector) and type(a) is type(b) and isinstance(a, tuple | str):
            with contextlib.suppress(TypeError, ValueError):
                if is_constant((a, b)):
                    return _on_constants(cx, getattr(operator, name), a, b)
            raise Refusal("A kernel orders only tuples of constant numbers. Compare their items one at a time.")
        a, b = overloads.iterated(cx, a), overloads.iterated(cx, b)
        return tensors.elementwise(cx, partial(arithmetic.compare, cx, name), a, b)
    if name:
        result = _built_in_equal(cx, a, b)
    elif isinstance(operation, ast.In | ast.NotIn):
        result = _contains(cx, b, a)
    elif a is None or b is None or (is_constant((a, b)) and Tensor not in (type(a), type(b))):
        # Whether two equal values are one object is no part of what is noted of either.
        is_doubtful = type(a) is type(b) and type(a) is not bool and isinstance(a, tuple | str | int | float)
        result = (
            cx.captures.result(partial(operator.is_, a, b), "this comparison")
            if is_doubtful and not isinstance(a, enum.Enum)
            else a is b
        )
    else:
        raise Refusal("`is` compares constants, such as None. Use == for run-time values.")
    return arithmetic.logical_not(cx, result) if isinstance(operation, ast.NotEq | ast.NotIn | ast.IsNot) else result


def _conditional(cx: Context, node: ast.IfExp) -> Any:
    test = condition(cx, node.test)
    return branch(cx.frame, test, partial(cx.evaluate, node.body), partial(cx.evaluate, node.orelse))


def _walrus(cx: Context, node: ast.NamedExpr) -> Any:
    cx.frame.assign(node.target.id, cx.evaluate(node.value))
    return cx.frame.read(node.target.id)


def _comprehension_items(cx: Context, node: ast.ListComp | ast.GeneratorExp) -> Iterator[Thunk]:
    """One function for each item, which evaluates it with the loop names bound."""

    def within(names: dict[str, Any], work: Thunk) -> Any:
        outer = {name: cx.frame.names.get(name, UNSET) for name in names if name in cx.frame.names}
        cx.frame.names.update(names)
        result = work()
        cx.frame.names = {name: value for name, value in cx.frame.names.items() if name not in names} | outer
        return result

    def expand(clauses: list[ast.comprehension], names: dict[str, Any]) -> Iterator[Thunk]:
        if not clauses:
            yield partial(within, names, partial(cx.evaluate, node.elt))
            return
        clause = clauses[0]
        for item in cx.items(within(names, partial(cx.evaluate, clause.iter))):
            inner = names | dict.fromkeys(assigned_names(clause.target))
            cx.unpack(clause.target, item, inner.__setitem__)
            for test in clause.ifs:
                keep = within(inner, partial(condition, cx, test))
                if isinstance(keep, Scalar):
                    raise Refusal("A comprehension's `if` must be constant, as its length is. Use `a if c else b`.")
                if not keep:
                    break
            else:
                yield from expand(clauses[1:], inner)

    return expand(node.generators, {})


def _comprehension(cx: Context, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
    return tuple(item() for item in _comprehension_items(cx, node))


def _truth_of(cx: Context, item: Thunk) -> Any:
    return cx.truth(item())


def _call(cx: Context, node: ast.Call) -> Any:
    function = cx.evaluate(node.func)
    if function is print:
        return debugging.print_call(cx, node)
    if function is any or function is all:
        if len(node.args) != 1 or node.keywords or isinstance(node.args[0], ast.Starred):
            raise Refusal(f"{function.__name__} takes one tuple or generator. Write {function.__name__}((a, b)).")
        if isinstance(node.args[0], ast.GeneratorExp):
            items = list(_comprehension_items(cx, node.args[0]))
        else:
            items = [partial(_same, item) for item in cx.items(cx.evaluate(node.args[0]))]
        return short_circuit(cx, function is all, [partial(_truth_of, cx, item) for item in items])
    cx.require_callable(function)
    # These only read their arguments, so a list is as good as a tuple.
    is_method = isinstance(function, Method) and isinstance(function.function, library.Method)
    takes_lists = function is Vector or function is Matrix or is_method or library.name_of(function)
    keywords = {}
    with cx.sharing.used_up():
        args = spread(cx, [_as_tuples(arg) for arg in node.args] if takes_lists else node.args)
        for keyword in node.keywords:
            if keyword.arg is None:
                raise Refusal("A kernel cannot pass **keywords. Name each argument, or pass a record.")
            keywords[keyword.arg] = cx.evaluate(_as_tuples(keyword.value) if takes_lists else keyword.value)
    if isinstance(function, Method):
        cx.sharing.pending.pop()
    return cx.call(function, *args, **keywords)


def _as_tuples(node: ast.expr) -> ast.expr:
    if not isinstance(node, ast.List | ast.Tuple):
        return node
    return ast.copy_location(ast.Tuple([*map(_as_tuples, node.elts)], ast.Load()), node)


HANDLERS: dict[type, Callable[[Context, Any], Any]] = {
    ast.Constant: lambda cx, node: node.value,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Tuple: lambda cx, node: spread(cx, node.elts),
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.NamedExpr: _walrus,
    ast.ListComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.Call: _call,
}
