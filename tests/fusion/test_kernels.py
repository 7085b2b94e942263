"""What `fuse` launches, compiles and stores."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import xp
from accel._fusion import scope
from accel._runtime import deferral
from benchmarks import array_programs
from benchmarks.array_programs import FORMULAS, OTHERS
from examples import shallow_water
from tests import cuda_build
from tests.fusion.programs import shaped_for_a_gpu

PROGRAMS = {program.function.__name__: program for program in (*FORMULAS, *OTHERS)}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def inputs(name, longest):
    """The last axis is up to so long, and the others shorter."""
    shapes = [(*(min(n, 22) for n in shape[:-1]), min(shape[-1], longest)) for shape in PROGRAMS[name].on_cpu]
    shapes = [(longest, 3), (longest,)] if name == "gravity" else shapes
    arrays = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    return [(a < 0.3).astype(np.uint8) for a in arrays] if name == "life" else arrays


def agrees_with_numpy(name, longest):
    function, data = PROGRAMS[name].function, inputs(name, longest)
    arrays = [*map(accel.asarray, data)]
    found, expected = accel.fuse(function)(xp, *arrays), function(np, *data)
    for ours, theirs in zip(arrays, data, strict=True) if found is None else [(found, expected)]:
        assert_allclose(ours.to_numpy(), theirs, rtol=2e-4, atol=2e-5, strict=True)


def spent(function, *arguments):
    """The launches, the compilations and the most bytes of a fused call."""
    with accel.profile() as profile:
        accel.fuse(function)(*arguments)
    return sum(each.calls for each in profile.kernels.values()), profile.compilation.calls, profile.peak_memory


@pytest.mark.slow(but_on="numpy", but_every=10)
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(backend, name):
    agrees_with_numpy(name, 150)


@pytest.mark.slow(but_on="numpy")
@pytest.mark.parametrize("longest", [520, pytest.param(151, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_in_the_kernels_of_a_gpu(backend, name, longest):
    with shaped_for_a_gpu():
        agrees_with_numpy(name, longest)


@pytest.mark.parametrize(("name", "access"), [("softmax", "f32"), ("life", "u8"), ("limited_diffusion", "f32")])
def test_a_gpus_kernels_build_with_wide_accesses(nvrtc, monkeypatch, name, access):
    built = []

    def build(self, queue, plan):
        for call in plan.calls:
            arrays = [xp.empty(4, dtype=plan.layouts[place][1]) for place in call.arrays]
            numbers = [self.numbers[place] for place in call.numbers]
            built.append(cuda_build.ptx(nvrtc, call.launch, *arrays, *numbers, *call.integers))

    monkeypatch.setattr(scope._Scope, "_launch", build)
    with accel.use("numpy"), shaped_for_a_gpu():
        accel.fuse(PROGRAMS[name].function)(xp, *map(accel.asarray, inputs(name, 512)))
    (code,) = built
    assert f"ld.global.nc.v4.{access}" in code
    assert f"st.global.v4.{access}" in code


@pytest.mark.parametrize("name", ["haversine", "heat", "limited_diffusion", "life", "adam", "escape", "blur"])
def test_one_launch_and_no_temporary(name):
    arrays = [accel.asarray(each, backend="numpy") for each in inputs(name, 40)]
    launches, _, memory = spent(PROGRAMS[name].function, xp, *arrays)
    assert launches == 1
    assert memory <= arrays[0].size * arrays[0].dtype.itemsize


@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_a_row_takes_its_consumers_in(name):
    with accel.use("numpy"), shaped_for_a_gpu():
        assert spent(PROGRAMS[name].function, xp, *map(accel.asarray, inputs(name, 300)))[0] == 1


def test_slices_joins_and_takes_share_a_kernel():
    x, index = accel.asarray(noise(30, 40), backend="numpy"), accel.asarray([3, -1, 3], backend="numpy")
    with accel.profile() as profile:
        accel.fuse(lambda: xp.concat([xp.take(x, index, axis=0), xp.roll(xp.flip(x), 3, axis=1)]) * 2)()
    assert [each.calls for name, each in profile.kernels.items() if name.startswith("fused")] == [1]


def test_all_pairs_are_not_stored_while_they_are_still_named(quick_backend):
    data = noise(1500, 3)
    p, found = accel.asarray(data), []

    def pairs():
        d = p[None] - p[:, None]
        r = xp.sqrt(xp.sum(d * d, axis=-1))
        found.append(float(xp.max(r)))
        found.append(float(xp.mean(r * 2)))

    assert spent(pairs)[2] < 1500**2 // 4
    distances = np.linalg.norm(data[None] - data[:, None], axis=-1)
    assert_allclose(found, [distances.max(), 2 * distances.mean(dtype=float)], rtol=1e-5)


def test_all_pairs_are_not_stored_in_a_loop_that_moves_the_points(quick_backend):
    def move(xp, p):
        for _ in range(150):
            d = p[None] - p[:, None]
            p -= 1e-5 * xp.sum(d, axis=1)

    p = accel.asarray(data := noise(300, 2))
    assert spent(move, xp, p)[2] < 300**2
    move(np, data)
    assert_allclose(p.to_numpy(), data, atol=1e-5)


def test_a_broadcast_that_waits_keeps_its_values(quick_backend):
    x = accel.asarray(data := noise(20))
    with accel.fuse():
        table = (x + 1)[:, None] * x
        float(xp.sum(table))
        x[:] = np.ones(20, np.float32)
    assert_allclose(table.to_numpy(), (data + 1)[:, None] * data, rtol=1e-6)


def test_a_launch_leaves_other_work_waiting(quick_backend):
    x, other = accel.asarray(noise(9)), accel.asarray(noise(9))

    def work():
        y = x + 1
        other.to_numpy(), xp.sort(other)
        return y * 2

    with accel.profile() as profile:
        accel.fuse(work)()
    assert [each.calls for name, each in profile.kernels.items() if name.startswith("fused")] == [1]


@pytest.mark.slow(on="opencl")
def test_new_sizes_and_numbers_compile_nothing(backend):
    if backend.dialect is None and backend.name != "numpy":
        pytest.skip("XLA compiles for each shape")

    def work(u, k):
        u[1:-1, 1:-1] += k * (xp.roll(u, 1, axis=1)[2:, 1:-1] - xp.exp(u[1:-1, :-2] * k))
        return xp.sum(u * k)

    # A GPU has one kernel for rows that are multiples of 4, and one for all others.
    sizes = (40, 60), (41, 61), (64, 64), (33, 131), (200, 90)
    counts = [spent(work, accel.asarray(noise(*shape)), 0.5 * k)[1] for k, shape in enumerate(sizes)]
    assert counts[2:] == [0, 0, 0] and counts[1] <= backend.device.supports("gpu")


def test_a_long_loop_is_bounded_and_compiles_its_body_once():
    def run(steps):
        u, most = accel.asarray(data, backend="numpy"), 0
        for step in range(steps):
            u = 0.5 * (xp.roll(u, 1) + xp.roll(u, -1)) + xp.sin(u) / (step + 10)
            most = max(most, len(deferral.deferrals[threading.get_ident()].entries))
        found[:] = u, most

    data, found = noise(50), []
    launches, compilations, _ = spent(run, 1000)
    assert launches <= 1000
    assert compilations <= 2
    assert found[1] < 300
    for step in range(1000):
        data = 0.5 * (np.roll(data, 1) + np.roll(data, -1)) + np.sin(data) / (step + 10)
    assert_allclose(found[0].to_numpy(), data, rtol=1e-4)


def test_a_long_chain_and_many_inputs_are_cut_into_kernels():
    with accel.use("numpy"):
        arrays = [xp.full(20, k) for k in range(150)]
        assert_array_equal(accel.fuse(lambda: sum(k * x for k, x in enumerate(arrays)))().to_numpy(), 1113775)
        assert_array_equal(accel.fuse(xp.stack)(arrays).to_numpy()[:, 0], range(150))


def test_a_profile_names_the_lines(quick_backend):
    with accel.profile() as profile:
        accel.fuse(array_programs.heat)(xp, accel.asarray(noise(5, 5, 5)))
    first = array_programs.heat.__code__.co_firstlineno
    assert f"fused array_programs.py:{first + 2}-{first + 3}" in profile.kernels


def test_a_second_process_translates_nothing(tmp_path):
    code = (
        "import sys, accel; from accel._launch import shelf; shelf._own_digest = lambda: 'fixed'\n"
        "x = accel.asarray([1.0, 2.0], backend='numpy')\n"
        "print(accel.fuse(lambda: x * x + 1)().to_numpy(), 'accel._launch.translating' in sys.modules)"
    )
    settings = os.environ | {"ACCEL_CACHE_DIR": str(tmp_path), "ACCEL_CACHE_VERIFY": ""}
    outputs = [subprocess.check_output([sys.executable, "-c", code], env=settings, text=True) for _ in range(2)]
    assert outputs == ["[2. 5.] True\n", "[2. 5.] False\n"]


def test_checked_mode_finds_no_fault_in_fused_kernels():
    with accel.use("numpy"), shaped_for_a_gpu(), accel.checked(nan=True):
        for name in ("softmax", "life", "pressure", "standardise"):
            agrees_with_numpy(name, 132)
        assert np.isnan(accel.fuse(lambda: xp.zeros(3) / 0)().to_numpy()).all()


@pytest.mark.slow(on=["jax", "opencl"])
def test_shallow_water_keeps_its_volume_and_its_waves_speed(backend):
    n, steps = 64, 40
    ripple = 1e-3 * np.cos(np.pi * (np.arange(n) + 0.5) / n)
    h = accel.asarray(np.tile(1 + ripple, (n, 1)).astype(np.float32))
    u, v = xp.zeros((n, n + 1), dtype=xp.float32), xp.zeros((n + 1, n), dtype=xp.float32)
    shallow_water.advance(h, u, v, steps)
    # A standing wave in a closed basin, whose heights lag half a step behind its speeds.
    phase = np.pi / n * shallow_water.STEP * (steps + 0.5)
    assert_allclose(h.to_numpy()[n // 2] - 1, ripple * np.cos(phase), atol=1e-5)
    assert_allclose(h.to_numpy().mean(dtype=float), 1, rtol=1e-6)
