"""Joins the loads, and the atomic adds, of a row of four floats into one access again, as the front end had them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from ..._base.dtypes import FLOAT32
from .. import ir
from .activity import used_values
from .pruning import accesses
from .writes import is_add

WIDTH = 4


def _has_aligned_rows(memory: ir.Memory) -> bool:
    row = memory.shape[-1] if len(memory.shape) > 1 else None
    is_dense = memory.space == "global" and memory.strides is None
    return is_dense and memory.dtype == FLOAT32 and isinstance(row, ir.Constant) and row.value % WIDTH == 0


def widen(kernel: ir.Kernel, atomics: bool) -> None:
    """Only for a memory that is just read or just added to, where the order of the accesses does not matter."""
    ops, used = accesses(kernel.body), used_values(kernel.body)
    added = {op.attribute.memory for op in ops if atomics and is_add(op)}
    added -= {op.attribute.memory for op in ops if not is_add(op) or op in used}
    memories = set(filter(_has_aligned_rows, {*kernel.memories} - {*ir.written(kernel.body)} | added))
    for body in [kernel.body, *(inner for node in ir.walk(kernel.body) for inner in ir.bodies(node))]:
        rows: dict[Hashable, dict[int, ir.Op]] = defaultdict(dict)
        for op in body:
            if isinstance(op, ir.Op) and op.name in ir.ACCESSES and (memory := op.attribute.memory) in memories:
                *leading, last = ir.split_access(op)[0]
                if isinstance(last, ir.Constant) and 0 <= last.value < memory.shape[-1].value:
                    rows[memory, *leading, int(last.value) // WIDTH].setdefault(int(last.value) % WIDTH, op)
        changes: dict[ir.Statement, ir.Body] = {}
        for row in rows.values():
            changes |= _joined(row) if len(row) > WIDTH // 2 else {}
        body[:] = [new for node in body for new in changes.get(node, [node])]


def _joined(row: dict[int, ir.Op]) -> dict[ir.Statement, ir.Body]:
    """What takes the place of each. A load stands where the first did, and an atomic where the last did."""
    (position, first), *_, (_, last) = row.items()
    (*leading, index), code = ir.split_access(first)[0], ir.Builder(where=first.where)
    assert isinstance(index, ir.Constant)
    operands = [*leading, ir.constant(int(index.value) - position, index.dtype)]
    if first.name == "atomic":
        operands += [row[k].args[-1] if k in row else ir.constant(0, FLOAT32) for k in range(WIDTH)]
    whole = code.emit(first.name, FLOAT32, *operands, attribute=first.attribute._replace(width=WIDTH))
    if first.name == "atomic":
        return {op: [whole] if op is last else [] for op in row.values()}
    for k, op in row.items():
        op.name, op.args, op.attribute, op.pinned = "item", (whole,), k, False
    return {first: [whole, first]}
