"""The finite-element example gives what the theory of fins says."""

import numpy as np
import pytest

import accel
from tests.shipped_kernels import example

heat = example("heat_sink")


@pytest.mark.accel_requires("float64")
@pytest.mark.slow(but_on=("cpu",))
def test_a_pin_cools_as_a_fin_does(backend):
    points, cells = heat.from_cubes(np.ones((2, 2, 40), bool), 1.5)
    rise, taken = heat.temperatures(points, cells, 1)
    k, h, side, left = heat.CONDUCTIVITY, heat.TRANSFER, 3, 60 - points[:, 2]
    m = np.sqrt(4 * h / (k * side))
    tip = h / (m * k)
    expected = (np.cosh(m * left) + tip * np.sinh(m * left)) / (np.sinh(m * 60) + tip * np.cosh(m * 60))
    np.testing.assert_allclose(rise, expected / (k * side**2 * m), rtol=3e-3)
    assert taken == pytest.approx(1, abs=1e-5)


def test_a_file_gives_what_its_mesh_does(quick_backend, tmp_path, capsys):
    import meshio

    points, cells = heat.heat_sink(2)
    meshio.write_points_cells(tmp_path / "part.vtu", np.vstack([[9.0, 9, -9], points]), [("tetra", cells + 1)])
    heat.main([str(tmp_path / "part.vtu"), f"--plot={tmp_path / 'part.png'}"])
    heat.main(["--side=2"])
    from_file, built_in = capsys.readouterr().out.splitlines()
    assert from_file == built_in and "takes 30.00 W" in built_in
    assert (tmp_path / "part.png").read_bytes().startswith(b"\x89PNG")


def test_cells_of_other_kinds_are_refused_and_not_left_out(tmp_path):
    import meshio

    points, cells = heat.from_cubes(np.ones((1, 1, 1), bool), 1.0)
    blocks = [("tetra", cells), ("triangle", cells[:, :3]), ("pyramid", [[0, 1, 3, 2, 4]])]
    meshio.write_points_cells(tmp_path / "part.vtu", points, blocks)
    with pytest.raises(accel.InputError, match=r"not linear tetrahedra: pyramid$"):
        heat.read(tmp_path / "part.vtu")
