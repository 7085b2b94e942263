"""An element that is updated in several branches keeps every update.

NVIDIA's compiler can lose the copy into an operand that inline assembly both reads and writes, where branches meet.
"""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from tests import cuda_build

every_dtype = pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])


@accel.kernel
def update_in_branches(x, sums, m: int):
    i = accel.global_id(0)
    if i >= m:
        if i != m:
            sums[i] = sums[i] * 3 + i
            sums[i] = sums[i] * 3 + (i * 3 if i != m else x[i])
        else:
            sums[i] = sums[i] * 3 + 1
        sums[i] = sums[i] * 3 + 1
    else:
        sums[i] = sums[i] * 3 + 1
    sums[i] = sums[i] * 3 + 1


def arrays(dtype, backend):
    return [accel.asarray(np.arange(8, dtype=dtype), backend=backend) for _ in range(2)]


def unset_registers(ptx):
    """The registers that some path through a kernel reads before it has set them."""

    def registers(text):
        return set(re.findall(r"%[a-z]+\d+", text))

    code = re.sub(r"//.*", "", ptx.partition(".entry")[2].partition("{")[2])
    statements = [each.strip() for each in re.split(r";|(?<=\d):", code)]
    unset, seen, paths = set(), set(), [(0, frozenset())]
    while paths:
        place, known = path = paths.pop()
        if path in seen or statements[place] == "ret":
            continue
        seen.add(path)
        guard, name, first, rest = re.fullmatch(r"(@\S+)?\s*(\S+)\s*([^,]*)(.*)", statements[place], re.S).groups("")
        is_store = first.startswith("[")
        unset |= registers(guard + rest + first * is_store) - known
        if name.startswith("bra"):
            paths.append((statements.index(first), known))
        if guard or not name.startswith("bra"):
            paths.append((place + 1, known if is_store else known | registers(first)))
    return unset


@pytest.mark.slow(but_on=("gpu", "cpu"))
@every_dtype
def test_no_update_is_lost(backend, dtype):
    (x, sums), i = arrays(dtype, backend), np.arange(8)
    update_in_branches.over(8)(x, sums, 3)
    assert_array_equal(sums.to_numpy(), np.select([i < 3, i == 3], [9 * i + 4, 27 * i + 13], 135 * i + 4))


@every_dtype
def test_nvidia_s_compiler_sets_each_register_that_it_reads(nvrtc, dtype):
    assert not unset_registers(cuda_build.ptx(nvrtc, update_in_branches.over(8), *arrays(dtype, "numpy"), 3))
