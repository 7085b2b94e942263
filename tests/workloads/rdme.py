"""Launches the kernels of the reaction-diffusion solver."""

from accel.algorithms import rdme
from accel.algorithms.rdme import _placement
from accel.algorithms.rdme._forms import Choice
from accel.algorithms.rdme._halos import Parcels

FOLDERS = ["algorithms/rdme"]


def run():
    # One axis keeps the kernels few. It is long enough that the crowded form cuts it, with halos.
    model = rdme.Model((1, 1, 36), 1.0, 1.0, slots=5, capacity=6)
    model.species("A", 0.4)
    model.species("B", 0.3, size=2)
    model.reaction("2 A -> B", propensity=0.04)
    model.reaction("-> A", propensity=0.1)
    model.place("A", 40)
    simulation = rdme.Simulation(model, replicates=2)
    simulation.add([0, 1, 1, 1], "B")
    _placement.remove(simulation._lattice, 1, [1, 2], (0, 0, 0))
    simulation.can_add([0], "A")
    simulation.correct_overflows([1], "B")
    simulation.site_occupancy([1, 2], 2)
    for choice in (Choice("general"), Choice("crowded", 32), Choice("dilute", 1024, 32, foresees=True)):
        simulation._stepper.forced = choice
        simulation._stepper.forget_density()
        simulation.step()
    parcels = Parcels(simulation._lattice, [(2, 0)])
    parcels.unpack(0, parcels.pack()[0])
    simulation._stepper._recording(lambda first, steps: None, 2).replay()
    simulation.validate()
    simulation.occupancy_histogram(6)
