"""The examples find what was hidden, and the derivatives of real programs compile for a GPU."""

import dataclasses

import numpy as np
import pytest

import accel
from accel import dialects, xp
from accel._compiler.variants import Target
from accel._gradients import stages
from accel._launch import translating
from accel._launch.kernel import Kernel
from accel.testing import check_gradients
from tests.shipped_kernels import example

from . import test_kernels
from .test_kernels import ON_NUMPY, normal


@ON_NUMPY
def test_the_wave_s_speed_is_recovered(backend):
    wave = example("wave_inversion")
    truth = wave.hidden(16)
    found = wave.invert(wave.recordings(xp.asarray(truth)), 8)
    assert np.linalg.norm(found - truth) < 0.4 * np.linalg.norm(wave.BACKGROUND - truth)


@ON_NUMPY
def test_the_jelly_s_flight_has_the_gradient_of_central_differences(backend):
    jelly = example("jelly_throw")
    # Thrown so hard that it is squashed against the floor.
    check_gradients(lambda v: jelly.flight(v, 30)[-1], xp.asarray([1, -5, 0.5], dtype=xp.float32), step=2e-3, rtol=0.02)


@pytest.mark.parametrize("name", ["wave", "attract", "tree_product", "subgroups"])
def test_adjoints_compile_as_cuda(name, nvrtc, monkeypatch):
    dialect, specialise, programs = dataclasses.replace(dialects.cuda(90), offset_buffers=True), stages.specialise, []

    def also_for_cuda(kernel, variant, target, witnesses):
        programs.append(
            translating._program(specialise(kernel, variant, Target(dialect), witnesses).kernel, dialect)[0]
        )
        return specialise(kernel, variant, target, witnesses)

    monkeypatch.setattr(stages, "specialise", also_for_cuda)
    original = getattr(test_kernels, name)
    kernel = Kernel(original._definition.python, original._options)
    with accel.use("numpy"):
        launch, args = {
            "wave": (kernel.over((4, 4)), [normal(4, 4) for _ in range(4)]),
            "attract": (kernel.over(4), [normal(4, 3), normal(4), normal(4, 3)]),
        }.get(name, (kernel.over(32, group=32), [normal(32, 6), 0.3, normal(32)]))
        accel.grad(lambda args: launch(*args) or xp.sum(args[-1]))(args)
    assert programs
    for program in programs:
        assert nvrtc.build(program, 90)[1].startswith(b"\x7fELF")
