"""What can be added to a simulation: fields, kernels, substances, and the rules that cells follow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import accel

from . import _checks
from ._columns import Columns
from ._death import Death
from ._division import EVERY_TYPE, Growth
from ._settings import Medium, Response
from ._stepper import UserKernel

# A field of one of these names would be taken for the cells' own column in a file.
_RESERVED = "id x y z diameter radius volume mass density adherence type shape tractor sphere".split()  # noqa: SIM905


def _type(type: int | None) -> int:
    return EVERY_TYPE if type is None else _checks.whole(type, "type", 0, 2**31 - 1)


class Biology(Columns):
    __slots__ = ()

    def add_field(self, name: str, values: ArrayLike = 0.0, *, dtype: Any = None) -> None:
        """Give each cell a number, or a row of them, which daughters inherit. Kernels see `cells.fields.NAME[i]`."""
        _checks.new_name(name, "field", [*_RESERVED, *self._population.fields])
        given = _checks.array(values, name)
        kind = np.dtype((self.dtype if given.dtype.kind == "f" else given.dtype) if dtype is None else dtype)
        if given.ndim > 2 or 0 in given.shape[1:] or kind.kind not in "biuf":
            raise accel.InputError(f"a field has a number for each cell, or a row of numbers, and {name} does not")
        checked = self._checked(given, name, given.shape[1:], kind)
        self._add_column(name, kind, given.shape[1:])
        self._population.write(name, checked)

    def add_kernel(self, kernel: Any, *arguments: Any, divides: bool = True) -> None:
        """Run `kernel(cells, *arguments)` in every step.

        With `divides=False` the kernel can neither divide nor remove cells, and steps are quicker.
        """
        if not hasattr(kernel, "over"):
            raise accel.InputError("add_kernel takes an @accel.kernel whose first parameter is the cells")
        self._add_column("tractor", self.dtype, (3,))
        self._stepper.kernels.append(UserKernel(kernel, arguments, divides))
        self._stepper.forget()

    def add_growth(self, *, threshold: float = 40, rate: float = 300, type: int | None = None) -> None:
        """Cells gain `rate` in volume per unit of time, and divide once their diameter is above `threshold`."""
        rule = Growth(_type(type), _checks.number(threshold, "threshold", above=0), _checks.number(rate, "rate"))
        self._stepper.growth.append(rule)
        self._stepper.forget()

    def add_substance(
        self,
        name: str,
        *,
        diffusion: float = 0,
        decay: float = 0,
        resolution: int = 10,
        edges: str = "no-flux",
        edge_value: float = 0,
    ) -> None:
        """A substance on `resolution` cubed voxels that fill the bounds. It starts at zero."""
        _checks.new_name(name, "substance", self._stepper.volumes)
        if self._population.settings.bounds == "open":
            raise accel.InputError("a substance needs bounds='closed' or bounds='torus'")
        self._stepper.add_volume(name, Medium.checked(diffusion, decay, resolution, edges, edge_value))
        self._stepper.forget()

    def _substance(self, name: str) -> str:
        if name not in self._stepper.volumes:
            raise accel.InputError(f"there is no substance {name!r}; call add_substance first")
        return name

    def _respond(self, add: Callable[[Response], None], substance: str, type: int | None, amount: float) -> None:
        add(Response(self._substance(substance), _type(type), amount))
        self._stepper.forget()

    def add_secretion(self, substance: str, quantity: float = 1, *, type: int | None = None) -> None:
        """Cells add `quantity` to their voxel in each step. A negative one takes the substance up."""
        self._respond(self._stepper.secretions.append, substance, type, _checks.number(quantity, "quantity"))

    def add_chemotaxis(self, substance: str, speed: float, *, type: int | None = None) -> None:
        """Cells move `speed` up the substance's gradient in each step, or down it if that is negative."""
        self._respond(self._stepper.climbs.append, substance, type, _checks.number(speed, "speed"))

    def add_uptake(self, substance: str, rate: float, *, type: int | None = None) -> None:
        """Each cell clears the substance from `rate` of volume per unit of time, and so takes more where more is."""
        self._respond(self._stepper.add_uptake, substance, type, _checks.number(rate, "rate", least=0))

    def add_death(
        self,
        rate: float | None = None,
        *,
        substance: str | None = None,
        below: float | None = None,
        type: int | None = None,
        becomes: int | None = None,
    ) -> None:
        """Cells die at `rate` per unit of time, or at once without one; with `substance`, only where it is `below`.

        A cell that dies is removed, unless it `becomes` another type.
        """
        if (substance is None) != (below is None):
            raise accel.InputError("substance and below go together, as in substance='oxygen', below=0.1")
        if rate is None and substance is None and type is None:
            raise accel.InputError("every cell would die at once; give a rate, a substance or a type")
        rule = Death(
            None if rate is None else _checks.number(rate, "rate", least=0),
            None if substance is None else self._substance(substance),
            None if below is None else _checks.number(below, "below", above=0),
            None if type is None else _type(type),
            None if becomes is None else _checks.whole(becomes, "becomes", 0, 2**31 - 1),
        )
        self._stepper.deaths.append(rule)
        self._stepper.forget()
