"""Runs the compiler for one launch, holds the result to the device's limits, and makes an artifact of it."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import math
from collections.abc import Iterator, Sequence
from typing import Any

from .._base import records
from .._base.dtypes import FLOAT32, FLOAT64
from .._base.errors import LaunchError
from .._base.locations import error_at
from .._base.programs import Argument, Device, Dialect, Program
from .._compiler import ir
from .._compiler.emit import c_emitter, dialects
from .._compiler.emit.listing import listing
from .._compiler.frontend.entry import translate
from .._compiler.frontend.memory import MOST_TABLE_BYTES
from .._compiler.lockstep import Schedule
from .._compiler.passes.pipeline import Specialised, specialise
from .._compiler.reads import Read
from .._compiler.variants import ArrayLeaf, ConstLeaf, ScalarLeaf, Target, Variant, Witness
from .._language.helpers import Definition
from .arguments import Arguments
from .artifact import Artifact
from .grid import check_group

# NVIDIA's GPUs allow a thread 512 KiB, of which its other values need some. Other GPUs allow less.
_MOST_PRIVATE_BYTES = 500 << 10


def _row_multiples(kernel: ir.Kernel) -> dict[int, int]:
    """For arguments that are moved several elements at a time, what their rows' lengths must be multiples of."""
    multiples: dict[int, int] = {}
    for op in kernel.ops():
        if op.name in ir.ACCESSES:
            memory, width, _ = op.attribute
            if (
                width > 1
                and memory.space == "global"
                and len(memory.shape) > 1
                and isinstance(memory.shape[-1], ir.Input)
            ):
                multiples[memory.leaf] = max(width, multiples.get(memory.leaf, 1))
    return multiples


def _as_strided(tree: Any, leaves: set[int]) -> Any:
    if isinstance(tree, ArrayLeaf):
        return dataclasses.replace(tree, aligned=False) if tree.number in leaves else tree
    if isinstance(tree, ScalarLeaf | ConstLeaf):
        return tree
    return records.build(type(tree), [_as_strided(item, leaves) for item in records.items(tree)])


def _translate(
    definition: Definition, variant: Variant, target: Target, arguments: Arguments, witnesses: Sequence[Witness]
) -> tuple[Specialised, list[Read], dict[int, tuple[int, bool]]]:
    """The last result is an artifact's `row_widths`."""
    shapes = {leaf: node.value.shape for leaf, node in enumerate(arguments.nodes) if isinstance(node.leaf, ArrayLeaf)}
    kernel, reads = translate(definition, variant, shapes)
    result = specialise(kernel, variant, target, witnesses)
    widths = {leaf: (n, shapes[leaf][-1] % n == 0) for leaf, n in _row_multiples(result.kernel).items()}
    # Rows of another length do not all start on a boundary, so such an array counts as strided.
    if ragged := {leaf for leaf, (_, divides) in widths.items() if not divides}:
        variant = dataclasses.replace(variant, arguments=_as_strided(variant.arguments, ragged))
        kernel, reads = translate(definition, variant, shapes)
        result = specialise(kernel, variant, target, witnesses)
    return result, reads, widths


def _check_limits(kernel: ir.Kernel, variant: Variant, device: Device) -> None:
    name, threads = kernel.name, math.prod(variant.group)
    if kernel.cooperation and not variant.explicit_group:
        raise LaunchError(
            f"{kernel.cooperation.describe()}\nThreads work together here, so '{name}' needs a group size: "
            f"write {name}.over(grid, group=...)."
        )
    check_group(name, variant.group, device.max_group_size, f"the limit on {device.name} is")
    private = sum(memory.padded_bytes for memory in kernel.memories if memory.space == "private")
    if private > (most := device.private_memory or (_MOST_PRIVATE_BYTES if device.supports("gpu") else private)):
        raise LaunchError(
            f"'{name}' needs {private} bytes of private memory for a thread, but the limit on {device.name} is {most}. "
            "Use smaller private arrays, or give each thread a row of an argument."
        )
    if private and device.private_memory:
        check_group(
            name, variant.group, device.private_memory // private, f"{device.name} has room for the private arrays of"
        )
    if kernel.uses_subgroups and threads % ir.SUBGROUP:
        raise LaunchError(f"'{name}' uses subgroups, so its group must be a multiple of 32 threads, not {threads}.")
    independent = kernel.independent_subgroups and kernel.uses_subgroups
    if independent and threads != ir.SUBGROUP and not device.supports("independent_subgroups"):
        raise LaunchError(f"{device.name} has no independent_subgroups, so it runs '{name}' only in groups of 32.")
    if ir.shared_bytes(kernel) > device.shared_memory:
        raise LaunchError(
            f"'{name}' needs {ir.shared_bytes(kernel)} bytes of shared memory, but the limit on {device.name} is "
            f"{device.shared_memory}. Use smaller shared arrays."
        )
    if sum(memory.padded_bytes for memory in kernel.memories if memory.space == "constant") > MOST_TABLE_BYTES:
        raise error_at(
            kernel.head, f"The constant tables hold over {MOST_TABLE_BYTES} bytes in all. Pass some as arrays."
        )
    if (
        variant.options.math == "strict"
        and not device.supports("strict_math")
        and any(op.dtype.kind == "f" for op in kernel.ops())
    ):
        raise error_at(
            kernel.head,
            f'{device.platform} on {device.name} cannot promise math="strict": it may fuse operations, flush '
            "subnormals or round inexactly. Use another backend, or drop the option.",
        )


def _program(kernel: ir.Kernel, dialect: Dialect | None) -> tuple[Program, list[ir.Memory | ir.Input]]:
    parameters: list[ir.Memory | ir.Input]
    if dialect is None:
        schedule = Schedule(kernel)
        parameters = [*schedule.buffers, *schedule.inputs]
        program = Program(kernel.name, "", (), (), (schedule.threads, 1, 1), _ir=kernel)
    else:
        name, source, parameters, dynamic_shared = c_emitter.emit(kernel, dialect)
        options = *dialect.options[kernel.math], *kernel.options
        program = Program(name, source, options, (), (math.prod(kernel.group), 1, 1), dynamic_shared)
    written = ir.written(kernel.body)
    listed = tuple(
        Argument(p.dtype, "number" if isinstance(p, ir.Input) else "written" if p in written else "read")
        for p in parameters
    )
    return dataclasses.replace(program, arguments=listed), parameters


def _float_work(body: ir.Body, trips: int = 1) -> Iterator[tuple[ir.Op, int]]:
    """Each operation on floats, with a guess at how often it runs."""
    for node in body:
        if isinstance(node, ir.Op) and node.dtype.kind == "f" and node.name not in ("read", "cast", *ir.ACCESSES):
            yield node, trips
        for inner in ir.bodies(node):
            yield from _float_work(inner, trips * (16 if isinstance(node, ir.Loop) else 1))


def _is_slowed_by_float64(kernel: ir.Kernel) -> bool:
    """Whether a quarter of the work on floats is on weak ones in float64, although all float arrays are float32."""
    floats = {memory.dtype for memory in kernel.memories if memory.space == "global" and memory.dtype.kind == "f"}
    work = list(_float_work(kernel.body))
    wide = sum(trips for op, trips in work if op.weak and op.dtype == FLOAT64)
    return floats == {FLOAT32} and 4 * wide >= sum(trips for _, trips in work) > 0


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler makes many objects that live until it ends, which the garbage collector would scan over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def artifact(
    definition: Definition, variant: Variant, target: Target, arguments: Arguments, witnesses: Sequence[Witness]
) -> tuple[Artifact, list[Read]]:
    specialised, reads, widths = _translate(definition, variant, target, arguments, witnesses)
    return finished(specialised, variant, target, arguments, widths), reads


def finished(
    specialised: Specialised,
    variant: Variant,
    target: Target,
    arguments: Arguments,
    widths: dict[int, tuple[int, bool]],
) -> Artifact:
    kernel, assumptions, report, printout = specialised
    _check_limits(kernel, variant, arguments.queue.device)
    program, parameters = _program(kernel, target.dialect)
    return Artifact(
        program,
        tuple(each.leaf if isinstance(each, ir.Memory) else each for each in parameters),
        frozenset(memory.leaf for memory in ir.written(kernel.body) if memory.leaf >= 0),
        kernel.group,
        kernel.widest_group,
        kernel.coarsening,
        needs_whole_groups=kernel.cooperation is not None,
        extents=kernel.extents,
        row_widths=widths,
        assumptions=assumptions,
        report=report,
        printout=printout,
        is_slowed_by_float64=_is_slowed_by_float64(kernel),
    )


def summary(artifact: Artifact, reads: Sequence[Read]) -> object:
    """Equal for two translations that launch alike."""
    kernel, live = artifact.program._ir, {(read.how, read.name) for read in reads if read.is_live}
    return repr(artifact), isinstance(kernel, ir.Kernel) and listing(kernel), live


def code(
    definition: Definition, variant: Variant, arguments: Arguments, witnesses: Sequence[Witness], language: str | None
) -> str:
    dialect = arguments.queue.dialect
    if language not in (None, "ir", dialect and dialect.language):
        if language not in ("cuda", "opencl", "c"):
            raise ValueError(f"language must be 'cuda', 'opencl', 'c' or 'ir', not {language!r}")
        extensions = "cl_khr_fp64", "cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"
        cuda = dataclasses.replace(dialects.with_row_atomics(dialects.cuda(90), 90, (13, 0)), offset_buffers=True)
        dialect = {"cuda": cuda, "opencl": dialects.opencl(extensions, gpu=True), "c": dialects.c()}[language]
    target = Target(dialect, not dialect and arguments.queue.extensions.finds_faults)
    kernel = _translate(definition, variant, target, arguments, witnesses)[0].kernel
    return listing(kernel) if dialect is None or language == "ir" else c_emitter.emit(kernel, dialect).source
