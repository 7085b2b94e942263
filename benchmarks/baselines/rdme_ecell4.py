"""Free diffusion with E-Cell4's `meso` solver."""

from ecell4_base import core, meso


def free_diffusion(side, particles, diffusion, spacing):
    model = core.NetworkModel()
    model.add_species_attribute(core.Species("A", 0.0, diffusion))
    world = meso.World(core.Real3(*[side * spacing] * 3), core.Integer3(side, side, side))
    world.bind_to(model)
    world.add_molecules(core.Species("A"), particles)
    simulator = meso.Simulator(world, model)
    simulator.initialize()
    return simulator
