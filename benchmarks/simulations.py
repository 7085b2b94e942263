"""The lattice Boltzmann and photon examples: accel on each backend, beside the same algorithms in CUDA C."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

import accel
from examples import lattice_boltzmann as fluid
from examples import photon_transport as light

from . import _cuda
from ._measure import Bench, Share, check_close, for_backend

BY_HAND = "CUDA C"
STEPS = 20
FLOW = fluid.Flow(relaxation_time=0.6, force=1e-6, inflow=0.05)
SLAB = light.Slab()
# Both of its words are in use.
SEED = 0x0123456789ABCDEF
# Wide enough for the groups that are timed, and not a multiple of them.
CHECKED_SHAPE, CHECKED_PHOTONS = (50, 1100), 1_000_003


def make_lattice(height: int, width: int) -> fluid.Lattice:
    y, x = np.ogrid[:height, :width]
    return fluid.Lattice((x - width // 4) ** 2 < (height // 12) ** 2 - (y - height // 2) ** 2, FLOW)


class WithAccel:
    def __init__(self, name: str) -> None:
        self.name, self.backend, self.synchronize = name, name, accel.get_backend(name).synchronize

    def advance(self, lattice: fluid.Lattice) -> None:
        lattice.advance(STEPS)

    def score(self, photons: int) -> Any:
        return light.score_photons(SLAB, photons, SEED).to_numpy()


class ByHand:
    """Its lattice is set up by accel, and only the kernels differ."""

    def __init__(self) -> None:
        self.name, self.backend, self.synchronize = BY_HAND, "cupy", _cuda.synchronize
        self._step = _cuda.kernel("lattice_boltzmann.cu", "stream_and_collide")
        self._transport = _cuda.kernel("photon_transport.cu", "transport")

    def advance(self, lattice: fluid.Lattice) -> None:
        (height, width), (tau, force, inflow) = lattice.solid.shape, lattice.flow
        source, target, walls = lattice.populations.native, lattice.spare.native, lattice.walls.native
        numbers = *np.int32([height, width]), *np.float32([1 / tau, force * tau, inflow])
        # STEPS is even, so the result lies where the lattice expects it.
        for _ in range(STEPS):
            self._step((math.ceil(width / 256), height, 1), (256, 1, 1), (source, target, walls, *numbers))
            source, target = target, source

    def score(self, photons: int) -> Any:
        import cupy

        tally = cupy.zeros((2, 2), np.float64)
        arguments = tally, *np.float32(list(SLAB)), np.int64(photons), np.uint64(SEED)
        self._transport((math.ceil(photons / (light.BATCH * light.GROUP)), 1, 1), (light.GROUP, 1, 1), arguments)
        return tally.get()


def results(code: WithAccel | ByHand) -> tuple[Any, Any]:
    with accel.use(code.backend):
        lattice = make_lattice(*CHECKED_SHAPE)
        code.advance(lattice)
        code.synchronize()
        return lattice.populations.to_numpy(), code.score(CHECKED_PHOTONS)


def run(bench: Bench) -> None:
    side, photons = bench.size((8192, 10**8), (128, 10**4))
    baselines = [ByHand()] if _cuda.is_here(bench) else []
    expected_populations, expected_tally = results(baselines[0] if baselines else WithAccel("numpy"))
    for code in [*baselines, *map(WithAccel, bench.backends)]:
        populations, tally = results(code)
        check_close(populations, expected_populations, f"the lattice of {code.name}", atol=1e-6)
        # Rounding sends a few photons another way. Another random stream would differ by ten times as much.
        check_close(tally, expected_tally, f"the tally of {code.name}", rtol=2e-4)
        targets = for_backend(code.name, [Share(0.9, 1.0)], [Share(0.7, 0.95)])
        with accel.use(code.backend):
            works = {
                f"lattice Boltzmann, {STEPS} steps of {side}²": partial(code.advance, make_lattice(side, side)),
                f"photon transport, {photons:,} photons": partial(code.score, photons),
            }
            for work in list(works):
                bench.time(work, code.name, works.pop(work), code.synchronize, baseline=BY_HAND, targets=targets)
