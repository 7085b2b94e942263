"""The two kinds of thing on a tape: launches, and operations that have a rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import xp
from .._arrays import views
from .._arrays.array import Array
from .._copying import assign
from .._launch.grid import Grid
from .keeping import Entry
from .kernels import Linearised, Mode, Translation
from .shadows import Shadows, zeros
from .storages import Storage, View


class Launched(Entry):
    log: Array | None = None
    _linear: Linearised

    def __init__(
        self,
        translated: Translation,
        grid: Grid,
        values: Sequence[Any],
        arrays: list[View],
        numbers: dict[int, View],
        mode: Mode,
    ) -> None:
        """`numbers` has, by leaf, the 0-d arrays that the active numbers came from."""
        self._translated, self._grid, self._values = translated, grid, [*values]
        self.reads, self.writes, self.stores = translated.reads, translated.writes, translated.stores
        self.views, self.repeats = [*arrays, *numbers.values()], not translated.source.logged
        self._by_leaf = by_leaf = {**numbers}
        for k, leaf in enumerate(translated.arrays):
            by_leaf[leaf], self._values[leaf] = arrays[k], None
        self.outputs: list[View] = []
        active = [leaf for k, leaf in translated.touched if arrays[k].storage.part is not None]
        if active or numbers:
            self._linear = linear = translated.linearised(frozenset([*active, *numbers]), mode)
            self.outputs, self.needs = [by_leaf[leaf] for leaf in linear.outputs], linear.needed_positions
            self.is_active = bool(self.outputs)

    def _with(self, arrays: Sequence[Array]) -> list[Any]:
        values = self._values.copy()
        for k, leaf in enumerate(self._translated.arrays):
            values[leaf] = arrays[k]
        return values

    def run(self, arrays: Sequence[Array]) -> None:
        self._translated.replay.launch(self._grid, tuple(self._with(arrays)))

    def push(self, arrays: Sequence[Array], shadows: Shadows) -> None:
        def tangent(leaf: int) -> Any:
            shadow = shadows.of(self._by_leaf[leaf])
            return shadow if leaf in self._translated.arrays else float(shadow)

        self._linear.apply(self._grid, self._with(arrays), tangent, self.log)

    def pull(self, arrays: Sequence[Array], shadows: Shadows) -> None:
        by_leaf, outputs = self._by_leaf, self._linear.outputs
        # A launch may read one element through several arguments, but cannot write it so.
        apart: dict[int, Array] = {}
        later: dict[Storage, list[View]] = {}
        for leaf in reversed(self._linear.only_read):
            view = by_leaf[leaf]
            others = later.setdefault(view.storage, [])
            if (others and any(map(view.meets, others))) or view.may_repeat:
                apart[leaf] = zeros(view.hollow())
            others.append(view)

        def claim(leaf: int) -> bool:
            view = by_leaf[leaf]
            if is_new := view.storage not in shadows and view.is_whole and leaf not in apart:
                shadows.of(view, will_be_filled=True)
            return is_new

        def shadow(leaf: int) -> Array:
            return apart[leaf] if leaf in apart else shadows.of(by_leaf[leaf])

        discarded = [leaf for leaf in outputs if by_leaf[leaf].storage in self.activates]
        bins = self._linear.apply(self._grid, self._with(arrays), shadow, self.log, discarded, claim)
        for (leaf, place), total in (
            () if bins is None else zip(self._linear.totals, xp.unstack(xp.sum(bins, axis=1)), strict=True)
        ):
            if place is None:
                shadows.add(by_leaf[leaf], total)
                continue
            parts = views.pairs(shadow(leaf))
            # An index that is out of range is one that no thread came to.
            if all(0 <= at < n for at, n in zip(place, parts.shape, strict=True)):
                element = parts._view(place)
                assign(element, element + total)
        for leaf, adjoint in apart.items():
            shadows.add(by_leaf[leaf], adjoint)


class Rule(NamedTuple):
    """Both functions take a `Point` first. A derivative that is known to be zero is None."""

    # From a tangent for each argument, to one for each result.
    push: Callable[..., Sequence[Array | None]]
    # From an adjoint for each result, to one for each argument. It may be one that the argument broadcasts to.
    pull: Callable[..., Sequence[Array | None]]
    needs_values: bool = True
    # Called before `pull`, with a mask for each result of the elements that were used. It may refuse them.
    check_use: Callable[..., None] | None = None


class Point(NamedTuple):
    """A call, as its rule sees it."""

    function: Callable[..., Any]
    args: Sequence[Any]
    options: dict[str, Any]
    # The positions of the active arguments.
    active: Sequence[int]
    rules: Rules

    def results(self) -> Any:
        return self.function(*self.args, **self.options)


# Finds the rule for an operation's name.
Rules = Callable[[str, Point], Rule | None]


class Called(Entry):
    """Its views are those of its arguments, and then of its results. One that works in place has its first for both."""

    rule: Rule

    def __init__(self, point: Point, inputs: dict[int, View], in_place: bool, reads_target: bool) -> None:
        self._point = point._replace(args=[None if k in inputs else x for k, x in enumerate(point.args)])
        self._inputs, self._in_place, self.views = inputs, in_place, [*inputs.values()]
        self.reads, self.writes = range(not reads_target, len(inputs)), [0] * in_place
        self.outputs: list[View] = []

    def add_results(self, results: list[View]) -> None:
        self.writes, self.views = range(len(self.views), len(self.views) + len(results)), [*self.views, *results]

    def _at(self, arrays: Sequence[Array]) -> Point:
        args = [*self._point.args]
        for position, array in zip(self._inputs, arrays, strict=False):
            args[position] = array
        return self._point._replace(args=args)

    def run(self, arrays: Sequence[Array]) -> None:
        found = self._at(arrays).results()
        for k, result in () if self._in_place else zip(self.writes, as_list(found), strict=True):
            assign(arrays[k], result)

    def push(self, arrays: Sequence[Array], shadows: Shadows) -> None:
        point = self._at(arrays)
        tangents = [shadows.of(self._inputs[k]) if k in point.active else None for k in range(len(point.args))]
        for k, tangent in zip(self.writes, self.rule.push(point, *tangents), strict=True):
            if (view := self.views[k]) in self.outputs:
                shadows.put(view, zeros(view.hollow(), ()) if tangent is None else tangent)

    def pull(self, arrays: Sequence[Array], shadows: Shadows) -> None:
        point, results = self._at(arrays), [self.views[k] for k in self.writes]
        if self.rule.check_use:
            self.rule.check_use(point, *map(shadows.reached, results))
        adjoints = [shadows.take(x, x.storage in self.activates) if x in self.outputs else None for x in results]
        for k, adjoint in enumerate(self.rule.pull(point, *adjoints) if point.active else ()):
            if adjoint is not None and k in point.active:
                shadows.add(self._inputs[k], adjoint)


def as_list(results: Any) -> list[Array]:
    return [results] if type(results) is Array else [*results]
