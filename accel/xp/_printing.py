"""An array's `repr`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.array import Array
from .._runtime import queues


def _corners(x: Array, edge: int) -> NDArray[Any]:
    """The first and last few along each long axis, with one more between them for NumPy to leave out."""
    long = [extent > 2 * edge for extent in x.shape]
    shape: list[int] = []
    strides: list[int] = []
    for extent, step, cut in zip(x.shape, x._strides, long, strict=True):
        shape += (2, edge) if cut else (extent,)
        strides += ((extent - edge) * step, step) if cut else (step,)
    data = x._like(x._offset, tuple(shape), tuple(strides)).to_numpy().reshape([min(n, 2 * edge) for n in x.shape])
    for axis in np.flatnonzero(long):
        data = np.insert(data, edge, data.take(0, axis), axis)
    return data


def describe(x: Array) -> str:
    options = np.get_printoptions()
    facts = f"dtype={x.dtype}, backend='{x.backend.name}'"
    if queues.is_recording() or not x.size:
        return f"Array({'...' if x.size else '[]'}, shape={x.shape}, {facts})"
    if x.size <= options["threshold"]:
        return f"Array({np.array2string(x.to_numpy(), separator=', ', prefix='Array(')}, {facts})"
    text = np.array2string(_corners(x, max(options["edgeitems"], 1)), separator=", ", prefix="Array(", threshold=0)
    return f"Array({text}, shape={x.shape}, {facts})"
