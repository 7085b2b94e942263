"""The numbers that hold for a whole run, and the rules of its biology. A checkpoint stores these as they are."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

import accel

from .._checks import choice, number, whole
from . import _checks
from ._mechanics import BOUNDS, Walls
from ._substances import EDGES, MOST, Diffusion

MAX_RESOLUTION = 1024


@dataclasses.dataclass
class Settings:
    dt: float
    max_displacement: float
    bounds: str
    lo: float
    hi: float
    cutoff: float | str | None
    additional_radius: float
    repulsion: float
    attraction: float
    across_seam: bool
    dtype: str
    seed: int

    def __post_init__(self) -> None:
        self.dt = number(self.dt, "dt", above=0)
        self.max_displacement = number(self.max_displacement, "max_displacement", above=0)
        self.bounds = choice(self.bounds, "bounds", BOUNDS)
        self.lo, self.hi = _checks.interval(self.lo, self.hi)
        if isinstance(self.cutoff, str):
            choice(self.cutoff, "a cutoff that is not a number", ["full"])
        elif self.cutoff is not None:
            self.cutoff = number(self.cutoff, "cutoff", above=0)
        self.additional_radius = number(self.additional_radius, "additional_radius", least=0)
        self.repulsion = number(self.repulsion, "repulsion")
        self.attraction = number(self.attraction, "attraction")
        self.across_seam = bool(self.across_seam)
        self.dtype = choice(self.dtype, "dtype", ["float32", "float64"])
        self.seed = whole(self.seed, "seed", 0, 2**64 - 1)
        limits = np.finfo(self.dtype)
        for name, value in vars(self).items():
            if isinstance(value, float) and value and not float(limits.tiny) <= abs(value) <= float(limits.max):
                raise accel.InputError(f"{name} is {value}, which {self.dtype} cannot hold")
        if limits.dtype.type(self.lo) == limits.dtype.type(self.hi):
            raise accel.InputError(f"lo and hi are the same number in {self.dtype}")

    @property
    def radius(self) -> tuple[float, float]:
        """The cutoff, as a factor for the largest diameter and a length to add."""
        if isinstance(self.cutoff, float):
            return 0.0, self.cutoff
        return 1.0, 2 * self.additional_radius if self.cutoff == "full" else 0.0

    @property
    def torus(self) -> tuple[float, float] | None:
        return (self.lo, self.hi) if self.bounds == "torus" and self.across_seam else None

    @property
    def walls(self) -> Walls:
        real = np.dtype(self.dtype).type
        top = min(real(self.hi - 1e-10), np.nextafter(real(self.hi), real(-np.inf)))
        return Walls(BOUNDS.index(self.bounds), self.lo, self.hi, max(float(top), self.lo))


class Medium(NamedTuple):
    """How a substance spreads."""

    diffusion: float
    decay: float
    resolution: int
    edges: str
    edge_value: float

    @classmethod
    def checked(cls, diffusion: Any, decay: Any, resolution: Any, edges: Any, edge_value: Any) -> Medium:
        medium = cls(
            number(diffusion, "diffusion", least=0),
            number(decay, "decay", least=0),
            whole(resolution, "resolution", 1, MAX_RESOLUTION),
            choice(edges, "edges", EDGES),
            number(edge_value, "edge_value", least=0),
        )
        if medium.edge_value > MOST or (medium.edge_value and edges != "dirichlet"):
            raise accel.InputError(f"edge_value needs edges='dirichlet', and can be at most {MOST:g}")
        return medium

    def spacing(self, settings: Settings) -> float:
        return (settings.hi - settings.lo) / self.resolution

    def rule(self, settings: Settings) -> Diffusion:
        spread = self.diffusion / self.spacing(settings) / self.spacing(settings)
        rate = self.decay + 6 * spread
        # The tolerance accepts the dt that the message suggests, which is rounded to 12 digits.
        if rate * settings.dt > 1 + 1e-11:
            raise accel.InputError(
                f"this substance is unstable at dt = {settings.dt:g}: the largest dt is {1 / rate:.12g}. "
                "Lower dt, the resolution, the diffusion or the decay"
            )
        return Diffusion(1 - self.decay * settings.dt, spread * settings.dt, EDGES.index(self.edges), self.edge_value)


class Response(NamedTuple):
    """Cells of a type secrete a substance, take it up or climb it, by an amount."""

    substance: str
    type: int
    amount: float
