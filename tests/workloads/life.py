"""Launches the kernels of Life."""

from accel.algorithms import life

FOLDERS = ["algorithms/life"]


def run():
    for edge, rule in (("torus", "B3/S23"), ("dead", "B36/S23")):
        # The width needs ghosts on a torus, and there are two strips, so that groups could race.
        boards = life.Simulation.random(150, 7, rule=rule, edge=edge)._boards
        boards.run_resident(3)
        boards.run_single()
        boards.run_banded()
        boards.run_tiled(2, blocks=240)
        boards.run_streaming(depth=2, strip=4)
        boards.population()
        boards.shrunk(40, 4)
    life.Simulation.random(150, 7, rule="B2-a/S12")._boards.run_streaming(depth=1, strip=4)
