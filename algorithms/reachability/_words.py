"""How a matrix lies in memory, and the kernels that are not products.

Column c of a row is bit c % 32 of its word c // 32. A row is padded with zeros to whole quads of four words, so that
each starts on a 16-byte boundary. Kernels see a matrix as a stack of one: (items, rows, words).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

# Enough to fill a GPU, and few enough that their sums are a small download.
_COUNTING_THREADS = 1 << 15


def row_words(columns: int) -> int:
    return -(-columns // 128) * 4


def pack(dense: NDArray[np.bool_]) -> NDArray[np.uint32]:
    packed = np.zeros((*dense.shape[:-1], 4 * row_words(dense.shape[-1])), np.uint8)
    packed[..., : -(-dense.shape[-1] // 8)] = np.packbits(dense, axis=-1, bitorder="little")
    return packed.view("<u4")


def unpack(words: NDArray[np.uint32], columns: int) -> NDArray[np.bool_]:
    packed = words.astype("<u4", copy=False).view(np.uint8)
    return np.unpackbits(packed, axis=-1, count=columns, bitorder="little").view(bool)


def entries(words: NDArray[np.uint32]) -> NDArray[np.intp]:
    """Only the words that are not zero are unpacked."""
    places = np.stack(np.unravel_index(np.flatnonzero(words != 0), words.shape), axis=1)
    which, bit = np.nonzero(unpack(words[tuple(places.T)][:, None], 32))
    places = places[which]
    places[:, -1] = 32 * places[:, -1] + bit
    return places


@accel.function
def from_diagonal(row: Any, word: Any) -> Any:
    """The bits of a row's word that are on the diagonal or above it."""
    below = row - 32 * word
    return ~accel.uint32(0) << max(0, min(below, 31)) if below < 32 else accel.uint32(0)


@accel.function
def transpose_square(square: Any) -> None:
    """Transpose a private array of 32 words as a square of bits, by swapping ever smaller quarters."""
    # Only hints to unroll: some compilers take many seconds over the 80 swaps written out.
    low = accel.uint32(0xFFFF)
    for level in accel.unroll(range(5), by=5):
        step = 16 >> level
        for pair in accel.unroll(range(16), by=16):
            i = pair + (pair & ~(step - 1))
            difference = (square[i] >> step ^ square[i + step]) & low
            square[i] ^= difference << step
            square[i + step] ^= difference
        low ^= low << (step >> 1)


@accel.kernel
def transpose(source: Array, out: Array) -> None:
    item, down, across = accel.global_id()
    square = accel.private(32, accel.uint32)
    for i in accel.unroll(range(32), by=32):
        square[i] = source[item, 32 * down + i, across] if 32 * down + i < source.shape[1] else 0
    transpose_square(square)
    for i in accel.unroll(range(32), by=32):
        if 32 * across + i < out.shape[1]:
            out[item, 32 * across + i, down] = square[i]


@accel.kernel
def pack_dense(dense: Array, out: Array) -> None:
    item, row, word = accel.global_id()
    bits = accel.uint32(0)
    for bit in range(min(32, dense.shape[2] - 32 * word)):
        bits |= accel.uint32(dense[item, row, 32 * word + bit] != 0) << bit
    out[item, row, word] = bits


@accel.kernel
def set_entries(edges: Array, out: Array) -> None:
    row, column = edges[accel.global_id(0)]
    accel.atomic_or(out, (row, column >> 5), accel.uint32(1) << (column & 31))


@accel.kernel
def set_diagonal(out: Array) -> None:
    item, i = accel.global_id()
    out[item, i, i >> 5] |= accel.uint32(1) << (i & 31)


@accel.kernel
def join(union: bool, a: Array, b: Array, out: Array) -> None:
    i = accel.global_id(0)
    out[i] = a[i] | b[i] if union else a[i] & b[i]


@accel.kernel
def join_into(union: bool, b: Array, out: Array) -> None:
    i = accel.global_id(0)
    out[i] = out[i] | b[i] if union else out[i] & b[i]


@accel.kernel
def count_bits(words: Array, run: int, counts: Array) -> None:
    """Each thread counts `run` adjacent words. If `run` is 0, threads take interleaved words, which suits a GPU."""
    i = accel.global_id(0)
    start, stop, step = (i * run, min((i + 1) * run, len(words)), 1) if run else (i, len(words), len(counts))
    total = accel.int64(0)
    for k in range(start, stop, step):
        total += accel.popcount(words[k])
    counts[i] = total


def count(words: Array) -> int:
    """The bits that are set in a contiguous array."""
    threads = min(-(-words.size // 64), _COUNTING_THREADS)
    if not threads:
        return 0
    counts = xp.empty(threads, dtype=xp.int64, device=words.backend)
    run = 0 if words.backend.device.supports("gpu") else -(-words.size // threads)
    count_bits.over(threads)(xp.reshape(words, (words.size,)), run, counts)
    return int(counts.to_numpy().sum())


@accel.kernel
def find_diagonal(words: Array, first: Array) -> None:
    """`first` starts as all ones, which is the greatest uint32 and the int32 -1."""
    item, i = accel.global_id()
    if words[item, i, i >> 5] >> (i & 31) & 1:
        accel.atomic_min(first, item, accel.uint32(i))
