"""How the threads of the dilute form move and scan a window's heads: 32 sites, a *chunk*, at a time."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import accel
from accel import Array

from ._hopping import index_at
from ._sites import not_zero
from ._windows import Window, line_through, point_of

# Room for a site's own 4 particles, 4 from one side and a lone one from the other. If every site has that, a lone
# particle is refused only near a site of more than 4.
ROOMY = 9


@dataclasses.dataclass(frozen=True)
class Pass:
    """What one launch does."""

    window: Window
    axes: tuple[int, ...]
    # The bits of a head, and the heads in a row.
    bits: int
    pitch: int
    # So many adjacent words of a chunk move together: 4 on a GPU, and 1 where threads are the lanes of a vector.
    piece: int
    reacts: bool
    births: bool
    # Whether ROOMY particles fit every site.
    roomy: bool
    # Whether a calendar says which sites need no look.
    foresees: bool
    # The list has room for one site in so many. If it overflows, every site is looked at.
    sparseness: int

    @property
    def chunks(self) -> int:
        return -(-self.window.sites // 32)

    @property
    def room(self) -> int:
        return 32 * self.chunks // self.sparseness

    @property
    def run(self) -> int:
        """Every aligned run of so many of a window's heads is adjacent in memory, and all inside or all outside."""
        width, height, _ = self.window.extent
        return math.gcd(width, self.pitch) * (math.gcd(height, self.window.shape[1]) if width == self.pitch else 1)


@accel.function
def my_chunk(plan: Pass, turn: Any) -> Any:
    """This thread's chunk in a turn, and whether there is one."""
    chunk = turn * accel.group_size(1) + accel.local_id(1)
    return chunk, plan.chunks % accel.group_size(1) == 0 or chunk < plan.chunks


@accel.function
def _word_of(plan: Pass, chunk: Any, word: Any) -> Any:
    """Chunks are interleaved, so that neighbouring threads touch neighbouring pieces."""
    return (word // plan.piece * plan.chunks + chunk) * plan.piece + word % plan.piece


@accel.function
def number_of(plan: Pass, entry: Any) -> Any:
    """The site that a listed bit of `take_occupied` stands for."""
    chunk, bit = divmod(entry, 32)
    return _word_of(plan, chunk, bit % plan.bits) * (32 // plan.bits) + bit // plan.bits


@accel.function
def index_of(plan: Pass, number: Any) -> Any:
    point = point_of(plan.window, number)
    return index_at(line_through(plan.window, point, 0), point[0])


@accel.function
def take_occupied(plan: Pass, fresh: Array, old: Array, chunk: Any, day: Any) -> Any:
    """Move a chunk from `fresh` to `old`. Part p of its word w, if occupied, sets bit p * plan.bits + w.

    If `plan.foresees`, `old` starts with the calendar, and a site that needs no look sets no bit and stays in `fresh`.
    """
    bits, found = plan.bits, accel.uint32(0)
    for first in range(0, bits, plan.piece):
        start = _word_of(plan, chunk, first)
        words = accel.load(fresh, start, plan.piece)
        tops = accel.vec(not_zero(bits, word) for word in words)
        staying = words & 0
        if plan.foresees:
            # The code for more than four particles is all ones, apart from the bit for its side.
            more = accel.vec(~not_zero(bits, ~(word | 4 * (0xFFFFFFFF // (2**bits - 1)))) for word in words)
            tops &= accel.load(old, start, plan.piece) << bits - 1 - day | more
            staying = words & ~((tops >> bits - 1) * (2**bits - 1))
        accel.store(old, start, words)
        accel.store(fresh, start, staying)
        for k, top in enumerate(tops):
            found |= top >> bits - 1 - first - k
    return found


@accel.function
def enlist(listed: Array, lengths: Array, which: int, chunk: Any, bits: Any) -> None:
    """List `32 * chunk + k` for each set bit k, if all fit. `lengths[which]` counts them even if they do not."""
    if bits:
        end = accel.atomic_add(lengths, which, accel.popcount(bits))
        bits = bits if end + accel.popcount(bits) <= len(listed) else 0
        while bits:
            listed[end] = 32 * chunk + accel.trailing_zeros(bits)
            end, bits = end + 1, bits & bits - 1


@accel.function
def transfer(plan: Pass, heads: Array, fresh: Array, inwards: bool) -> None:
    window, per_word, threads = plan.window, 32 // plan.bits, accel.group_size(1)
    limits = plan.pitch, *window.shape[1:]
    # If all threads are in one run of memory, saying so lets a CPU move whole vectors.
    in_one_run = plan.piece == 1 and plan.chunks % threads == 0 and plan.run % (threads * per_word) == 0
    offset = accel.local_id(1) if in_one_run else 0
    for turn in range(-(-plan.chunks // threads)):
        chunk, exists = (turn * threads, True) if in_one_run else my_chunk(plan, turn)
        for first in range(0, plan.bits, plan.piece):
            position = _word_of(plan, chunk, first)
            x, y, z = point = point_of(window, position * per_word)
            inside = exists and (window.sites % 32 == 0 or position * per_word < window.sites)
            inside = inside and all(point[k] < limits[k] for k in range(3) if limits[k] % window.extent[k])
            word = (z * window.shape[1] + y) * (plan.pitch // per_word) + x // per_word + offset
            if not inwards:
                if inside:
                    accel.store(heads, word, accel.load(fresh, position + offset, plan.piece))
            elif inside:
                accel.store(fresh, position + offset, accel.load(heads, word, plan.piece))
            elif exists:
                accel.store(fresh, position + offset, (0,) * plan.piece)
