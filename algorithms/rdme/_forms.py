"""The three forms of a step as lists of launches, and the choice between them. All give the same bits."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal

import accel
from accel import xp

from .._devices import fitted_group, is_wide, items_a_launch
from . import _calendar, _crowded, _dilute, _general
from ._chunks import ROOMY, Pass
from ._halos import Halos
from ._heads import ROW_MULTIPLE
from ._lattice import Lattice
from ._windows import Window, filled

Form = Literal["general", "crowded", "dilute"]
# Takes the first tick, and the number of steps.
Advance = Callable[[int, int], None]

# Particles a site, up to which the dilute form is the quicker.
_DILUTE_DENSITY, _DILUTE_IF_FORESEEN = 0.7, 2.0
# Up to this hop probability most sites stay as they are, and drawing ahead pays.
_FORESEEING_Q = 1 / 64
# Windows are compiled for each shape, which a small lattice on a CPU does not repay.
_FEWEST_CPU_SITES = 8192
_SHORT_LIST_DENSITY = 0.15
_CPU_SPAN = 512
_LARGEST_DILUTE_WINDOW = 8192
_LARGEST_FUSED_WINDOW = 4096
# The operations in one step of one site, in the densest lattice that is stepped as dilute.
_OPERATIONS_A_SITE = 512


@dataclasses.dataclass(frozen=True)
class Choice:
    form: Form
    # The most sites in a window, and the threads that share a dilute one.
    sites: int = 0
    threads: int = 0
    # A dilute window of up to so many sites may take several axes in one launch.
    fused: int = 0
    # Whether to draw ahead; see _calendar.py. No axes are fused then.
    foresees: bool = False
    # See Pass. A short list lets more groups share a GPU's memory; it must be 1 with `foresees`.
    sparseness: int = 1


def _crowded_within(lattice: Lattice, sites: int, room: int) -> Choice:
    fitting = room // _crowded.shared_bytes_a_site(lattice.packing)
    return Choice("crowded", 1 << min(sites, lattice.backend.device.max_group_size, fitting).bit_length() - 1)


def choose(lattice: Lattice, density: float) -> Choice:
    """The quickest form for so many particles a site."""
    device = lattice.backend.device
    if device.max_loop_trips:
        # A window's threads take many sites each, and no bound on their trips holds for every model.
        return Choice("general")
    room = min(device.shared_memory, 48 * 1024)
    bytes_a_site = 2 * lattice.head_bits // 8 + 3
    most = min(_LARGEST_DILUTE_WINDOW, 1 << (room // bytes_a_site).bit_length() - 1)
    # Lattices that are a few sites wide are mostly padding as heads.
    has_lines = lattice.shape[0] >= 4 and max(lattice.pitch, ROW_MULTIPLE * max(lattice.shape[1:])) <= most
    if is_wide(device):
        if has_lines and density <= _DILUTE_DENSITY:
            share = lattice.members * lattice.sites // device.compute_units
            sites = min(most, max(1024, 1 << max(share, 1).bit_length() - 1))
            # A few threads work out the marked sites while the rest wait, so many small groups fill a device best.
            threads, sparseness = (128, 4) if sites == most and density <= _SHORT_LIST_DENSITY else (256, 1)
            fused = min(most, _LARGEST_FUSED_WINDOW)
            return Choice("dilute", sites, fitted_group(device, threads), fused, sparseness=sparseness)
        return _crowded_within(lattice, 512, room)
    if device.supports("simd") and lattice.sites >= _FEWEST_CPU_SITES:
        foresees = lattice.tables.fastest <= 2**32 * _FORESEEING_Q
        if has_lines and density <= (_DILUTE_IF_FORESEEN if foresees else _DILUTE_DENSITY):
            # A side just past a power of two, as a slab's is with its halos, would otherwise halve the window.
            sites = most + most // 8 if 2 * most * bytes_a_site <= device.shared_memory else most
            # Axes are not fused here: a launch costs little, and the C compiler's time does not.
            return Choice("dilute", sites, 32, foresees=foresees)
        return _crowded_within(lattice, 256, device.shared_memory)
    return Choice("general")


class Launches:
    """Queues steps. A step's number is `clock[0]` plus a tick, so that a recording of steps can be played again."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice, self._reflecting = lattice, lattice.share.reflecting
        self.halos = None if lattice.share.comm is None else Halos(lattice)
        self.clock = xp.zeros(1, dtype=accel.uint64, device=lattice.backend)

    def _arguments(self, tick: int) -> tuple[object, ...]:
        return self._lattice.slots, self._lattice.counters, self.clock, tick, self._lattice.tables.law

    def _over_sites(self, kernel: Any, arguments: tuple[object, ...], *more: object) -> None:
        lattice = self._lattice
        span, group = (_CPU_SPAN, (1, 1)) if lattice.backend.device.supports("simd") else (1, None)
        launch = kernel.over((lattice.members, -(-lattice.sites // span)), group=group)
        launch(*arguments, bool(lattice.side), lattice.sites, span, *more)

    def sweep(self, axis: int, tick: int) -> None:
        lattice = self._lattice
        if lattice.shape[axis] > 1:
            self._over_sites(_general.sweep, self._arguments(tick), lattice.shape, axis, self._reflecting[axis])
            lattice.side ^= 1

    def react(self, tick: int, summed: bool | None = None) -> None:
        lattice = self._lattice
        *arguments, _ = self._arguments(tick)
        law = lattice.tables.law
        if summed is not None:
            law = law._replace(chemistry=law.chemistry._replace(summed=summed, linked=summed))
        if lattice.tables.reacts:
            self._over_sites(_general.react_in_place, (*arguments, law))

    def of(self, choice: Choice) -> Advance:
        if choice.form == "general":
            return self._general
        return self._crowded(choice) if choice.form == "crowded" else self._dilute(choice)

    def _general(self, first: int, steps: int) -> None:
        for tick in range(first, first + steps):
            if self.halos:
                self.halos.fill_slots()
            for axis in range(3):
                self.sweep(axis, tick)
            self.react(tick)

    def _axes(self) -> list[int]:
        """The axes that need a sweep. The sweep along z also fires the reactions."""
        lattice = self._lattice
        return [axis for axis in range(3) if lattice.shape[axis] > 1 or (axis == 2 and lattice.tables.reacts)]

    def _crowded(self, choice: Choice) -> Advance:
        lattice = self._lattice
        launches = []
        for axis in self._axes():
            window = _crowded.choose_window(lattice.shape, self._reflecting, axis, lattice.packing, choice.sites)
            launch = _crowded.sweep.over(groups=(lattice.members, window.groups), group=(1, window.sites))
            launches.append((launch, window, axis, axis == 2 and lattice.tables.reacts))

        def advance(first: int, steps: int) -> None:
            for tick in range(first, first + steps):
                if self.halos:
                    self.halos.fill_slots()
                for launch, *constants in launches:
                    launch(*self._arguments(tick), lattice.side, *constants)
                    lattice.side ^= 1

        return advance

    def _dilute_pass(self, choice: Choice, axes: tuple[int, ...]) -> Pass:
        lattice, tables = self._lattice, self._lattice.tables
        padded = lattice.pitch, *lattice.shape[1:]
        extent = [padded[axis] if axis in axes else least for axis, least in enumerate((ROW_MULTIPLE, 1, 1))]
        window = Window(lattice.shape, self._reflecting, filled(padded, extent, choice.sites, (0, 1, 2)))
        piece = 1 if lattice.backend.device.supports("simd") else 4
        reacts = tables.reacts and 2 in axes
        roomy = min(tables.sure) >= ROOMY
        return Pass(
            window,
            axes,
            lattice.head_bits,
            lattice.pitch,
            piece,
            reacts,
            reacts and tables.births,
            roomy,
            choice.foresees,
            choice.sparseness,
        )

    def _dilute(self, choice: Choice) -> Advance:
        lattice = self._lattice
        padded = lattice.pitch, *lattice.shape[1:]
        together = max((count for count in (2, 3) if math.prod(padded[:count]) <= choice.fused), default=0)
        passes = [tuple(range(together))] * bool(together) + [(axis,) for axis in self._axes() if axis >= together]
        plans = [self._dilute_pass(choice, axes) for axes in passes]
        group = 1, choice.threads
        launches = [_dilute.sweeps.over(groups=(lattice.members, plan.window.groups), group=group) for plan in plans]
        heads = lattice.heads()
        calendar = xp.empty(
            (3, *heads.words.shape) if choice.foresees else (3, 1, 4), dtype=accel.uint32, device=lattice.backend
        )
        calendars = [calendar[plan.axes[0]] for plan in plans]
        most_steps = items_a_launch(lattice.backend.device, lattice.members * lattice.sites * _OPERATIONS_A_SITE)

        def advance(first: int, steps: int) -> None:
            stride = min(steps, most_steps) if together == 3 and not self.halos else 1
            for tick in range(first, first + steps, stride):
                if self.halos:
                    self.halos.fill_heads()
                day = (tick - first) % heads.bits
                if choice.foresees and not day:
                    self._foresee(calendar, tick, min(heads.bits, first + steps - tick))
                for launch, plan, own_calendar in zip(launches, plans, calendars, strict=True):
                    launch(*self._arguments(tick), heads, plan, min(stride, first + steps - tick), own_calendar, day)

        return advance

    def _foresee(self, calendar: accel.Array, tick: int, steps: int) -> None:
        lattice = self._lattice
        codes, entries = (words.view(f"uint{lattice.head_bits}") for words in (lattice.heads().words, calendar))
        groups = lattice.members, -(-codes.shape[1] // _calendar.SITES_A_GROUP)
        rows = lattice.shape[0], lattice.pitch
        calendar[...] = 2**32 - 1
        _calendar.foresee.over(groups=groups, group=(1, _calendar.THREADS))(
            *self._arguments(tick), codes, rows, steps, lattice.tables.reacts, entries
        )
