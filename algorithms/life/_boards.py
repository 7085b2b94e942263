"""A stack of packed boards on a device, and the choice of kernel that advances it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

import accel
from accel import xp

from .._devices import fitted_group, items_a_launch, items_a_thread, runs
from .._memory import require_room
from . import _evolve, _layout, _survey, _tiles
from ._circuits import circuit
from ._evolve import MARGIN
from ._layout import GHOSTS, QUAD, Size
from ._rules import Rule

Cells = NDArray[np.uint8]

# Leaves room for halos and ghosts in 32-bit coordinates.
LONGEST_SIDE = 2**30
# The deepest pipeline that fits in a thread's registers with room to spare.
DEPTH = 7
# With four times the gates, so few generations already hide the time of memory, and the loop stays about as long.
NON_TOTALISTIC_DEPTH = 3
# A compute unit holds 8 strips of a totalistic rule at once, and 12 or 16 of any other. A last wave should be full.
_STRIPS_PER_UNIT, _NON_TOTALISTIC_STRIPS_PER_UNIT = 16, 48
_TALLEST_BAND = 128
# Fewer generations do not pay for copying a tile, and more make its halo too large.
_TILED_GENERATIONS = range(6, 2 * DEPTH + 1, 2)
# Words times generations. A shorter run is over before the tiled kernel could have been translated.
_WORK_THAT_REPAYS_TILES = 1 << 27
_RESIDENT_GENERATIONS = 4096
_OPERATIONS_A_QUAD = 256
_CELLS_PER_BAND = 1 << 24
_LAUNCHES_AHEAD = 64


def assemble(bands: Iterable[tuple[int, Cells]], height: int, width: int) -> Cells:
    """From the top row and the cells of each band. A cell is live if it is so in any."""
    cells = np.zeros((height, width), np.uint8)
    for top, band in bands:
        cells[top : top + len(band)] |= band
    return cells


class Boards:
    """All cells start dead."""

    def __init__(self, count: int, width: int, height: int, rule: Rule, torus: bool, backend: accel.Backend) -> None:
        if not (1 <= width <= LONGEST_SIDE and 1 <= height <= LONGEST_SIDE):
            raise accel.InputError(f"a board cannot be {width}x{height}: each side is from 1 to {LONGEST_SIDE} cells")
        self.size, self.backend = Size.of(width, height, torus), backend
        require_room(backend, f"A board of {width}x{height} cells", [4 * count * self.size.words] * 2)
        self.generation = 0
        self._law = _evolve.Law(circuit(rule), rule.is_totalistic, torus)
        self._depth = DEPTH if rule.is_totalistic else NON_TOTALISTIC_DEPTH
        # Only `banded` needs a margin, and on a GPU it could take an allocator up to the next power of two.
        margin, size = 0 if backend.device.supports("subgroups") else MARGIN, count * self.size.words
        padded = [xp.zeros(size + 2 * margin, dtype=xp.uint32, device=backend) for _ in range(2)]
        # The present boards and room for the next ones, each as its whole storage and as a stack.
        self._pair = [(words, xp.reshape(words[margin : margin + size], (count, -1))) for words in padded]
        self._has_ghosts = torus and width % QUAD != 0
        # For how many more generations the ghosts hold.
        self._ghost_life = 0
        # For a slab of a larger board: the rows that are no halo, and the number of its first row on that board.
        self._own, self._first_row = range(count * height), 0

    @property
    def _front(self) -> accel.Array:
        return self._pair[0][1]

    @property
    def _back(self) -> accel.Array:
        return self._pair[1][1]

    def _group(self, threads: int) -> int:
        return fitted_group(self.backend.device, threads)

    def _band_rows(self) -> int:
        return max(1, _CELLS_PER_BAND // (self.size.quads * QUAD))

    def load(self, blocks: Iterable[tuple[int, int, Cells]]) -> None:
        """Replace whole rows by blocks of (top, left, cells). The rows of all the boards are numbered in one run."""
        words, pitch, step = xp.reshape(self._front, (-1,)), 4 * self.size.quads, self._band_rows()
        for top, left, cells in blocks:
            for start in range(0, len(cells), step):
                packed = _layout.pack(cells[start : start + step], self.size.quads, left)
                words[(top + start) * pitch : (top + start) * pitch + len(packed)] = packed
        self._ghost_life = 0

    def fill_with_soup(self, seed: int) -> None:
        _survey.fill_with_soup.over(self.size.words)(self._front[0], self.size, seed, self._first_row)
        self._ghost_life = 0

    def bands(self) -> Iterator[tuple[int, Cells]]:
        """The top row and the cells of each band of rows that may hold a live cell."""
        words, pitch, step = xp.reshape(self._front, (-1,)), 4 * self.size.quads, self._band_rows()
        for top in self._own[::step]:
            packed = words[top * pitch : min(top + step, self._own.stop) * pitch].to_numpy()
            if packed.any():
                yield self._first_row + top, _layout.unpack(packed, self.size)

    def all_bands(self) -> Iterator[tuple[int, Cells]]:
        """As `bands`, with those of the other ranks if the board is split."""
        return self.bands()

    def cells(self) -> Cells:
        cells = assemble(self.bands(), len(self._own), self.size.width)
        return cells.reshape(-1, self.size.height, self.size.width)

    def _own_rows(self) -> tuple[accel.Array, Size]:
        """As one board."""
        pitch = 4 * self.size.quads
        words = xp.reshape(self._front, (-1,))[self._own.start * pitch : self._own.stop * pitch]
        return words, self.size._replace(height=len(self._own))

    def population(self) -> int:
        words, size = self._own_rows()
        counts = xp.empty(min(size.height * size.quads, 65536), dtype=xp.int64, device=self.backend)
        _survey.count_cells.over(len(counts), group=self._group(128))(words, size, counts)
        return int(counts.to_numpy().sum())

    def shrunk(self, width: int, height: int) -> Cells:
        """A single board, made small enough by a whole factor."""
        return self._shrunk_by(max(-(-self.size.width // width), -(-self.size.height // height)))

    def occupied(self, side: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """With a single board cut into squares of this side: the rows and the columns of them that hold a live cell."""
        picture = self._shrunk_by(side)
        return np.flatnonzero(picture.any(axis=1)), np.flatnonzero(picture.any(axis=0))

    def _shrunk_by(self, factor: int) -> Cells:
        (words, size), above = self._own_rows(), (self._first_row + self._own.start) % factor
        shape = -(-(above + size.height) // factor), -(-size.width // factor)
        picture = xp.empty(shape, dtype=xp.uint8, device=self.backend)
        most = items_a_thread(self.backend.device, min(factor, size.width) // QUAD + 4)
        for rows in runs(min(factor, above + size.height), most):
            _survey.shrink.over(shape)(words, size, factor, above, (rows.start, rows.stop), picture)
        return picture.to_numpy()

    def advance(self, generations: int) -> None:
        goal, launches, earlier = self.generation + generations, 0, None
        device = self.backend.device
        while self.generation < goal:
            remaining = goal - self.generation
            if device.supports("simd") and self.size.height > 1 and self.size.words > 256:
                is_short = remaining < _TILED_GENERATIONS[0] or goal * self._front.size < _WORK_THAT_REPAYS_TILES
                if is_short or not self._has_room_for_tiles():
                    self.run_banded()
                else:
                    self.run_tiled(min(remaining // 2 * 2, _TILED_GENERATIONS[-1]))
            elif self.size.words <= _evolve.resident_words(device.shared_memory):
                self.run_resident(min(remaining, self._most_resident_generations()))
            elif remaining >= self._depth and device.supports("subgroups"):
                self.run_streaming()
            else:
                self.run_single()
            launches += 1
            if launches % _LAUNCHES_AHEAD == 0:
                # The device always has work, but an interrupt does not find hours of it queued.
                if earlier:
                    earlier.wait()
                earlier = self.backend.event()

    def _has_room_for_tiles(self) -> bool:
        """Whether a tile has as many rows of its own as its halo has."""
        blocks, generations = _tiles.blocks_within(self.backend.device.shared_memory, self._law.torus), 2 * DEPTH
        return _tiles.most_rows(blocks, self.size, generations) >= 2 * generations

    def _resident_threads(self) -> int:
        quads = self.size.height * self.size.quads
        return self._group(32 if quads <= 32 else 256 if quads <= 256 else 512)

    def _most_resident_generations(self) -> int:
        device, threads = self.backend.device, self._resident_threads()
        turns = -(-self.size.height * self.size.quads // threads)
        operations = len(self._front) * turns * threads * _OPERATIONS_A_QUAD * (1 if self._law.totalistic else 2)
        # Renewing the ghosts takes about three trips a generation for each of a thread's rows.
        return min(_RESIDENT_GENERATIONS, items_a_launch(device, operations), items_a_thread(device, 4 * turns + 4))

    def run_resident(self, generations: int) -> None:
        launch = _evolve.resident.over(groups=len(self._front), group=self._resident_threads())
        room = _evolve.resident_words(self.backend.device.shared_memory)
        launch(self._front, self._back, self.size, self._law, generations, room)
        self._ghost_life = 0
        self._swap(generations)

    def run_single(self) -> None:
        self._need_ghosts(1)
        launch = _evolve.single.over(
            (len(self._front), self.size.height * self.size.quads), group=(1, self._group(128))
        )
        launch(self._front, self._back, self.size, self._law)
        self._swap(1)

    def run_banded(self) -> None:
        self._need_ghosts(1)
        # An even number of rows, and a few bands for each core.
        share = self.size.height // (4 * self.backend.device.compute_units)
        band = min(_TALLEST_BAND, max(share, 16), self.size.height) // 2 * 2
        grid = len(self._front), -(-self.size.height // band), 4 * self.size.quads
        launch = _evolve.banded.over(grid, group=(1, 1, self._group(256)))
        launch(self._pair[0][0], self._pair[1][0], self.size, self._law, band)
        self._swap(1)

    def run_tiled(self, generations: int, blocks: int | None = None) -> None:
        self._need_ghosts(generations)
        device, height = self.backend.device, self.size.height
        blocks = blocks or _tiles.blocks_within(device.shared_memory, self._law.torus)
        count, across = len(self._front), -(-self.size.quads // _tiles.WIDTH)
        # Tiles of one height, and as many for each core, unless they would be mostly halo.
        least = -(-height // _tiles.most_rows(blocks, self.size, generations))
        even_share = -(-least * count * across // device.compute_units) * device.compute_units // (count * across)
        band = -(-height // max(least, min(even_share, height // (4 * generations))))
        launch = _tiles.tiled.over(groups=(count, -(-height // band), across), group=(1, 1, _tiles.WIDTH))
        launch(self._front, self._back, self.size, self._law, generations, band, blocks)
        self._swap(generations)

    def run_streaming(self, depth: int | None = None, strip: int | None = None) -> None:
        depth = depth or self._depth
        self._need_ghosts(depth)
        count, height, across = len(self._front), self.size.height, -(-self.size.quads // _evolve.OWNERS)
        # Enough strips to fill the device a few times, and no more: each costs 2 * depth rows to fill its pipeline.
        strips = _STRIPS_PER_UNIT if self._law.totalistic else _NON_TOTALISTIC_STRIPS_PER_UNIT
        bands = max(1, self.backend.device.compute_units * strips // (count * across))
        strip = strip or min(-(-height // bands), items_a_thread(self.backend.device))
        launch = _evolve.streaming.over(groups=(count, -(-height // strip), across), group=(1, 1, 32))
        launch(self._front, self._back, self.size, self._law, strip, depth)
        self._swap(depth)

    def _need_ghosts(self, generations: int) -> None:
        if self._has_ghosts and self._ghost_life < generations:
            _evolve.renew_ghosts.over((len(self._front), self.size.height), group=(1, self._group(128)))(
                self._front, self.size
            )
            self._ghost_life = GHOSTS

    def _swap(self, generations: int) -> None:
        self._pair, self.generation = self._pair[::-1], self.generation + generations
        self._ghost_life -= generations
