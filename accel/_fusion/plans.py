"""From notes to launches. A plan is for exact shapes, but its kernels are shared by all plans with the same text."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import linecache
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.array import Array
from .._arrays.notes import Entry
from .._base.dtypes import FLOAT16, INT64, STANDARD_DTYPES, DType, bfloat16
from .._base.programs import Options
from .._compiler.assumptions import Assumptions
from .._compiler.reads import Read
from .._compiler.variants import Variant, Witness
from .._language import elementwise, halves, intrinsics
from .._launch.arguments import Arguments
from .._launch.artifact import Artifact
from .._launch.compiling import Compiler
from .._launch.grid import Grid
from .._launch.kernel import Kernel, Launch
from . import graph, grouping, helpers, maps, reductions, storing
from .expressions import Pool
from .graph import Memory
from .lowering import Lowering
from .machines import Machine
from .writing import Source, type_name

_NAMES: dict[str, Any] = {
    **{type_name(dtype): dtype.type for dtype in STANDARD_DTYPES},
    **{name: getattr(intrinsics, name) for name in intrinsics.__all__},
    **{name: getattr(helpers, name) for name in ("join", "power", "total_by_halves", "total_by_shuffles")},
    **{"apply": elementwise.apply, "next_half": halves.next_half, "Array": Array},
    **{"float16": np.float16, "float16_dtype": FLOAT16, "inf": math.inf, "__name__": __name__},
}


class Call(NamedTuple):
    launch: Launch
    # The places of its arrays among the plan's, and of its numbers among those of the notes.
    arrays: list[int]
    numbers: list[int]
    integers: list[int]
    # The temporaries that it is the first and the last to use.
    made: list[int]
    dropped: list[int]
    # The places of the results that it is the last to write.
    finished: list[int]
    entries: set[int]


class Plan(NamedTuple):
    """Each of its arrays is a whole buffer, as one row."""

    layouts: list[tuple[int, DType]]
    # The arrays that the notes were given, and those that they give: the place and the slot of each.
    inputs: list[tuple[int, int]]
    results: list[tuple[int, int]]
    calls: list[Call]


class _Compiler(Compiler):
    """A fused kernel has no checks to prove away, so it assumes nothing of a launch, and one variant serves all."""

    def _variant(self, grid: Grid, arguments: Arguments) -> Variant:
        variant, dialect = super()._variant(grid, arguments), arguments.queue.dialect
        # A C compiler cannot take 32-bit indices for consecutive, as they might wrap.
        return dataclasses.replace(variant, index_dtype=INT64) if dialect and dialect.lanes else variant

    def _artifact(self, grid: Grid, arguments: Arguments, witnesses: Sequence[Witness]) -> tuple[Artifact, list[Read]]:
        artifact, reads = super()._artifact(grid, arguments, ())
        return dataclasses.replace(artifact, assumptions=Assumptions()), reads


@functools.lru_cache(1024)
def kernel_of(text: str) -> Kernel:
    """The text holds only our own names and integers. Its digest names its file, and so its place in the disk cache."""
    file = f"<fused {hashlib.sha256(text.encode()).hexdigest()[:32]}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = _NAMES | ({"bfloat16": bfloat16(), "bfloat16_dtype": np.dtype(bfloat16())} if "bfloat16" in text else {})
    exec(compile(text, file, "exec", dont_inherit=True), names)
    # Each index lies in a view that has been checked.
    kernel = Kernel(names["fused"], options := Options(unchecked=True))
    kernel._compiler, kernel._specialises = _Compiler(kernel._definition, options), False
    return kernel


def sources(entries: Sequence[Entry], results: Collection[int], machine: Machine) -> list[Source]:
    nodes, lowering = graph.build(entries, results), Lowering(pool := Pool())
    storing.choose(nodes, lowering, machine)
    return [
        source
        for nest in grouping.group(nodes, lowering, machine)
        for source in (reductions.write(pool, nest, machine) if nest.inner else [maps.write(pool, nest, machine)])
    ]


def make(entries: Sequence[Entry], results: Collection[int], machine: Machine) -> Plan:
    found = sources(entries, results, machine)
    first: dict[Memory, Source] = {}
    last: dict[Memory, Source] = {}
    writers = {memory: source for source in found for memory in source.written}
    for source in found:
        for memory in source.memories:
            first.setdefault(memory, source)
            last[memory] = source
    places = {memory: place for place, memory in enumerate(first)}
    calls = [
        Call(
            kernel_of(source.text).over(source.grid, group=source.group),
            [places[memory] for memory in source.memories],
            source.numbers,
            source.integers,
            [places[each] for each in source.memories if each.slot is None and first[each] is source],
            [places[each] for each in source.memories if each.slot is None and last[each] is source],
            [places[each] for each in source.written if each.slot is not None and writers[each] is source],
            source.entries,
        )
        for source in found
    ]
    return Plan(
        [(memory.size, memory.dtype) for memory in places],
        [(place, each.slot) for each, place in places.items() if each.slot is not None and each.exists],
        [(place, each.slot) for each, place in places.items() if each.slot is not None and not each.exists],
        calls,
    )
