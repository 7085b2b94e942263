"""`@accel.kernel(registers=...)` reaches CUDA's assembler, and changes no result."""

import re

import numpy as np
import pytest

import accel
from accel import xp
from tests import cuda_build

HELD = 48


def reverse_and_sum(x: accel.Array, out: accel.Array) -> None:
    """Holds more values at once than the least budget has registers."""
    i = accel.global_id(0)
    held = [x[i, k] for k in range(HELD)]
    total = sum(held)
    for k in accel.unroll(range(HELD)):
        out[i, k] = total - held[HELD - 1 - k]


@pytest.mark.parametrize(("registers", "group"), [(32, 256), (32, 1), (np.int64(168), 32), (255, 256)])
def test_the_result_is_the_same(backend, registers, group):
    values = np.random.default_rng(0).integers(-1000, 1000, (256, HELD), dtype=np.int32)
    x = xp.asarray(values)
    out = xp.empty_like(x)
    accel.kernel(registers=registers)(reverse_and_sum).over(256, group=group)(x, out)
    np.testing.assert_array_equal(out.to_numpy(), values.sum(axis=1, keepdims=True) - values[:, ::-1])


# A multiprocessor has 65,536 registers, and gives them to whole warps.
@pytest.mark.parametrize(
    ("registers", "group", "groups"),
    [(168, 32, 12), (64, 256, 4), (128, 40, 8), (32, 1, 64), (64, 1024, 1), (255, 1024, None), (None, 256, None)],
)
def test_the_assembler_is_told_how_many_groups_must_fit(nvrtc, registers, group, groups):
    x, out = (xp.zeros((group, HELD), dtype=xp.int32, device="numpy") for _ in range(2))
    launch = accel.kernel(registers=registers)(reverse_and_sum).over(group, group=group)
    found = re.search(r"\.minnctapersm (\d+)", cuda_build.ptx(nvrtc, launch, x, out))
    assert (found and int(found[1])) == groups
    assert cuda_build.cubin(nvrtc, launch, x, out).startswith(b"\x7fELF")


@pytest.mark.parametrize("registers", [0, 31, 256, 64.0, "64", True])
def test_a_budget_that_no_chip_has_is_refused(registers):
    with pytest.raises(accel.CompileError, match="registers must be an integer from 32 to 255"):
        accel.kernel(registers=registers)
