"""Lays compartments out as regions, and says where their species go and react.

A model of compartments is well mixed, and has no shapes. Each rate is scaled by the sites that its reactants share, so
that with quick diffusion the lattice has the model's own kinetics, whatever the regions' sizes.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

import accel

from .._files import named
from . import _masks, _toml
from ._checks import unknown
from ._model import DEFAULT_REGION, Model

# A reaction's reactants and products.
Sides = tuple[Counter[str], Counter[str]]


def lay_in_layers(model: Model, volumes: Mapping[str, float | None]) -> None:
    """Along z, in order, with sites in proportion to the volumes. None stands for a surface, which gets one plane."""
    nx, ny, nz = model.shape
    spare = model._sites - nx * ny * sum(volume is None for volume in volumes.values())
    total = sum(filter(None, volumes.values()))
    shares = [nx * ny if volume is None else max(spare, 0) * (volume / total) for volume in volumes.values()]
    # Sites are counted to and fro, so that even a layer of a few sites is in one piece.
    z, y, x = np.indices((nz, ny, nx), np.uint32, sparse=True)
    row = z * np.uint32(ny) + np.where(z % 2, ny - 1 - y, y)
    place = (row * np.uint32(nx) + np.where(row % 2, nx - 1 - x, x)).T
    for name, (start, end) in zip(volumes, itertools.pairwise(np.rint(np.cumsum([0, *shares]))), strict=True):
        model.region(name, (start <= place) & (place < end))


def paint(model: Model, regions: Any, declared: Collection[str], inhabited: Collection[str]) -> None:
    """`regions` has masks by name, or is the name and the text of a TOML file."""
    if isinstance(regions, Mapping):
        for name, mask in regions.items():
            model.region(name, mask)
    else:
        with named(regions[0]):
            _toml.read_regions(regions[1], model)
    for name in model._regions:
        if name != DEFAULT_REGION and name not in declared:
            raise accel.InputError(f"in the regions: {unknown('compartment', name, declared).message}")
    if len(rest := [name for name in inhabited if name not in model._regions or name == DEFAULT_REGION]) > 1:
        raise accel.InputError(f"the regions leave out {' and '.join(map(repr, rest))}; only one can take the rest")
    for name in rest:
        model.region(name, model._type_grid().T == 0)


class Habitats:
    """The regions in which each species lives. `homes` gives each one's compartment, which is painted already."""

    def __init__(self, model: Model, homes: Mapping[str, str]) -> None:
        self._model, self._homes = model, homes
        self._regions = {species: [home] for species, home in homes.items()}
        self._is_whole, self._painted = model._types is None, model._type_grid().T
        self._compartment_of = {name: name for name in model._regions}
        self._count_sites()
        for home in dict.fromkeys(homes.values()):
            if not self.sites([home]):
                raise accel.InputError(
                    f"the compartment {home!r} gets no site; enlarge the lattice, or give it a shape with --regions"
                )

    def _count_sites(self) -> None:
        model = self._model
        counts = [model._sites] if self._is_whole else np.bincount(model._type_grid().ravel(), minlength=256).tolist()
        self._sites = dict(zip(model._regions, counts, strict=False))

    def sites(self, regions: Collection[str] | None) -> int:
        return self._model._sites if regions is None or self._is_whole else sum(self._sites[name] for name in regions)

    def of(self, species: str) -> list[str] | None:
        """None is everywhere."""
        return None if self._is_whole else list(self._regions[species])

    def _contact(self, inner: str, outer: str) -> _masks.Mask:
        """The sites of one compartment that are one hop from another."""
        mask = self._painted == self._model._region(outer)
        near = np.zeros_like(mask)
        for (axis, has_walls), shift in itertools.product(enumerate(self._model._reflecting), (1, -1)):
            moved = np.roll(mask, shift, axis)
            if has_walls:
                moved.swapaxes(0, axis)[min(shift, 0)] = False
            near |= moved
        return np.asarray(near & (self._painted == self._model._region(inner)))

    def let_meet(self, reactions: Sequence[Sides]) -> None:
        """Two reactants of different compartments meet in the sites of the smaller one that touch the larger."""
        model, guests = self._model, dict[tuple[str, str], list[str]]()
        for left, _ in reactions:
            if len({self._homes[name] for name in left}) > 1:
                host, guest = sorted(left, key=lambda name: (self._sites[self._homes[name]], self._homes[name]))
                guests.setdefault((self._homes[host], self._homes[guest]), []).append(guest)
        for (inner, outer), names in guests.items():
            contact = self._contact(inner, outer)
            if not contact.any():
                raise accel.InputError(
                    f"{names[0]!r} of {outer!r} reacts with a species of {inner!r}, but those compartments do not "
                    "touch; give them shapes with --regions"
                )
            # A site may touch several compartments, so an earlier contact is cut again.
            before = model._type_grid().T
            for number in np.unique(before[contact]).tolist():
                whole = list(model._regions)[number]
                part = f"{whole} at {outer}"
                model.region(part, contact & (before == number), capacity=model._capacities[number])
                self._compartment_of[part] = inner
                for species, regions in self._regions.items():
                    regions += [part] * (whole in regions or species in names)
        self._count_sites()

    def place_of(self, left: Counter[str], right: Counter[str]) -> tuple[list[str] | None, float]:
        """Where a reaction occurs, and the number of sites that stands for the well-mixed volume in its rate."""
        if self._is_whole or left.total() == 1 or not (left or right):
            return None, self._model._sites
        if not left:
            regions = self.of(next(iter(right)))
            return regions, self.sites(regions)
        one, other = (self._regions[name] for name in left.elements())
        shared = [name for name in one if name in other]
        return shared, self.sites(one) * self.sites(other) / self.sites(shared)

    def _way_home(self, species: str, made_in: set[str]) -> set[str]:
        """The regions to cross: those of the compartments where it is made, or all if one does not touch its own."""
        compartments = {self._compartment_of[region] for region in made_in}
        if not all(self._contact(name, self._homes[species]).any() for name in compartments):
            compartments = set(self._compartment_of.values())
        return {region for region, name in self._compartment_of.items() if name in compartments}

    def let_diffuse(self, reactions: Sequence[Sides]) -> None:
        """A species moves freely in its own regions. Made outside them, it wanders until it gets there, and stays."""
        if self._is_whole:
            return
        model, reach = self._model, {species: set(own) for species, own in self._regions.items()}
        is_settled = False
        while not is_settled:
            is_settled = True
            for left, right in (each for each in reactions if each[1]):
                where = {name for name in self.place_of(left, right)[0] or reach[next(iter(left))] if self._sites[name]}
                for species in (each for each in right if not where <= reach[each]):
                    reach[species] |= self._way_home(species, where - reach[species])
                    is_settled = False
        for species, own in self._regions.items():
            coefficient, outside = model._diffusion[model._id(species) - 1], reach[species] - set(own)
            if outside and not coefficient:
                raise accel.InputError(
                    f"{species!r} is made outside its compartment {self._homes[species]!r}, and must diffuse to get "
                    "there; give it a diffusion coefficient above 0"
                )
            for source, target in (*itertools.permutations(own, 2), *itertools.product(outside, reach[species])):
                model.diffusion(species, coefficient, source, target)
