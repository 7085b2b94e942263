"""A kernel's translation for the tape, and the launches that make up its derivatives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Literal, NamedTuple

from .._arrays.allocation import allocate
from .._arrays.array import Array
from .._base.dtypes import INT32, UINT32, DType
from .._base.layout import Shape
from .._base.programs import Program
from .._compiler.derivatives import Role, Source, Stage
from .._compiler.derivatives.activity import stores_factors
from .._compiler.derivatives.parameters import BINS
from .._compiler.frontend.entry import translate
from .._compiler.variants import ArrayLeaf, ScalarLeaf
from .._copying import duplicate, filled
from .._language.source import ANY, interpret, source_of
from .._launch.arguments import Arguments
from .._launch.artifact import Artifact
from .._launch.grid import Grid
from .._launch.kernel import Launch
from .._launch.launcher import make_matcher
from .._runtime.queues import Queue
from .stages import Runner

Mode = Literal["forward", "reverse"]
_MOST_TRANSLATIONS = 16
_MOST_STACK_BYTES = 1 << 28
# Enough threads to fill a GPU, and enough work for each to be worth its atomic.
_ENOUGH_THREADS, _LEAST_SHARE = 1 << 19, 256
_MOST_GATHERS = 64
_LOG, _BINS = Role("log"), Role("bins")


def _arguments(launch: Launch, values: tuple[Any, ...]) -> Arguments:
    source = source_of(launch._kernel._definition)
    pairs = zip(values, source.signature.parameters, strict=True)
    return Arguments(launch._kernel.__name__, source.head, [(x, source.annotations.get(n, ANY), n) for x, n in pairs])


def launch_with(launch: Launch, values: tuple[Any, ...]) -> None:
    """With a value for each parameter, even those that take only keywords."""
    function = launch._kernel._definition.python.__code__
    if (count := function.co_argcount) == len(values):
        return launch(*values)
    return launch(*values[:count], **dict(zip(function.co_varnames[count:], values[count:], strict=False)))


class Workspace:
    """Makes the arrays that a derivative needs for itself."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue

    def zeros(self, shape: Shape, dtype: DType) -> Array:
        return filled(self.queue, shape, dtype.type(0))

    def copy(self, array: Array) -> Array:
        return duplicate(array, array._dtype)


class Translation:
    """It holds for as long as `match` gives the launch's values, one for each node of its arguments."""

    def __init__(self, launch: Launch, args: tuple[Any, ...], is_part: bool) -> None:
        self._kernel, arguments = launch._kernel, _arguments(launch, args)
        self.queue: Queue = arguments.queue
        variant = self._kernel._compiler._variant(launch._grid.within(self.queue.device.max_group_size), arguments)
        nodes = arguments.nodes
        shapes = {k: node.value.shape for k, node in enumerate(nodes) if isinstance(node.leaf, ArrayLeaf)}
        kernel, reads = translate(self._kernel._definition, variant, shapes, differentiates=True)
        if stores_factors(kernel):
            kernel, reads = translate(self._kernel._definition, variant, shapes, True, stores_factors=True)
        self.source = Source(kernel, len(nodes), variant.has_float64, is_part)
        blank = Artifact(Program("", "", (), (), (1, 1, 1)), (), frozenset(), (), extents=kernel.extents)
        self.match = make_matcher(blank, arguments, reads)
        self.arrays = [*shapes]
        # These name the arrays by their positions in that list, as the tape's entries do.
        self.touched = [(k, leaf) for k, leaf in enumerate(shapes) if leaf in self.source.touched]
        self.reads = [k for k, leaf in self.touched if leaf not in self.source.only_stored]
        self.stores = [k for k, leaf in self.touched if leaf in self.source.only_stored]
        self.writes = [k for k, leaf in self.touched if leaf in self.source.written]
        self.foreign = [k for k in shapes if nodes[k].original is not None]
        self.numbers = [k for k, node in enumerate(nodes) if isinstance(node.leaf, ScalarLeaf)]
        self._notes = [
            (interpret(node.leaf.kind) if isinstance(node.leaf, ScalarLeaf) else ANY, getattr(node.leaf, "name", ""))
            for node in nodes
        ]
        self._derivatives: dict[tuple[frozenset[int], Mode], Linearised] = {}
        self._log_rows = 2 * len(self.source.logged)

    def runner(self, stage: Stage) -> Runner:
        return Runner(self._kernel, stage, self._notes)

    @functools.cached_property
    def itself(self) -> Runner:
        return self.runner(self.source.itself)

    @functools.cached_property
    def replay(self) -> Runner:
        return self.runner(self.source.replay)

    def linearised(self, active: frozenset[int], mode: Mode) -> Linearised:
        if (found := self._derivatives.get((active, mode))) is None:
            found = self._derivatives[active, mode] = Linearised(self, active, mode)
        return found

    def run_with_log(self, grid: Grid, values: Sequence[Any]) -> Array:
        """If the log proves too short, the launch is undone and made again."""
        before = {k: duplicate(values[k], values[k].dtype) for k in self.source.written}
        while True:
            log, depth = (
                allocate(self.queue, (self._log_rows, grid.size), UINT32),
                filled(self.queue, (1,), INT32.type(0)),
            )
            self.itself.launch(grid, (*values, log, depth))
            if (needed := int(depth)) <= len(log):
                return log
            self._log_rows = needed + needed // 4
            for k, old in before.items():
                values[k][...] = old


def translation(launch: Launch, args: tuple[Any, ...], is_part: bool = False) -> tuple[Translation, tuple[Any, ...]]:
    """With the launch's values."""
    known: list[Translation] = launch._plans.translations
    for each in known:
        if values := each.match(args):
            return each, values
    known[:] = [new := Translation(launch, args, is_part), *known[: _MOST_TRANSLATIONS - 1]]
    return new, new.match(args) or ()


def _copies(space: Workspace, values: Sequence[Any], leaves: Collection[int]) -> Sequence[Any]:
    return [space.copy(x) if k in leaves else x for k, x in enumerate(values)] if leaves else values


def _launch(
    runner: Runner, grid: Grid, values: Sequence[Any], given: dict[Role, Any], other: Callable[..., Any]
) -> None:
    more = [role and (given[role] if role in given else other(role.leaf)) for role, _ in runner.stage.parameters]
    runner.launch(grid, (*values, *more))


class _Gather(NamedTuple):
    """How a stage runs whose threads are the elements of shadows."""

    grid: Grid
    given: dict[Role, Any]
    # The "fresh" parameters, if it writes every element of their shadows.
    fills: list[Role]


def _gather(stage: Stage, grid: Grid, values: Sequence[Any]) -> _Gather:
    given: dict[Role, Any] = {Role("grid", axis): count for axis, count in enumerate(grid.threads)}
    longest = [max(values[leaf]._shape[axis] for leaf, axis in along) for along in stage.axes]
    if stage.grid == "shares":
        share = given[Role("share")] = max(_LEAST_SHARE, grid.size * longest[0] // _ENOUGH_THREADS)
        return _Gather(Grid((-(-grid.size // share), longest[0]), None, None), given, [])
    threads = [min(most, n + more) for most, n, more in zip(longest, grid.threads, stage.reach, strict=True)]
    fresh = [role for role, _ in stage.parameters if role and role.name == "fresh"]
    return _Gather(Grid(tuple(threads), None, None), given | dict.fromkeys(fresh, False), fresh * (threads == longest))


class Linearised:
    """A kernel's derivative, for one set of active leaves."""

    def __init__(self, translated: Translation, active: frozenset[int], mode: Mode) -> None:
        self._translated, self.queue, source = translated, translated.queue, translated.source
        # The arrays that it writes and that are then active.
        self.outputs = source.made_active(active)
        derivative = source.forward(active) if mode == "forward" else source.reverse(active)
        self._runners = [translated.runner(stage) for stage in derivative.stages] if self.outputs else []
        self._sizing = derivative.sizing and translated.runner(derivative.sizing)
        stages = [each.stage for each in (*self._runners, self._sizing) if each]
        roles = {role for stage in stages for role, _ in stage.parameters if role}
        self.needs_stack, self.totals = bool(self._sizing), derivative.stages[-1].totals
        self._workspace = Workspace(self.queue)
        self._finals = [role.leaf for role in roles if role.name == "final"]
        self.needs = source.touched if self._finals else frozenset[int]().union(*(stage.reads for stage in stages))
        self.needed_positions = [k for k, leaf in enumerate(translated.arrays) if leaf in self.needs]
        self.only_read = [leaf for leaf in translated.arrays if leaf in active and leaf not in self.outputs]
        self._gathers: dict[Hashable, _Gather] = {}

    def apply(
        self,
        grid: Grid,
        values: Sequence[Any],
        derivative_of: Callable[[int], Any],
        log: Array | None = None,
        discarded: Collection[int] = (),
        claim: Callable[[int], bool] = lambda leaf: False,
        workspace: Workspace | None = None,
    ) -> Array | None:
        """Update the shadows, which `derivative_of` gives, as it does the numbers' tangents.

        The result has a row for each of the `totals`, whose sum is to be added to that adjoint.

        The shadows of the `discarded` arrays will not be looked at again. `claim` is asked about a shadow of which
        every element is about to be written, and says whether that is new, and so holds rubbish.
        """
        given: dict[Role, Any] = {_LOG: log}
        space = workspace or self._workspace
        if self._finals:
            after = _copies(space, values, self._translated.source.written)
            self._translated.replay.launch(grid, (*after, *[log] * (log is not None)))
            given |= {Role("final", leaf): after[leaf] for leaf in self._finals}
        for runner in self._runners:
            stage = runner.stage
            if stage.clears is not None and stage.clears.issubset(discarded):
                continue
            own = grid if stage.grid == "threads" else self._gathering(stage, grid, values, given, claim)
            if stage.totals:
                given[_BINS] = space.zeros((len(stage.totals), BINS), stage.bins_dtype)
            if self._sizing:
                self._in_windows(runner, grid, values, given, derivative_of)
            else:
                _launch(runner, own, _copies(space, values, stage.overwrites), given, derivative_of)
        return given.get(_BINS)

    def _gathering(
        self, stage: Stage, grid: Grid, values: Sequence[Any], given: dict[Role, Any], claim: Callable[[int], bool]
    ) -> Grid:
        key = id(stage), grid.threads, *[values[leaf]._shape for leaf in self._translated.arrays]
        if (gather := self._gathers.get(key)) is None:
            if len(self._gathers) >= _MOST_GATHERS:
                self._gathers.clear()
            gather = self._gathers[key] = _gather(stage, grid, values)
        given |= gather.given
        for role in gather.fills:
            given[role] = claim(role.leaf)
        return gather.grid

    def _in_windows(
        self, runner: Runner, grid: Grid, values: Sequence[Any], given: dict[Role, Any], other: Callable[[int], Any]
    ) -> None:
        """As many threads at a time as there is room for the stacks of."""
        assert self._sizing
        given[Role("depth")] = depth = filled(self.queue, (1,), INT32.type(0))
        given[Role("first")] = 0
        _launch(self._sizing, grid, _copies(self._workspace, values, self._sizing.stage.overwrites), given, other)
        rows, together = max(int(depth), 1), math.prod(grid.group) if runner.stage.kernel.cooperation else 1
        room = min(_MOST_STACK_BYTES, self.queue.device.max_allocation) // (4 * rows)
        width = min(grid.size, max(room // together, 1) * together)
        given[Role("stack")] = allocate(self.queue, (rows, width), UINT32)
        for given[Role("first")] in range(0, grid.size, width):
            _launch(runner, grid, _copies(self._workspace, values, runner.stage.overwrites), given, other)
