"""What each kind of distance does with its curves."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import choice
from . import _closed, _open
from ._curves import Curves, Indices, Points
from ._polygons import checked_polygon, without_repeats


class Kind(NamedTuple):
    """`stored` takes a curve and its name, and gives the vertices that the other two expect."""

    stored: Callable[[Points, str], Points]
    distances: Callable[[Curves, Indices, float], Points]
    within: Callable[[Curves, Indices, Points], NDArray[np.bool_]]


KINDS = {
    "discrete": Kind(lambda points, name: points, _open.discrete_distances, _open.discrete_within),
    "continuous": Kind(lambda points, name: points, _open.continuous_distances, _open.continuous_within),
    "closed": Kind(
        lambda points, name: _closed.once_round(without_repeats(points)),
        _closed.closed_distances,
        _closed.closed_within,
    ),
    "discrete-closed": Kind(
        lambda points, name: _open.twice_round(without_repeats(points)),
        _open.discrete_closed_distances,
        _open.discrete_closed_within,
    ),
    "polygon": Kind(
        lambda points, name: _closed.once_round(checked_polygon(points, name)),
        partial(_closed.closed_distances, filled=True),
        partial(_closed.closed_within, filled=True),
    ),
}


def kind_named(name: Any) -> Kind:
    return KINDS[choice(name, "the kind", KINDS)]
