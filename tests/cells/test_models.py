"""BioDynaMo's standard models do what its own tests ask of them."""

import numpy as np
import pytest

from accel.algorithms import cells


@pytest.mark.slow(but_on=("cpu", "gpu"))
def test_the_growth_demo_divides_in_step_93(backend):
    simulation = cells.model("growth")
    sizes = [simulation.step(steps) or len(simulation) for steps in (92, 1, 18)]
    assert sizes == [64, 128, 128]


@pytest.mark.slow
def test_the_division_benchmark_doubles_in_step_3(backend):
    simulation = cells.model("division")
    assert [simulation.step() or len(simulation) for _ in range(5)] == [262_144] * 2 + [524_288] * 3


def clustering(simulation):
    """The cells in one corner, and their close pairs of mixed and of equal types."""
    corner = (simulation.positions < 400.5).all(axis=1)
    positions, types = simulation.positions[corner], simulation.types[corner]
    mixed = same = 0
    for i in range(len(positions)):
        near = types[:i][np.linalg.norm(positions[:i] - positions[i], axis=1) < 15]
        mixed, same = mixed + (near != types[i]).sum(), same + (near == types[i]).sum()
    return len(positions), mixed, same


@pytest.mark.slow
@pytest.mark.accel_requires("gpu")
def test_soma_cells_sort_themselves(dtype):
    simulation = cells.model("soma", dtype=dtype)
    _, mixed, same = clustering(simulation)
    assert mixed / (mixed + same) == pytest.approx(0.5, abs=0.03)
    simulation.step(6000)
    count, mixed, same = clustering(simulation)
    print(f"{count} cells, a mixed share of {mixed / (mixed + same + 1):.3f}, {same / count:.1f} equal pairs a cell")
    assert 1000 <= count <= 16000 and mixed / (mixed + same + 1) <= 0.1 and same / count >= 5


@pytest.mark.slow(but_on=("cpu", "gpu"))
def test_the_tumour_grows_and_the_tissue_does_not(backend):
    # The first cell passes a diameter of 8 in step 39, and each daughter some 34 steps after her birth.
    simulation = cells.model("tumour")
    simulation.step(39)
    assert len(simulation) == 2401 and simulation.diameters[-1] == pytest.approx((216 + 39 * 24 / np.pi) ** (1 / 3))
    simulation.step()
    assert len(simulation) == 2402 and simulation.fields["can_divide"].sum() == simulation.types.sum() == 2
    assert (simulation.diameters[:2400] == 7.5).all()


@pytest.mark.slow
def test_four_in_five_tumour_cells_divide(backend):
    simulation = cells.model("tumour")
    simulation.step(500)
    divided, stopped = len(simulation) - 2401, (simulation.types > simulation.fields["can_divide"]).sum()
    assert divided > 100 and divided / (divided + stopped) == pytest.approx(0.8, abs=0.08)
    assert simulation.positions.min() >= 0 and simulation.positions.max() < 100
