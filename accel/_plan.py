"""Compiles a kernel for one launch's types and backend."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from . import _capture, _records, dialects
from ._arguments import Arguments
from ._compiler import c_emitter, ir
from ._compiler.c_expressions import template
from ._compiler.frontend.builder import Target
from ._compiler.frontend.memory import MOST_TABLE_BYTES
from ._compiler.listing import listing
from ._compiler.safety import Witness
from ._compiler.source import error_at
from ._compiler.specialise import ArrayLeaf, ConstLeaf, ScalarLeaf, Specialised, Variant, specialise
from ._dtypes import FLOAT32, FLOAT64, INT32, INT64
from ._errors import CompileError, LaunchError
from ._grid import Grid
from ._launcher import write_launcher
from .protocol import Argument, Backend, Device, Dialect, Program

if TYPE_CHECKING:
    from ._kernel import Compiled, Kernel

Parameters = list[ir.Memory | ir.Input]
_OWN_PROOFS, _MOST_PROOFS = 2, 5


def _target(dialect: Dialect | None, backend: Backend) -> Target:
    float64 = backend.device.supports("float64")
    if dialect is None:
        finds_faults = hasattr(backend, "_finds_faults")
        return Target(
            float64, True, lambda name, _: name.startswith("atomic_"), lockstep=True, finds_faults=finds_faults
        )
    subgroups = "shuffle" in dialect.operations
    return Target(float64, subgroups, lambda name, dtype: bool(template(dialect, name, dtype)), lanes=dialect.lanes)


def _variant(kernel: Kernel, grid: Grid, arguments: Arguments, witnesses: Sequence[Witness]) -> Variant:
    return Variant(
        arguments.trees,
        grid.group,
        grid.explicit_group,
        INT64 if grid.wide or any(array._kind[4] for array in arguments.arrays.values()) else INT32,
        kernel._float,
        kernel._math,
        kernel._independent_subgroups,
        arguments.checks,
        kernel._registers,
        kernel._unchecked,
        witnesses,
    )


def _row_multiples(kernel: ir.Kernel) -> dict[int, int]:
    """For arguments that are moved several elements at a time, what their rows' lengths must be multiples of."""
    multiples: dict[int, int] = {}
    for op in kernel.ops():
        if op.name in ir.ACCESSES:
            memory, width, _ = op.attribute
            if width > 1 and memory.space == "global" and len(memory.shape) > 1:
                multiples[memory.leaf] = max(width, multiples.get(memory.leaf, 1))
    return multiples


def _as_strided(tree: Any, leaves: set[int]) -> Any:
    if isinstance(tree, ArrayLeaf):
        return dataclasses.replace(tree, aligned=False) if tree.number in leaves else tree
    if isinstance(tree, ScalarLeaf | ConstLeaf):
        return tree
    return _records.build(type(tree), [_as_strided(item, leaves) for item in _records.items(tree)])


def _translate(
    kernel: Kernel,
    grid: Grid,
    arguments: Arguments,
    dialect: Dialect | None,
    witnesses: Sequence[Witness] | None = None,
) -> tuple[Specialised, dict[int, int]]:
    witnesses = [arguments.integers(grid)] if witnesses is None else witnesses
    variant, target = _variant(kernel, grid, arguments, witnesses), _target(dialect, arguments.backend)
    result = specialise(arguments.source, variant, target)
    multiples = _row_multiples(result.kernel)
    # Rows of another length do not all start on a boundary, so such an array counts as strided.
    if ragged := {leaf for leaf, width in multiples.items() if arguments.nodes[leaf].value.shape[-1] % width}:
        variant = dataclasses.replace(variant, arguments=_as_strided(variant.arguments, ragged))
        result = specialise(arguments.source, variant, target)
    # The kernel has said how long these rows are. As constants, they spare a product in every address.
    for memory, length in result.kernel.row_lengths.items() if dialect else ():
        if arguments.nodes[memory.leaf].value.shape[-1] == length:
            memory.shape = (*memory.shape[:-1], ir.Constant(variant.index_dtype, variant.index_dtype.type(length)))
    return result, multiples


def check_group(name: str, group: tuple[int, ...], device: Device) -> None:
    if math.prod(group) > device.max_group_size:
        raise LaunchError(
            f"'{name}' is launched in groups of {math.prod(group)} threads, but the limit on {device.name} is "
            f"{device.max_group_size}. Pass a smaller group=."
        )


def _check_limits(kernel: ir.Kernel, grid: Grid, device: Device, head: ir.Location) -> None:
    name, threads = kernel.name, math.prod(grid.group)
    if kernel.cooperation and not grid.explicit_group:
        raise LaunchError(
            f"{kernel.cooperation.describe()}\nThreads work together here, so '{name}' needs a group size: "
            f"write {name}.over(grid, group=...)."
        )
    check_group(name, grid.group, device)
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
        raise error_at(head, f"The constant tables hold over {MOST_TABLE_BYTES} bytes in all. Pass some as arrays.")
    if (
        kernel.math == "strict"
        and not device.supports("strict_math")
        and any(op.dtype.kind == "f" for op in kernel.ops())
    ):
        raise error_at(
            head,
            f'{device.platform} on {device.name} cannot promise math="strict": it may fuse operations, flush '
            "subnormals or round inexactly. Use another backend, or drop the option.",
        )


def _program(kernel: ir.Kernel, dialect: Dialect | None) -> tuple[Program, Parameters]:
    parameters: Parameters
    if dialect is None:
        from ._compiler.lockstep import Schedule

        schedule = Schedule(kernel)
        parameters = [*schedule.buffers, *schedule.inputs]
        program = Program(kernel.name, "", (), (), (schedule.threads, 1, 1), _lockstep=schedule)
    else:
        name, source, parameters, dynamic_shared = c_emitter.emit(kernel, dialect)
        program = Program(
            name, source, dialect.options[kernel.math], (), (math.prod(kernel.group), 1, 1), dynamic_shared
        )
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


def make_plan(kernel: Kernel, grid: Grid, arguments: Arguments) -> Compiled:
    backend, source, start = arguments.backend, arguments.source, time.perf_counter()
    # Each launch that no earlier proof covers gets one of its own at first, then one that covers those before it
    # too, and at last one that assumes nothing. So changing arguments soon stop compiling.
    witness = arguments.integers(grid)
    earlier = kernel._proofs.setdefault((arguments.key, grid.group, grid.explicit_group, grid.wide), [])
    is_own = len(earlier) < _OWN_PROOFS
    witnesses = [witness] if is_own else [witness, *(old for old, _ in earlier)] * (len(earlier) < _MOST_PROOFS)
    specialised, multiples = _translate(kernel, grid, arguments, backend.dialect, witnesses)
    head = source.location(source.node.lineno, "kernel")
    _check_limits(specialised.kernel, grid, backend.device, head)
    program, parameters = _program(specialised.kernel, backend.dialect)
    try:
        compiled = backend.compile(program)
    except CompileError as error:
        advice = (
            f"The compiler of the {backend.name} backend refused the generated code, which .over(...).code(...) shows."
        )
        raise error_at(head, f"{advice} Another backend may take it. Its log:\n{error}") from None
    _capture.note_compilation(backend, compiled, kernel.__name__, time.perf_counter() - start)
    # A kernel is also compiled again when a global has changed, which says nothing about its arguments.
    if not any(assumptions.suit(witness, exactly=is_own) for _, assumptions in earlier):
        earlier.append((witness, specialised.assumptions))
    if _is_slowed_by_float64(specialised.kernel):
        _capture.in_float64.add(id(compiled))
    else:
        _capture.in_float64.discard(id(compiled))
    written = {memory.leaf for memory in ir.written(specialised.kernel.body)}
    leaves = [n for n, node in enumerate(arguments.nodes) if isinstance(node.leaf, ArrayLeaf) and n in written]
    return write_launcher(specialised, parameters, compiled, arguments, multiples, is_own), leaves


def code(kernel: Kernel, grid: Grid, arguments: Arguments, language: str | None) -> str:
    dialect = arguments.backend.dialect
    if language not in (None, "ir", dialect and dialect.language):
        if language not in ("cuda", "opencl", "c"):
            raise ValueError(f"language must be 'cuda', 'opencl', 'c' or 'ir', not {language!r}")
        extensions = "cl_khr_fp64", "cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"
        cuda = dataclasses.replace(dialects.cuda(90), offset_buffers=True)
        dialect = {"cuda": cuda, "opencl": dialects.opencl(extensions, gpu=True), "c": dialects.c()}[language]
    translated = _translate(kernel, grid, arguments, dialect)[0].kernel
    return listing(translated) if dialect is None or language == "ir" else c_emitter.emit(translated, dialect).source
