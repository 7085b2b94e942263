"""The description of a model, checked as it is built."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

import accel

from .._checks import whole
from . import _equations, _masks
from ._checks import LARGEST_SIZE, amount, three, unknown
from ._formulas import Formula, values_at
from ._masks import Mask, Shape

AVOGADRO = 6.02214076e23
CERTAIN = 2**48
DEFAULT_REGION = "default"
BOUNDARIES = ("periodic", "reflecting")
_MOST_REGIONS, _MOST_SLOTS = 256, 64

Names = str | Iterable[str] | None


@dataclasses.dataclass(frozen=True)
class Reaction:
    equation: str
    # Ids, the lower first.
    reactants: tuple[int, ...]
    products: Counter[int]
    propensity: float
    # None for all, even those that are declared later.
    regions: frozenset[int] | None


class Placement(NamedTuple):
    species: str
    number: int | None
    concentration: float | None
    region: Names


class Event(NamedTuple):
    """What changes at a time, in seconds. `name` is for messages."""

    time: float
    name: str
    # A species, its new count from the counts before, and the regions where particles are added.
    counts: list[tuple[str, Formula, list[str] | None]]
    # A reaction's number, and its new propensity.
    propensities: list[tuple[int, float]]


class Schedule(NamedTuple):
    """How long to run, in seconds, and the steps between counts and between frames, where a file says so."""

    time: float | None = None
    every: int | None = None
    lattice_every: int | None = None


class Model:
    """A lattice of `shape` (nx, ny, nz) cubic sites that are `spacing` metres wide, in steps of `dt` seconds.

    A site holds at most `slots` particles, whose sizes add up to at most `capacity` (by default, `slots`).
    `boundary` is "periodic" or "reflecting", or one of those for each axis. `lattice` is "byte" or "int"; by default
    it is "byte" unless there are more than 255 species.
    """

    def __init__(
        self,
        shape: Sequence[int],
        spacing: float,
        dt: float,
        *,
        slots: int = 16,
        capacity: int | None = None,
        boundary: str | Sequence[str] = "periodic",
        lattice: str | None = None,
    ) -> None:
        nx, ny, nz = (whole(side, "each side of the lattice", 1) for side in three(shape, "shape"))
        if nx * ny * nz >= 2**32:
            raise accel.InputError(f"a lattice of {nx} x {ny} x {nz} is too large: it must have fewer than 2^32 sites")
        self._shape = nx, ny, nz
        self._spacing, self._dt = amount(spacing, "spacing", positive=True), amount(dt, "dt", positive=True)
        if not 1e-30 < self._spacing < 1e30:
            raise accel.InputError(f"spacing is in metres, and must be between 1e-30 and 1e30, not {spacing!r}")
        self._slots = whole(slots, "slots", 1, _MOST_SLOTS)
        self._capacity = self._slots if capacity is None else whole(capacity, "capacity", 0, LARGEST_SIZE)
        boundaries = (boundary,) * 3 if isinstance(boundary, str) else three(boundary, "boundary")
        for each in boundaries:
            if each not in BOUNDARIES:
                raise unknown("boundary", each, BOUNDARIES)
        self._reflecting = tuple(each == "reflecting" for each in boundaries)
        if lattice not in (None, "byte", "int"):
            raise unknown("lattice", lattice, ("byte", "int"))
        self._lattice = lattice
        self._ids: dict[str, int] = {}
        self._sizes: list[int] = []
        self._diffusion: list[float] = []
        # By (from region, to region, id), where that differs from the species' own D within a region and 0 across.
        self._crossings: dict[tuple[int, int, int], float] = {}
        self._regions = {DEFAULT_REGION: 0}
        self._capacities = [self._capacity]
        # Indexed [z, y, x], and so by site when flat. None until a region is painted.
        self._types: NDArray[np.uint8] | None = None
        self._reactions: list[Reaction] = []
        self._placements: list[Placement] = []
        # These come from files. The start is the slots that the placements then add to.
        self._name, self._schedule = "model", Schedule()
        self._start: NDArray[Any] | None = None
        # In order of time.
        self._events: list[Event] = []
        self._outputs: dict[str, Formula] = {}
        # A reader's hint at a likely mistake in units, added to errors about too many particles or extreme rates.
        self._advice = ""

    @property
    def shape(self) -> Shape:
        """The sites along x, y and z."""
        return self._shape

    @property
    def spacing(self) -> float:
        """A site's width, in metres."""
        return self._spacing

    @property
    def dt(self) -> float:
        """A step, in seconds."""
        return self._dt

    def species(self, name: str, diffusion: float = 0.0, size: int = 1) -> int:
        """Declare a species, and return its id. `diffusion`, in m²/s, holds within each region but not across two."""
        self._check_new("species", name, self._ids)
        if self._lattice == "byte" and len(self._ids) == 255:
            raise accel.InputError(f"{name!r} is species 256, but a byte lattice holds 255; choose lattice='int'")
        size = whole(size, f"the size of {name!r}", 1, LARGEST_SIZE)
        self._diffusion.append(self._checked_diffusion(name, diffusion))
        self._sizes.append(size)
        self._ids[name] = len(self._sizes)
        return self._ids[name]

    def region(self, name: str, mask: ArrayLike | None = None, *, capacity: int | None = None) -> int:
        """Paint the sites of `mask` over what was there, and return the region's id. A name may be painted again."""
        if not (isinstance(name, str) and name in self._regions):
            self._check_new("region", name, self._regions)
            if len(self._regions) == _MOST_REGIONS:
                raise accel.InputError(f"{name!r} is one region too many: the limit is {_MOST_REGIONS}")
        mask = None if mask is None else _masks.checked(mask, self._shape)
        capacity = None if capacity is None else whole(capacity, f"the capacity of {name!r}", 0, LARGEST_SIZE)
        region = self._regions.setdefault(name, len(self._regions))
        if region == len(self._capacities):
            self._capacities.append(self._capacity)
        if capacity is not None:
            self._capacities[region] = capacity
        if mask is not None:
            self._types = np.where(mask.T, np.uint8(region), self._type_grid()).copy()
        return region

    def diffusion(self, species: str, coefficient: float, region: str, to: str | None = None) -> None:
        """Set D, in m²/s, within `region`; or for hops from there into `to`, one way only. 0 forbids those hops."""
        key = self._region(region), self._region(region if to is None else to), self._id(species)
        self._crossings[key] = self._checked_diffusion(species, coefficient)

    def reaction(
        self, equation: str, rate: float | None = None, *, propensity: float | None = None, region: Names = None
    ) -> int:
        """Add a reaction such as "A + B -> C", in the given regions or everywhere, and return its number.

        `rate` is in M/s, 1/s or 1/(M s), by the number of reactants. `propensity` is the constant of one site, in 1/s.
        """
        return self._add_reaction(equation, *_equations.parse(equation, self._ids), rate, propensity, region)

    def place(
        self, species: str, count: int | None = None, *, concentration: float | None = None, region: Names = None
    ) -> None:
        """Have each simulation start by distributing `count` particles, or a `concentration` in M."""
        self._placements.append(self._placement(species, count, concentration, region))

    def box(self, low: Sequence[float], high: Sequence[float]) -> Mask:
        """The mask of the sites with low <= (x, y, z) < high."""
        return _masks.box(self._shape, low, high)

    def ellipsoid(self, center: Sequence[float], radius: float | Sequence[float]) -> Mask:
        """The mask of a sphere, or of an ellipsoid with three radii. Lengths are in sites."""
        return _masks.ellipsoid(self._shape, center, radius)

    def capsule(self, start: Sequence[float], end: Sequence[float], radius: float) -> Mask:
        """The mask of the sites within `radius` of the line from `start` to `end`."""
        return _masks.capsule(self._shape, start, end, radius)

    def dilate(self, mask: ArrayLike, layers: int = 1) -> Mask:
        """`mask`, grown by so many layers. `model.dilate(cell) & ~cell` is a closed membrane."""
        return _masks.dilate(_masks.checked(mask, self._shape), layers, self._reflecting)

    @property
    def _sites(self) -> int:
        return math.prod(self._shape)

    @property
    def _omega(self) -> float:
        """The particles in a site at 1 M."""
        return AVOGADRO * 1000 * self._spacing**3

    @property
    def _id_bits(self) -> int:
        return 32 if self._lattice == "int" or len(self._ids) > 255 else 8

    def _type_grid(self) -> NDArray[np.uint8]:
        return np.broadcast_to(np.uint8(0), self._shape[::-1]) if self._types is None else self._types

    def _diffusion_matrix(self) -> NDArray[np.float64]:
        """Indexed [from, to, id - 1]."""
        matrix: NDArray[np.float64] = np.eye(len(self._regions))[:, :, None] * np.array(self._diffusion)
        for (source, target, species), coefficient in self._crossings.items():
            matrix[source, target, species - 1] = coefficient
        return matrix

    def _reaction_without_room(self) -> str | None:
        """What the first reaction lacks whose reactants or products would not fit even in an otherwise empty site."""
        painted = [k for k in self._regions.values() if (k == 0 if self._types is None else (self._types == k).any())]
        switched_on = {number for event in self._events for number, _ in event.propensities}
        for reaction in (each for k, each in enumerate(self._reactions) if each.propensity or k in switched_on):
            regions = painted if reaction.regions is None else reaction.regions
            capacity = max((self._capacities[k] for k in regions), default=math.inf)
            for side, ids in (("reactants", Counter(reaction.reactants)), ("products", reaction.products)):
                count, size = ids.total(), sum(self._sizes[species - 1] * number for species, number in ids.items())
                needs = []
                if count > self._slots:
                    limit = f" and can have at most {_MOST_SLOTS}" * (count > _MOST_SLOTS)
                    needs.append(f"{count:,} slots, where a site has {self._slots}{limit}")
                if size > capacity:
                    needs.append(f"a capacity of {size:,}, where its sites have at most {capacity:,}")
                if needs:
                    return f"{reaction.equation!r} can never fire: its {side} need {', and '.join(needs)}"
        return None

    def _output_values(self, steps: Any, counts: NDArray[Any]) -> NDArray[np.float64]:
        """Like `counts`, with the outputs in place of the species on the last axis."""
        values = np.empty((*counts.shape[:-1], len(self._outputs)))
        for k, formula in enumerate(self._outputs.values()):
            values[..., k] = values_at(formula, steps, self._dt, counts)
        return values

    def _weight(self, propensity: float) -> int:
        return math.floor(propensity * self._dt * CERTAIN + 0.5)

    def _id(self, name: str) -> int:
        if not isinstance(name, str) or name not in self._ids:
            raise unknown("species", name, self._ids)
        return self._ids[name]

    def _region(self, name: str) -> int:
        if not isinstance(name, str) or name not in self._regions:
            raise unknown("region", name, self._regions)
        return self._regions[name]

    def _region_set(self, names: Names) -> frozenset[int] | None:
        if names is None:
            return None
        return frozenset(map(self._region, [names] if isinstance(names, str) or not np.iterable(names) else names))

    def _placement(self, species: str, count: Any, concentration: Any, region: Names) -> Placement:
        self._id(species)
        if (count is None) == (concentration is None):
            raise accel.InputError(f"give either a count or a concentration of {species!r}")
        regions = self._region_set(region)
        return Placement(
            species,
            None if count is None else whole(count, f"the count of {species!r}"),
            None if concentration is None else amount(concentration, f"the concentration of {species!r}"),
            None if regions is None else [name for name, number in self._regions.items() if number in regions],
        )

    @staticmethod
    def _check_new(kind: str, name: Any, taken: dict[str, int]) -> None:
        if not (isinstance(name, str) and name and name.isprintable() and name == name.strip()):
            raise accel.InputError(f"{name!r} cannot name a {kind}: give printable text, without spaces at its ends")
        if kind == "region" and "," in name:
            raise accel.InputError(f"the region {name!r} cannot have a comma in its name, as .lm files list them so")
        if name in taken:
            raise accel.InputError(f"the {kind} {name!r} is declared twice; rename one")

    def _checked_diffusion(self, name: str, coefficient: Any) -> float:
        coefficient = amount(coefficient, f"the diffusion coefficient of {name!r}")
        if (q := coefficient * self._dt / (self._spacing * self._spacing)) > 0.5 * (1 + 1e-12):
            raise accel.InputError(
                f"{name!r} diffuses too fast: D dt / h^2 is {q:.6g}, and must be at most 0.5. The largest allowed dt "
                f"is {self._spacing**2 / (2 * coefficient):.13g} s, and a third of that is advised"
            )
        return float(coefficient)

    def _add_reaction(
        self, equation: str | None, left: Counter[str], right: Counter[str], rate: Any, propensity: Any, region: Names
    ) -> int:
        equation = equation or _equations.write(left, right)
        if left.total() > 2:
            raise accel.InputError(f"{equation!r} has {left.total()} reactants; split it into steps of at most two")
        reactants = tuple(sorted(map(self._id, left.elements())))
        products = Counter({self._id(name): count for name, count in right.items()})
        reaction = Reaction(equation, reactants, products, 0.0, self._region_set(region))
        self._reactions.append(self._with_rate(reaction, rate, propensity))
        return len(self._reactions) - 1

    def _with_rate(self, reaction: Reaction, rate: Any, propensity: Any) -> Reaction:
        name = repr(reaction.equation)
        if (rate is None) == (propensity is None):
            raise accel.InputError(f"give either a rate or a propensity for {name}")
        if rate is None:
            given = constant = amount(propensity, f"the propensity of {name}")
        else:
            given = amount(rate, f"the rate of {name}")
            constant = (given * self._omega, given, given / self._omega)[len(reaction.reactants)]
        if constant * self._dt * CERTAIN >= 2**63:
            raise accel.InputError(
                f"{name} is too fast: it would fire {constant * self._dt:.3g} times a step. "
                f"Choose a dt of at most {0.1 / constant:.3g} s"
            )
        if given and not self._weight(constant):
            raise accel.InputError(
                f"{name} is too slow to fire ever: its chance in a step, {constant * self._dt:.3g}, is below 2^-49. "
                "Raise dt or the rate, or set the rate to 0"
            )
        return dataclasses.replace(reaction, propensity=constant)
