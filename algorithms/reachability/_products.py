"""Boolean products of stacks of words, by the method that suits the device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import accel
from accel import Array, xp

from .._devices import items_a_launch, items_a_thread, runs
from . import _russians, _tensor
from ._operands import Operands, chosen, wanted

# How many terms of a product one operation deals with: in the plain kernel, with a table, and on tensor cores.
_PLAIN_TERMS, _TABLE_TERMS, _TENSOR_TERMS = 8, 64, 1024
# A product is cut into bands of a multiple of this many rows, which are whole groups of every kernel.
_BAND = 512
_FOUR_SUBGROUPS, _TWO_SUBGROUPS = _tensor.Layout(), _tensor.Layout(down=1)


@accel.kernel
def plain_product(operands: Operands, first_word: int, end_word: int, out: Array) -> None:
    """A thread makes one word: the union of the rows of B that its row of A selects.

    A launch takes a range of A's words, and keeps what those for the earlier words have found.
    """
    item, row, word = accel.global_id()
    left, right, present = chosen(operands, item)
    total = out[item, row, word] if first_word else accel.uint32(0)
    start, stop = (row // 32, word + 1) if operands.triangular else (0, operands.a.shape[2])
    for k in range(max(start, first_word), min(stop, end_word) if present else 0):
        bits = operands.a[left, row, k] & wanted(operands, row, k)
        while bits:
            inner = 32 * k + accel.trailing_zeros(bits)
            total |= operands.b[right, inner, word] & wanted(operands, inner, word)
            bits &= bits - 1
    out[item, row, word] = total


def multiply_plainly(operands: Operands, out: Array) -> None:
    device = out.backend.device
    # A word of A takes a trip for each of its bits, and two more.
    most = min(items_a_thread(device, 34), items_a_launch(device, out.size * 32 * 32 // _PLAIN_TERMS))
    for words in runs(operands.a.shape[2], most):
        plain_product.over(out.shape)(operands, words.start, words.stop, out)


def _multiply_on_tensor_cores(operands: Operands, out: Array) -> None:
    _tensor.multiply(operands, out, _FOUR_SUBGROUPS if out.backend.device.max_group_size >= 128 else _TWO_SUBGROUPS)


def _pieces(operands: Operands, out: Array, most_rows: int) -> Iterator[tuple[Operands, Array]]:
    """Products that are short enough for one launch: runs of whole items, or else bands of the rows of one."""
    (items, rows, _), a, b = out.shape, operands.a, operands.b
    for run in runs(items, max(1, most_rows // rows)):
        height = rows if most_rows >= rows else max(1, most_rows // _BAND) * _BAND
        for top in range(0, rows, height):
            # In a triangular product, what lies right of the band's part of the diagonal is triangular too.
            skipped, band = top if operands.triangular else 0, slice(top, min(top + height, rows))
            if skipped:
                out[run, band, : skipped // 32] = 0
            left, right = a[:, band, skipped // 32 :], b[:, skipped:, skipped // 32 :]
            yield operands._replace(a=left, b=right, first=run.start), out[run, band, skipped // 32 :]


def _method(operands: Operands, out: Array) -> tuple[Callable[[Operands, Array], None], int]:
    """What multiplies, and the terms that one of its operations deals with."""
    device = out.backend.device
    if device.supports("bit_matmul"):
        return _multiply_on_tensor_cores, _TENSOR_TERMS
    if device.supports("simd") and device.shared_memory >= _russians.LANE_BYTES and not device.max_loop_trips:
        return _russians.multiply_in_lanes, _TABLE_TERMS
    # A group makes 512 rows of 32 words, so a smaller product would leave most of a GPU idle.
    is_large = out.shape[1] >= 512 and out.shape[2] >= 16 and out.size >= 1 << 18
    has_room = device.shared_memory >= _russians.GROUP_BYTES and device.max_group_size >= 256
    if is_large and has_room and operands.a.shape[2] <= items_a_thread(device, 6):
        return functools.partial(_russians.multiply_in_groups, rows=16), _TABLE_TERMS
    return multiply_plainly, _PLAIN_TERMS


@functools.lru_cache(16)
def _no_pairs(backend: Any) -> Array:
    """Kept, because on some devices an allocation costs as much as a launch."""
    return xp.empty((0, 2), dtype=xp.int32, device=backend)


def multiply(a: Array, b: Array, pairs: Array | None, triangular: bool, out: Array) -> None:
    backend: Any = out.backend
    operands = Operands(a, b, _no_pairs(backend) if pairs is None else pairs, triangular)
    method, terms = _method(operands, out)
    items, rows, words = out.shape
    most_rows = items_a_launch(backend.device, 32 * words * b.shape[1] // terms)
    if most_rows >= items * rows:
        method(operands, out)
    else:
        for piece in _pieces(operands, out, most_rows):
            method(*piece)
