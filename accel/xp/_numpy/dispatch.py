"""NumPy's two protocols. A call stays on the device if it can, and else NumPy gets copies of the arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ..._arrays import libraries, views
from ..._arrays.array import Array
from ..._base.errors import AccelError
from ..._copying import assign
from ..._runtime import queues
from .._operands import require_array
from . import arithmetic, extensions, shapes, ufuncs

Function = Callable[..., Any]

FUNCTIONS: dict[str, Function] = shapes.FUNCTIONS | arithmetic.FUNCTIONS
_BY_MODULE = {"numpy": FUNCTIONS, "numpy.linalg": extensions.LINEAR_ALGEBRA, "numpy.fft": extensions.TRANSFORMS}
# These look only at shapes and dtypes, for which NumPy's own code needs no copy.
_DESCRIBING = {np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj, np.ndim, np.result_type, np.shape, np.size}
_NO_VALUE = vars(np)["_NoValue"]


def stored(result: Array, out: Array | None) -> Array:
    """The result, or `out` once that holds it."""
    if out is None:
        return result
    require_array("out=", out)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"a result of {result.dtype} cannot be stored in an array of {out.dtype}")
    assign(out, views.broadcast(result, out.shape))
    return out


@contextlib.contextmanager
def _unless_uncovered() -> Iterator[None]:
    """An option, an operand or a dtype that xp refuses is NumPy's to compute with, or to refuse in its own words."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        if isinstance(error, AccelError | np.linalg.LinAlgError):
            raise


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Without `out`, and without those that a wrapper has passed on as NumPy's mark for no value."""
    return {key: value for key, value in options.items() if key != "out" and value is not _NO_VALUE}


def _on_host(name: str, function: Function, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """The copies are read-only, as a write to them would be lost. Those for `out` are written back."""
    copies: list[tuple[Array, Any]] = []

    def copied(value: Any, is_written: bool = False) -> Any:
        if type(value) in (list, tuple):
            return type(value)(copied(item, is_written) for item in value)
        if type(value) is not Array:
            return value
        copies.append((value, copy := np.array(value) if is_written else np.asarray(value)))
        return copy

    args, options = copied(args), {key: copied(value, key == "out") for key, value in options.items()}
    arrays, results = [array for array, _ in copies], []
    if queues.observers and arrays:
        # As a step, so that a profile names it.
        libraries.call_into(f"{name} (on the host)", lambda: results.append(function(*args, **options)), arrays, arrays)
    else:
        results.append(function(*args, **options))
    for array, copy in copies:
        if copy.flags.writeable:
            assign(array, copy)
    return next((array for array, copy in copies if copy is results[0] and copy.flags.writeable), results[0])


def array_ufunc(self: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    outs = options.get("out", (None,))
    own = (None, array_ufunc, np.ndarray.__array_ufunc__)
    if any(getattr(type(x), "__array_ufunc__", None) not in own for x in (*inputs, *outs)):
        return NotImplemented
    if method == "at" and type(inputs[0]) is Array:
        raise TypeError(f"np.{ufunc.__name__}.at cannot write to an accel array. Use a kernel with an atomic.")
    # A comparison makes a 0-d array of a NumPy scalar on its left.
    operands = [x[()] if type(x) is np.ndarray and not x.ndim else x for x in inputs]
    if (function := ufuncs.find(ufunc, method)) and not any(isinstance(x, np.ndarray) for x in (*operands, *outs)):
        with _unless_uncovered():
            return stored(function(*operands, **_given(options)), outs[0])
    name = f"numpy.{ufunc.__name__}" + f".{method}" * (method != "__call__")
    return _on_host(name, getattr(ufunc, method), inputs, options)


def array_function(self: Array, function: Any, types: Collection[type], args: Any, options: dict[str, Any]) -> Any:
    if not all(issubclass(each, Array | np.ndarray) for each in types):
        return NotImplemented
    if function in _DESCRIBING:
        return function._implementation(*args, **options)
    own = _BY_MODULE.get(function.__module__, {}).get(function.__name__)
    if own and (len(types) == 1 or function is np.copyto):
        with _unless_uncovered():
            return stored(own(*args, **_given(options)), options.get("out"))
    # Past the dispatch, which would come here again for an array in a container that was not copied.
    is_plain = set(types) <= {Array, np.ndarray}
    plain = getattr(function, "_implementation", function) if is_plain else function
    return _on_host(f"{function.__module__}.{function.__name__}", plain, args, options)
