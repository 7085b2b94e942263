"""The examples give the answers that theory and the literature give, on every backend."""

import importlib.util
import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import accel


def load(name):
    spec = importlib.util.spec_from_file_location(f"example_{name}", Path(__file__).parents[1] / f"examples/{name}.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


fluid, light, half_ported = map(load, ("lattice_boltzmann", "photon_transport", "half_ported"))
mpm, rigid = map(load, ("mpm", "rigid_bodies"))
PHOTONS = 100_000


def test_channel_flow_is_parabolic(backend):
    speed, parabola = fluid.channel()
    assert speed.dtype == np.float32
    np.testing.assert_allclose(speed, parabola, rtol=0.01)


def textbook_step(f, solid, flow):
    """Whole populations, streamed and then relaxed with array operations."""
    c, weights = np.array(fluid.VELOCITIES), np.array(fluid.WEIGHTS)[:, None, None]
    shifts = [(cy, cx) for cx, cy in c]
    arriving = np.stack([np.roll(f[k], shift, (0, 1)) for k, shift in enumerate(shifts)])
    from_solid = np.stack([np.roll(solid, shift, (0, 1)) for shift in shifts])
    f = np.where(from_solid, f[[fluid.VELOCITIES.index((-cx, -cy)) for cx, cy in c]], arriving)
    density, rate = f.sum(0), np.full(solid.shape, 1 / flow.relaxation_time)
    u = np.einsum("ka,kyx->ayx", c, f) / density
    u[0] += flow.force * flow.relaxation_time / density
    density[:, 0], u[0, :, 0], u[1, :, 0], rate[:, 0] = 1, flow.inflow, 0, 1
    along = np.einsum("ka,ayx->kyx", c, u)
    return f + rate * (weights * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (u**2).sum(0)) - f)


@pytest.mark.accel_requires("float64")
def test_flow_round_obstacles_is_the_textbook_scheme(backend):
    solid = np.random.default_rng(0).random((11, 37)) < 0.1
    flow = fluid.Flow(0.7, force=1e-4, inflow=0.05)
    lattice = fluid.Lattice(solid, flow, accel.float64)
    weights = np.array(fluid.WEIGHTS)[:, None, None]
    expected = lattice.populations.to_numpy() + weights
    for _ in range(15):
        expected = textbook_step(expected, solid, flow)
    lattice.advance(15)
    np.testing.assert_allclose((lattice.populations.to_numpy() + weights)[:, ~solid], expected[:, ~solid], rtol=1e-12)


def test_channel_main(backend, capsys):
    fluid.main(["channel", "--height", "12"])
    assert float(re.search(r"within ([\d.]+)%", capsys.readouterr().out)[1]) < 1


@pytest.mark.slow(on=("jax", "opencl"))  # Other tests run the same kernels there.
def test_cylinder_main_draws_both_sides_of_the_wake(backend, tmp_path):
    images = pytest.importorskip("PIL.Image")
    fluid.main(["cylinder", "--height", "48", "--steps", "100", "--plot", str(tmp_path / "wake.png")])
    with images.open(tmp_path / "wake.png") as image:
        pixels = np.asarray(image).astype(int)
    assert pixels.shape == (48, 144, 3)
    redness = pixels[..., 0] - pixels[..., 2]
    assert redness[:24, 29].min() < -200
    assert redness[24:, 29].max() > 200


@pytest.mark.slow(on=("jax", "opencl"))  # Other tests run the same kernels there.
def test_photons_match_van_de_hulst(backend):
    estimates = light.simulate(light.Slab(albedo=0.9, thickness=2.0, anisotropy=0.75), 3 * PHOTONS)
    for (mean, error), published in zip(estimates, (0.09739, 0.66096), strict=True):
        assert 0 < error < 0.001
        assert abs(mean - published) < 4 * error


def test_every_photon_leaves_a_slab_that_absorbs_nothing(backend):
    weights, squares = light.score_photons(light.Slab(albedo=1.0, anisotropy=0.0), PHOTONS + 1).to_numpy()
    assert weights.sum() == squares.sum() == PHOTONS + 1


def test_photon_main_gives_beers_law_without_scattering(backend, capsys):
    light.main(["--photons", str(PHOTONS), "--albedo", "0", "--thickness", "1", "--seed", "5"])
    reflected, _, transmitted, error = map(float, re.findall(r"\d\.\d+", capsys.readouterr().out))
    assert reflected == 0
    assert error == pytest.approx(math.sqrt(transmitted * (1 - transmitted) / PHOTONS), abs=1e-5)
    assert abs(transmitted - math.exp(-1)) < 4 * error


def test_the_old_kernel_and_its_replacement_agree(backend):
    old, new = (half_ported.simulate((21, 45), 30, k) for k in (half_ported.old_diffuse, half_ported.new_diffuse))
    expected = np.zeros((21, 45))
    expected[7, 11] = 1
    for _ in range(30):
        u = np.pad(expected, 1, mode="edge")
        expected += 0.2 * (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1] - 4 * expected)
        expected += 0.1 * expected * (1 - expected)
    np.testing.assert_allclose(old, new, atol=1e-6)
    np.testing.assert_allclose(old, expected, atol=1e-6)


def test_half_ported_main(backend, capsys):
    half_ported.main([])
    output = capsys.readouterr().out
    assert "fills 34.0%" in output
    assert ("differ by at most" if backend.dialect else "stood in") in output


def mpm_after(steps, spin, squeeze, gravity):
    """Two blocks that touch nothing, and start with the same affine motion about their common centre."""
    x, v, C, F, packing = (each.to_numpy() for each in mpm.blocks(600))
    x = 0.5 + (x - x.mean(0)) * np.float32(0.4)
    C[:] = [[0, -spin, 0], [spin, 0, 0], [0, 0, 0]]
    v[:], F[:] = (x - 0.5) @ C[0].T + (0.5, 0, 0), np.diag([1, 1, squeeze])
    before, grid = mpm.Particles(x, v, C, F, packing), accel.xp.zeros((16, 16, 16, 4), dtype=accel.float32)
    particles = mpm.Particles(*map(accel.asarray, before))
    for _ in range(steps):
        mpm.step(particles, grid, 5e-4, gravity)
    return before, mpm.Particles(*(each.to_numpy() for each in particles))


@pytest.mark.slow(on=("jax", "opencl"), but_on=("gpu",))
def test_mpm_keeps_momentum_and_angular_momentum(backend):
    def angular_momentum(p):
        """Each particle has some of its own, in C. For these weights its moment of inertia is a quarter of a cell²."""
        own = (p.C[:, 1, 0] - p.C[:, 0, 1]) / (4 * 16**2)
        return (np.cross(p.x - p.x.mean(0), p.v)[:, 2] + own).mean()

    before, after = mpm_after(20, spin=3, squeeze=0.9, gravity=9.8)
    np.testing.assert_allclose(after.v.mean(0), (0.5, -9.8 * 20 * 5e-4, 0), atol=1e-4)
    assert angular_momentum(after) == pytest.approx(angular_momentum(before), rel=1e-3)


@pytest.mark.slow(on=("jax", "opencl"), but_on=("gpu",))
def test_snow_yields_at_once_and_jelly_turns_its_strain_into_motion(backend):
    before, after = mpm_after(1, spin=0, squeeze=0.9, gravity=0)
    snow = before.packing > 0
    np.testing.assert_allclose(np.linalg.svdvals(after.F[snow]) - (1, 1, 0.975), 0, atol=1e-5)
    np.testing.assert_allclose(after.packing, snow * 0.9 / 0.975, rtol=1e-5)

    def energies(p):
        """Of the jelly, for a unit of mass: that of the fixed corotated model, and that of motion."""
        stretches, v = np.linalg.svdvals(p.F[~snow]), p.v[~snow] - (0.5, 0, 0)
        elastic = mpm.MU * ((stretches - 1) ** 2).sum(1) + mpm.LAMBDA / 2 * (stretches.prod(1) - 1) ** 2
        return 0.3 * elastic.mean(), (v**2).sum(1).mean() / 2

    (stored, _), (left, kinetic) = energies(before), energies(mpm_after(8, spin=0, squeeze=0.9, gravity=0)[1])
    assert left < stored / 2 and stored / 10 < kinetic < stored - left


def test_rigid_bodies_follow_eulers_equations(backend):
    from scipy.integrate import solve_ivp

    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
    inertia, start = axes * (1.0, 2.0, 3.0) @ axes.T, axes @ (0.02, 1, 0.02)
    found = rigid.simulate(inertia[None], start[None], 20, 5)[:, 0]
    expected = solve_ivp(
        lambda t, w: np.linalg.solve(inertia, np.cross(inertia @ w, w)),
        (0, 20),
        start,
        t_eval=range(0, 21, 5),
        rtol=1e-9,
    )
    np.testing.assert_allclose(found, expected.y.T, atol=3e-3)
    assert found[3] @ start < -0.9, "it has flipped over"


def test_the_examples_of_small_arrays_draw_only_if_asked(quick_backend, tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    rigid.main(["--seconds", "20"])
    assert re.findall(r"flips over (\d+)", capsys.readouterr().out) == ["0", "1", "0"]
    assert not [*tmp_path.iterdir()]
    rigid.main(["--seconds", "1", "--plot", "rigid_bodies.png"])
    mpm.main(["--steps", "1", "--plot", "mpm.png"])
    assert {path.name: path.read_bytes()[1:4] for path in tmp_path.iterdir()} == dict.fromkeys(
        ["mpm.png", "rigid_bodies.png"], b"PNG"
    )
