"""The pseudo-spectral example gives what the equations say."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import accel
from tests.shipped_kernels import example

turbulence = example("turbulence")
X, Y = np.meshgrid(*[np.linspace(0, math.tau, 24, endpoint=False, dtype=np.float32)] * 2)


@pytest.mark.slow(on=("jax", "opencl"))
def test_advection_of_two_waves(backend):
    flow = turbulence.Flow(accel.asarray(np.cos(X) + np.cos(2 * Y)), viscosity=0)
    assert_allclose(flow.velocity().to_numpy(), [-np.sin(2 * Y) / 2, np.sin(X)], atol=1e-5)
    assert_allclose(flow.on_grid(flow.advection(flow.spectrum)).to_numpy(), 1.5 * np.sin(X) * np.sin(2 * Y), atol=1e-5)


def test_taylor_and_greens_vortices_only_decay(quick_backend):
    flow = turbulence.Flow(accel.asarray(start := np.sin(2 * X) * np.sin(2 * Y)), viscosity=0.05)
    flow.advance(1, 10)
    assert_allclose(flow.vorticity().to_numpy(), start * math.exp(-8 * 0.05), atol=1e-5)


def test_without_viscosity_energy_and_enstrophy_are_kept(quick_backend):
    flow = turbulence.random_flow(48, viscosity=0)
    before, start = flow.energy_and_enstrophy(), flow.vorticity().to_numpy()
    flow.advance(1, 100)
    assert before[0] == pytest.approx(0.5)
    assert_allclose(flow.energy_and_enstrophy(), before, rtol=1e-4)
    assert abs(flow.vorticity().to_numpy() - start).max() > start.std()


def test_the_program_draws_its_picture(quick_backend, tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr("sys.argv", ["turbulence", "--size", "32", "--time", "1", "--plot", str(tmp_path / "w.png")])
    turbulence.main()
    assert "t = 0: energy 0.5000" in capsys.readouterr().out
    assert (tmp_path / "w.png").read_bytes().startswith(b"\x89PNG")
