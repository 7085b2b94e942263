import dataclasses
import gc
import weakref

import numpy as np
import pytest

import accel
from accel import xp
from accel._launch.grid import Grid
from accel.backends import numpy as numpy_backend
from tests.shipped_kernels import specialised


@accel.kernel
def saxpy(a: float, x: accel.Array, y: accel.Array, extra: int = 0) -> None:
    i = accel.global_id(0)
    y[i] += a * x[i] + extra


@accel.kernel
def together(x: accel.Array, size: accel.Const[int] = 8) -> None:
    tile = accel.shared(size, accel.float32)
    tile[accel.local_id(0)] = x[accel.global_id(0)]
    accel.barrier()
    x[accel.global_id(0)] = tile[0]


def ones(*shape, **options):
    return xp.ones(shape, dtype=xp.float32, **options)


def test_grids_shapes_and_numbers_never_compile_again(backend, monkeypatch):
    saxpy.over(4)(1.0, ones(4), ones(4))
    arrays = [(accel.asarray(np.ones(n, np.float32)), accel.asarray(np.ones(n, np.float32))) for n in (1, 300)]
    monkeypatch.setattr(backend, "compile", lambda program: pytest.fail("compiled"))
    for x, y in arrays:
        saxpy.over(len(x))(np.float32(2), x, y, np.int64(3))
        saxpy.over(len(x))(extra=1, y=y, x=x, a=4)
        assert set(y.to_numpy().tolist()) == {11}


def test_written_arguments_must_not_overlap_others(backend):
    pair = ones(4, 2)
    saxpy.over(4)(2.0, pair[:, 0], pair[:, 1])
    saxpy.over(2)(1.0, pair[0], pair[1])
    assert pair.to_numpy().tolist() == [[1, 3], [2, 6], [1, 3], [1, 3]]
    for x, y in ((pair[0], pair[0]), (pair[:2, 1], pair[1]), (pair[:3, 0], pair[1:, 0])):
        with pytest.raises(accel.LaunchError, match="writes to 'y', which overlaps 'x'"):
            saxpy.over(2)(1.0, x, y)


def test_one_array_wrapped_twice_still_overlaps():
    data = np.ones(4, np.float32)
    x, y = (accel.asarray(part, backend="numpy", copy=False) for part in (data[:3], data[1:]))
    with pytest.raises(accel.LaunchError, match="overlaps"):
        saxpy.over(3)(1.0, x, y)


def test_a_launch_runs_where_its_arrays_live(backend):
    x, y = ones(2), ones(2)
    with accel.use("numpy"):
        saxpy.over(2)(1.0, x, y)
    assert y.to_numpy().tolist() == [2, 2]
    if backend.name != "numpy":
        with pytest.raises(accel.LaunchError, match="to_device"):
            saxpy.over(2)(1.0, x, ones(2, device="numpy"))


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda x, y: saxpy(1.0, x, y), r"saxpy\.over\(grid\)"),
        (lambda x, y: saxpy.over(8)(1.0, x), r"takes the 4 arguments \(a, x, y, extra\)"),
        (lambda x, y: saxpy.over(8)(1.0, [1.0] * 8, y), "'x' of 'saxpy' must be an accel.Array.*asarray"),
        (lambda x, y: saxpy.over(8)("1", x, y), "'a' of 'saxpy' must be float, not str"),
        (lambda x, y: saxpy.over(8)(1.0, x, y, 1.5), "'extra' of 'saxpy' must be int, not float"),
        (lambda x, y: saxpy.over(8)(1.0, x, y, 2**63), "accel.uint64"),
        (lambda x, y: saxpy.over(-1), "at least 0"),
        (lambda x, y: saxpy.over(7.5), "integer"),
        (lambda x, y: saxpy.over((1, 1, 1, 1)), "three axes"),
        (lambda x, y: saxpy.over((8, 8), group=8), "same number of axes"),
        (lambda x, y: saxpy.over(groups=2), "group="),
        (lambda x, y: together.over(8)(y), "needs a group size"),
        (lambda x, y: together.over(7, group=4)(y), "multiple of its group"),
        (lambda x, y: together.over(8, group=8)(y, [8]), "hashable"),
    ],
)
def test_a_wrong_launch_names_its_cause_and_runs_nothing(launch, message):
    x, y = ones(8, device="numpy"), ones(8, device="numpy")
    with pytest.raises(accel.LaunchError, match=message):
        launch(x, y)
    assert y.to_numpy().tolist() == [1] * 8


def test_device_limits_are_stated(backend):
    device = backend.device
    with pytest.raises(accel.LaunchError, match=f"limit on .* is {device.max_group_size}"):
        together.over(groups=1, group=2 * device.max_group_size)(ones(8))
    with pytest.raises(accel.LaunchError, match=f"limit on .* is {device.shared_memory}"):
        together.over(8, group=8)(ones(8), device.shared_memory)


def test_nearly_all_shared_memory_can_be_used(backend):
    @accel.kernel
    def far_end(x: accel.Array, size: accel.Const[int]) -> None:
        small, large = accel.shared(3, accel.uint8), accel.shared(size, accel.float32)
        i = accel.local_id(0)
        large[size - 1 - i], small[i] = x[i], i
        accel.barrier()
        x[i] = large[size - 3 + small[i]]

    x = accel.asarray(np.float32([1, 2, 3]))
    far_end.over(3, group=3)(x, (backend.device.shared_memory - 1024) // 4)
    assert x.to_numpy().tolist() == [3, 2, 1]


def test_a_device_without_float64_gets_float32(monkeypatch):
    backend = numpy_backend.open("0")
    backend.device = dataclasses.replace(backend.device, capabilities=frozenset())
    x, y = accel.asarray([1, 2], backend=backend), xp.zeros(2, device=backend)
    assert y.dtype == accel.asarray([0.5], backend=backend).dtype == accel.float32
    assert "float64" not in saxpy.over(2).code(0.5, x, y)
    with pytest.raises(TypeError, match="nothing is narrowed"):
        accel.asarray(np.ones(2), backend=backend)


def test_generated_code_can_be_shown(backend):
    launch, args = saxpy.over(4), (1.0, ones(4), ones(4))
    assert "__global__" in launch.code(*args, language="cuda")
    assert "__kernel" in launch.code(*args, language="opencl")
    assert "store(y" in launch.code(*args, language="ir")
    assert launch.code(*args) == launch.code(*args, language=backend.dialect.language if backend.dialect else "ir")


def test_names_cannot_break_the_generated_code(backend):
    @accel.kernel
    def größe(double: accel.Array, local: int, M_PI: int, π: int) -> None:
        kernel = threadIdx = local + M_PI
        double[0] = kernel * threadIdx + π

    out = xp.zeros(1, dtype=xp.int32)
    größe.over(1)(out, 1, 2, 3)
    assert int(out) == 12


@accel.kernel
def number_threads(out: accel.Array, trips: accel.Const[int]) -> None:
    place = accel.global_id()
    number = 1 + sum(index * 1000**axis for axis, index in enumerate(place))
    if trips:
        for _ in range(trips):
            out[place] += number
    else:
        out[place] += number


@pytest.mark.parametrize("trips", [0, 1], ids=["streaming", "looping"])
@pytest.mark.parametrize(
    "grids",
    [[(1, 700), (700, 3), (9, 33), (5, 300), (70_000, 129)], [(3, 5, 70), (90, 3, 3), (2, 1, 600), (2, 300, 1)]],
    ids=["two axes", "three axes"],
)
def test_groups_that_are_fitted_to_the_grid_cover_it_once(backend, grids, trips):
    if not backend.dialect:
        pytest.skip("runs all threads at once")
    with accel.profile() as spent:
        for grid in grids:
            expected = np.zeros([extent + 1 for extent in grid], np.int32)
            out = accel.asarray(expected)
            number_threads.over(grid)(out, trips)
            expected[(slice(-1),) * len(grid)] = 1 + sum(
                k * 1000**axis for axis, k in enumerate(np.indices(grid, sparse=True))
            )
            np.testing.assert_array_equal(out.to_numpy(), expected)
    # Except on cpu, the grid of nine million threads gets the code for large launches.
    assert spent.compilation.calls <= 1 + (len(grids[0]) == 2 and not backend.dialect.lanes)


def test_rows_of_another_length_do_not_get_the_code_for_unpacked_ones(backend):
    @accel.kernel
    def ends(rows: accel.Array, out: accel.Array) -> None:
        i = accel.global_id(0)
        if rows.shape[1] == 4:
            first, _, _, last = rows[i]
            out[i] = last, first
        else:
            out[i] = rows[i, -1], rows[i, 0]

    for length in (4, 8, 3, 4):
        rows, out = np.arange(5 * length).reshape(5, length), accel.asarray(np.zeros((5, 2), np.int64))
        ends.over(5)(accel.asarray(rows), out)
        np.testing.assert_array_equal(out.to_numpy(), rows[:, [-1, 0]])


@pytest.mark.parametrize(
    ("threads", "along_rows", "in_patches"),
    [
        ((510, 510, 510), (1, 1, 256), (1, 8, 32)),
        ((10**6, 3), (64, 4), (64, 4)),
        ((1, 10**6), (1, 256), (1, 256)),
        # 256 or 128 in a row would leave over an eighth of the threads idle.
        ((300, 300), (4, 64), (8, 32)),
    ],
)
def test_the_shape_of_a_fitted_group(threads, along_rows, in_patches):
    assert [Grid(threads, None, None).fit(widest).group for widest in (256, 32)] == [along_rows, in_patches]


def test_only_a_kernel_that_streams_along_rows_gets_long_ones():
    @accel.kernel
    def move(source: accel.Array, target: accel.Array, transposing: accel.Const[bool]) -> None:
        i, j = accel.global_id()
        row = i
        if i > 0:
            row = source.shape[0] - 1 - j if transposing else i - 1
        target[i, j] = source[row, j]

    arrays = [accel.asarray(np.zeros((2, 2)), backend="numpy") for _ in range(2)]
    launches = [
        (move._compiler, Grid((2, 2), None, None), move.over(1)._arguments((*arrays, each), {}))
        for each in (False, True)
    ]
    assert [specialised(launch, accel.dialects.cuda(90)).kernel.widest_group for launch in launches] == [
        256,
        32,
    ]


def test_a_first_launch_keeps_no_array_alive_until_a_collection(backend):
    @accel.kernel
    def fresh(x):
        x[accel.global_id(0)] = 1

    gc.disable()
    try:
        fresh.over(5)(x := xp.zeros(5))
        left = weakref.ref(x)
        del x
        assert left() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("collects", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(quick_backend, collects):
    @accel.kernel
    def faulty(x):
        x[0] = "text"

    gc.enable() if collects else gc.disable()
    try:
        with pytest.raises(accel.CompileError):
            faulty.over(1)(xp.zeros(1))
        assert gc.isenabled() == collects
    finally:
        gc.enable()
