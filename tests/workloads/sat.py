"""Launches the kernels of the SAT solver."""

from unittest import mock

import accel
from accel.algorithms import sat
from accel.algorithms.sat import _search
from accel.algorithms.sat._engine import Goal
from accel.algorithms.sat._formula import as_formula
from accel.algorithms.sat._solver import Solver

FOLDERS = ["algorithms/sat"]
THREE = [[1, 2, 3], [-1, -2], [-3, 4, 2], [-4, -1, 3]]
LONGER = [[1, 2, 3, 4], [-1, -2], [-3, 2]]


def run():
    sat.solve(LONGER, engine="enumerate")
    sat.solve(LONGER, engine="walk")
    sat.check(LONGER, [1, 2])
    # Several threads on every device, so that they could race; and few nodes a round, so that the stack is used.
    with mock.patch.object(_search, "_shape_of_work", lambda device: (32, 2, 3)):
        Solver(accel.get_backend(), "search").run(as_formula(THREE), Goal.COUNT)
        with mock.patch.object(_search, "_LISTED_WORDS", 1024):
            Solver(accel.get_backend(), "search").run(as_formula(THREE), Goal.COUNT, listing=True)
        with mock.patch.object(_search, "_fits_in_shared", lambda formula, device: False):
            sat.solve(LONGER, engine="search", first=True)
