"""Launches the kernels of the examples."""

import numpy as np

from accel import xp
from tests.shipped_kernels import example

FOLDERS = ["examples"]


def ones(*shape, dtype=xp.float32):
    return xp.ones(shape, dtype=dtype)


def on_grids():
    """Those whose indices do not come from their data."""
    fluid, light, half_ported = map(example, ("lattice_boltzmann", "photon_transport", "half_ported"))
    fluid.Lattice(np.eye(5, 6, dtype=bool), fluid.Flow(0.7, force=1e-4, inflow=0.05)).advance(2)
    light.score_photons(light.Slab(albedo=0.5, thickness=0.5), light.BATCH + 1)
    example("heat").diffuse.over((2, 3))(xp.ones((4, 5)), xp.ones((4, 5)), 1)
    half_ported.advance(xp.ones((3, 5), dtype=xp.float32), 1, half_ported.new_diffuse)

    example("saxpy").add_scaled(2.0, ones(5), ones(5))
    example("stencil").step(0.1, ones(3, 4, 5), ones(3, 4, 5))
    example("transpose").transpose(ones(3, 35), ones(35, 3))
    example("matmul").multiply(ones(3, 17), ones(17, 2), ones(3, 2))
    example("reduction").add_up.over(groups=2, group=256)(ones(600), ones(1))
    example("histogram").count_bytes.over(groups=2, group=256)(ones(600, dtype=xp.uint8), ones(256, dtype=xp.int32))
    example("mandelbrot").count_iterations(5, ones(4, 4, dtype=xp.int32))
    example("gravity").accelerate(ones(3, 4), ones(3, 3))


def run():
    on_grids()
    mpm = example("mpm")
    mpm.step(mpm.blocks(5), xp.zeros((16, 16, 16, 4), dtype=xp.float32), 1e-4)
    example("rigid_bodies").simulate(np.eye(3)[None], np.ones((1, 3)), 0.01, 2)

    atoms, tracer, sink = map(example, ("lennard_jones", "path_tracer", "heat_sink"))
    (melt := atoms.Fluid(1)).advance(1)
    melt.radial_distribution()
    floor = tracer.scene_of((*tracer.square((0, 0, 0), 1), 0.5, 0), sky=1)
    tracer.render(floor, (1, 1, 1), (0, 0, 0), 1, (2, 2), 1)
    sink.conduct.over(1)(xp.eye(4, 3, dtype=xp.float32), xp.asarray([[0, 1, 2, 3]]), ones(1, 4, 4))
    example("wave_inversion").step.over((1, 3, 3))(ones(1, 3, 3), ones(1, 3, 3), ones(3, 3), ones(1, 3, 3))
