"""The arguments of a launch, checked against the kernel's parameters and taken apart into leaves."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _checking, _foreign, _records
from ._array import Array
from ._compiler.source import ANY, Annotation, error_at, field_annotations, source_of
from ._compiler.specialise import ArrayLeaf, ConstLeaf, ScalarLeaf
from ._dtypes import INT64, as_dtype, fits, part_dtype
from ._errors import LaunchError
from ._selection import get_backend
from .protocol import Backend

if TYPE_CHECKING:
    from ._grid import Grid
    from ._kernel import Kernel

_WEAK = {"int": int, "float": float, "bool": bool}
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Node(NamedTuple):
    """An argument or a part of one: the Python expression that reaches it from its parent, and what was found."""

    parent: int | None
    step: str
    value: Any
    leaf: ArrayLeaf | ScalarLeaf | ConstLeaf | None
    # Whether the leaf's kind came from its annotation, rather than from the type of this value.
    declared: bool = False


class Traced(float):
    """Stands for a number that only the program which JAX is tracing will know."""

    value: Any

    @staticmethod
    def of(value: Any) -> Traced:
        number = Traced()
        number.value = value
        return number


def check_number(value: Any, kind: Any, what: str) -> Any:
    """A scalar argument as a Python number that its C type holds."""
    if type(value) is Traced:
        return value
    dtype = {int: INT64, float: np.dtype(float), bool: np.dtype(bool)}.get(kind, kind)
    accepted: Any = {"b": bool | np.bool_, "f": int | float | np.number | np.bool_}.get(
        dtype.kind, int | np.integer | np.bool_
    )
    if not isinstance(value, accepted) or isinstance(value, np.complexfloating):
        cure = " Pass one number, such as float(x)." if isinstance(value, Array | np.ndarray) else ""
        raise LaunchError(f"{what} must be {getattr(kind, '__name__', kind)}, not {type(value).__name__}.{cure}")
    if dtype.kind == "b":
        return bool(value)
    if dtype.kind == "f":
        try:
            return to_float32(float(value)) if dtype.itemsize == 4 else float(value)
        except OverflowError:
            raise LaunchError(f"{what} is too large for a float.") from None
    if not fits(int(value), dtype):
        cure = " Annotate it as accel.uint64." if kind is int and 0 < value < 2**64 else ""
        raise LaunchError(f"{what} is {value}, which does not fit {dtype}.{cure}")
    return int(value)


def to_float32(value: float) -> float:
    """Packing a float refuses one that rounds to infinity."""
    if abs(value) <= _LARGEST_FLOAT32:
        return value
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def require_array(value: Any, what: str) -> None:
    if type(value) is not Array:
        kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}".removeprefix("builtins.")
        raise LaunchError(f"{what} must be an accel.Array, not {kind}. Make one with accel.asarray(...).")


def common_backend(arrays: dict[str, Array], kernel: str) -> Backend:
    """A launch runs where its arrays live."""
    if not arrays:
        return get_backend()
    (first_name, first), *others = arrays.items()
    for name, array in others:
        if array.backend is not first.backend:
            other = f"{'another queue of ' * (array.backend.name == first.backend.name)}{array.backend.name}"
            raise LaunchError(
                f"In '{kernel}', '{first_name}' is on {first.backend.name} but '{name}' is on {other}. "
                f"Nothing is transferred implicitly: move one with .to_device({first_name}.backend)."
            )
    return first.backend


def overlap_error(kernel: str, written: str, other: str) -> LaunchError:
    return LaunchError(f"'{kernel}' writes to '{written}', which overlaps '{other}'. Give it a separate array.")


def _bind(kernel: Kernel, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    source = source_of(kernel._definition)
    parameters = source.signature.parameters
    if source.node.args.vararg or source.node.args.kwarg:
        where = source.location(source.node.lineno, "kernel")
        raise error_at(where, "A kernel cannot take *args or **keywords. Pass a tuple or a record.")
    if not keywords and len(args) == len(parameters) and not source.node.args.kwonlyargs:
        return args
    try:
        matched = source.signature.bind(*args, **keywords)
    except TypeError as error:
        raise LaunchError(
            f"{source.location(source.node.lineno, 'kernel').describe()}\n'{kernel.__name__}' takes the "
            f"{len(parameters)} arguments ({', '.join(parameters)}), and was given {len(args) + len(keywords)}: "
            f"{error}."
        ) from None
    matched.apply_defaults()
    return tuple(matched.arguments.values())


def bound(kernel: Kernel, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[tuple[Any, Annotation, str]]:
    """The value, annotation and name of each parameter."""
    source = source_of(kernel._definition)
    pairs = zip(_bind(kernel, args, keywords), source.signature.parameters, strict=True)
    return [(value, source.annotations.get(name, ANY), name) for value, name in pairs]


class _IsForeign(Exception):
    """An argument is another library's array."""


class Arguments:
    def __init__(self, kernel: Kernel, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.source, self._kernel = source_of(kernel._definition), kernel.__name__
        self.loan: _foreign.Loan | None = None
        parameters = bound(kernel, args, keywords)
        try:
            self._take_apart(parameters)
        except _IsForeign:
            self._take_apart(self._borrowed(parameters))
        self.backend = common_backend(self.arrays, self._kernel)
        self.checks = _checking.current()
        self.key = id(self.backend), self.checks, *self._key

    def _take_apart(self, parameters: list[tuple[Any, Annotation, str]]) -> None:
        self.values = tuple(value for value, _, _ in parameters)
        self.nodes: list[Node] = []
        self.arrays: dict[str, Array] = {}
        self._key: list[Any] = []
        self.trees = tuple(self._visit(*p, None, f"args[{position}]") for position, p in enumerate(parameters))

    def _borrowed(self, parameters: list[tuple[Any, Annotation, str]]) -> list[tuple[Any, Annotation, str]]:
        found: list[Any] = []
        for parameter in parameters:
            _foreign.replaced(*parameter, lambda value, annotation, name: found.append(value))
        self.loan = loan = _foreign.Loan(found)

        def borrow(value: Any, annotation: Annotation, name: str) -> Any:
            try:
                is_foreign = annotation.kind in ("array", "any") and _foreign.library(value)
                return loan.borrow(value, name) if is_foreign else value
            except LaunchError as error:
                place = self.source.location(self.source.node.lineno, "kernel").describe()
                raise LaunchError(f"{place}\nThe argument {error}") from None

        return [(_foreign.replaced(value, note, name, borrow), note, name) for value, note, name in parameters]

    def integers(self, grid: Grid) -> dict[tuple[str, int, int], int]:
        """The launch as a witness for the compiler's proofs."""
        found = {("grid", 0, axis): count for axis, count in enumerate(grid.threads)}
        found |= {("groups", 0, axis): count for axis, count in enumerate(grid.groups)}
        for number, (_, _, value, leaf, _) in enumerate(self.nodes):
            if isinstance(leaf, ArrayLeaf):
                found |= {("shape", number, axis): extent for axis, extent in enumerate(value.shape)}
            elif isinstance(leaf, ScalarLeaf) and np.dtype(leaf.kind).kind in "iu" and not leaf.traced:
                found["value", number, 0] = check_number(value, leaf.kind, self.what(leaf.name))
        return found

    def what(self, name: str) -> str:
        place = self.source.location(self.source.node.lineno, "kernel").describe()
        return f"{place}\nThe argument '{name}' of '{self._kernel}'"

    def _visit(self, value: Any, annotation: Annotation, name: str, parent: int | None, step: str) -> Any:
        number, kind = len(self.nodes), annotation.kind
        leaf: ArrayLeaf | ScalarLeaf | ConstLeaf
        if kind in ("any", "record") and not _foreign.library(value) and (problem := _records.unsupported(type(value))):
            raise error_at(self.source.location(self.source.node.lineno, "kernel"), f"'{name}' is {problem}")
        if kind == "const" or (value is None and kind == "any"):
            leaf = ConstLeaf(name, value)
            self._key.append(self._constant_key(value, name))
        elif kind in ("array", "any") and _foreign.library(value):
            raise _IsForeign
        elif kind == "array" or (kind == "any" and type(value) is Array):
            if type(value) is not Array:
                require_array(value, self.what(name))
            if value.dtype.kind == "c":
                raise LaunchError(
                    f"{self.what(name)} is {value.dtype}, and a kernel has no complex numbers. Pass it as pairs of "
                    f"floats, with .view(accel.{part_dtype(value.dtype)}), or pass xp.real(...) and xp.imag(...)."
                )
            leaf = ArrayLeaf(number, name, value.dtype, value.ndim, value._kind[3])
            self.arrays[name] = value
            self._key.append(value._kind)
        elif kind == "record" or (kind == "any" and _records.is_record(value)):
            return self._record(value, annotation, name, Node(parent, step, value, None))
        else:
            own = annotation.detail if kind == "dtype" else self._scalar_kind(value, kind, name)
            leaf = ScalarLeaf(number, name, own, type(value) is Traced)
            self._key.append(type(value) if kind == "any" or leaf.traced else None)
        self.nodes.append(Node(parent, step, value, leaf, kind != "any"))
        return leaf

    def _record(self, value: Any, annotation: Annotation, name: str, node: Node) -> Any:
        if not _records.is_record(value):
            raise LaunchError(f"{self.what(name)} must be a {annotation.detail.__name__}, not {type(value).__name__}.")
        number, items, names = len(self.nodes), _records.items(value), _records.field_names(type(value))
        self.nodes.append(node)
        self._key += [type(value), len(items)]
        steps = [f".{field}" for field in names] if names is not None else [f"[{k}]" for k in range(len(items))]
        parts = zip(items, field_annotations(value, annotation), steps, strict=True)
        return _records.build(type(value), [self._visit(i, note, name + step, number, step) for i, note, step in parts])

    def _constant_key(self, value: Any, name: str) -> Hashable:
        key = _records.constant_key(value)
        try:
            hash(key)
        except TypeError:
            raise LaunchError(
                f"{self.what(name)} is an accel.Const, so it must be hashable: a number, dtype, tuple, frozen "
                f"dataclass or helper. This {type(value).__name__} is not."
            ) from None
        return key

    def _scalar_kind(self, value: Any, kind: str, name: str) -> Any:
        if kind in _WEAK:
            return _WEAK[kind]
        if isinstance(value, np.number) and value.dtype.kind in "iuf":
            return as_dtype(value.dtype)
        for weak, accepted in ((bool, bool | np.bool_), (int, int), (float, float)):
            if isinstance(value, accepted):
                return weak
        if hasattr(value, "shape") or isinstance(value, list):
            require_array(value, self.what(name))
        raise LaunchError(
            f"{self.what(name)} is a {type(value).__name__}. A kernel takes arrays, numbers, tuples, NamedTuples and "
            "frozen dataclasses; annotate anything else as accel.Const[...]."
        )
