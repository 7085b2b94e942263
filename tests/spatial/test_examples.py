"""The Lennard-Jones fluid and the path tracer give what physics says."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from tests.shipped_kernels import example

atoms, tracer = example("lennard_jones"), example("path_tracer")


@pytest.mark.slow(but_on=("cpu",))
def test_the_forces_are_those_of_all_pairs(backend):
    fluid = atoms.Fluid(3)
    fluid.advance(10)
    x = fluid.x.to_numpy().astype(float)
    gaps = (x - x[:, None] + fluid.box / 2) % fluid.box - fluid.box / 2
    r = np.linalg.norm(gaps, axis=2) + 9 * np.eye(len(x))
    forces = ((r <= 2.5) * (24 * r**-8 - 48 * r**-14))[..., None] * gaps
    potential = (r <= 2.5) * 4 * (r**-12 - r**-6 - 2.5**-12 + 2.5**-6)
    np.testing.assert_allclose(fluid.forces.to_numpy(), forces.sum(axis=1), atol=2e-3)
    assert fluid.energies()[1] == pytest.approx(potential.sum() / 2 / len(x), abs=1e-4)


def test_the_fluid_keeps_its_energy_and_momentum_as_it_melts(quick_backend):
    fluid = atoms.Fluid(4)
    kinetic, potential = fluid.energies()
    fluid.advance(300)
    assert fluid.energies()[0] < 0.6 * kinetic
    assert sum(fluid.energies()) == pytest.approx(kinetic + potential, abs=2e-3)
    assert abs(fluid.v.to_numpy().mean(axis=0)).max() < 1e-5
    distances, density = fluid.radial_distribution(30)
    assert 1.0 < distances[density.argmax()] < 1.2 and not density[distances < 0.8].any()
    assert density[distances > 2].mean() == pytest.approx(1, abs=0.1)


def ball(centre):
    k = np.arange(2000) + 0.5
    z, angle = 1 - k / 1000, np.pi * (1 + 5**0.5) * k
    points = np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z])
    return points + centre, ConvexHull(points).simplices


@pytest.mark.slow(but_on=("cpu",))
def test_a_glowing_cavity_is_as_bright_as_its_series_of_reflections(backend):
    albedo = np.array([0.2, 0.5, 0.7])
    # One path that slipped out to this sky would show.
    scene = tracer.scene_of((*ball(0), albedo, 1), sky=1e6)
    image = tracer.render(scene, (0.1, 0, 0), (1, 0, 1), 2, (50, 50), 1)
    np.testing.assert_allclose(image.mean(axis=(0, 1)), 1 / (1 - albedo), rtol=0.02)


def test_a_black_ball_shades_the_floor_by_its_view_factor(quick_backend):
    scene = tracer.scene_of((*ball((0, 1.5, 0)), 0, 0), (*tracer.square((0, 0, 0), 9), 0.8, 0), sky=1)
    image = tracer.render(scene, (3, 0.5, 0), (0, 0, 0), 1e-3, (100, 100), 4)
    assert image.mean() == pytest.approx(0.8 * (1 - 1 / 1.5**2), abs=0.008)


def test_the_commands(quick_backend, tmp_path, capsys):
    import trimesh

    trimesh.creation.box().export(tmp_path / "box.stl")
    tracer.main([str(tmp_path / "box.stl"), "--width=16", "--samples=1", f"--plot={tmp_path / 'box.png'}"])
    tracer.main(["--width=16", "--samples=1"])
    atoms.main(["--cells=3", "--steps=7", f"--plot={tmp_path / 'atoms.png'}"])
    printed = capsys.readouterr().out
    assert "12 triangles" in printed and "72,000 triangles" in printed and "changed by at most 0.00" in printed
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in ("box.png", "atoms.png"))


@pytest.mark.parametrize(
    ("program", "option"), [(atoms, "--cells=2"), (atoms, "--steps=-1"), (tracer, "--width=0"), (tracer, "--samples=0")]
)
def test_counts_that_are_too_small_are_refused(program, option, capsys):
    with pytest.raises(SystemExit):
        program.main([option])
    assert "must be at least" in capsys.readouterr().err
