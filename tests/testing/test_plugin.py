import numpy as np
import pytest

import accel
from accel import spatial
from accel.testing import _compare, assert_same

USER_TESTS = """
import pytest, accel

def test_default(accel_backend):
    assert accel.get_backend() is accel_backend

@pytest.fixture
def array():
    return accel.asarray([1])

def test_fixture_order(array, accel_backend):
    assert array.backend is accel_backend

def test_without_the_fixture(array):
    assert array.backend.name == "numpy"

@pytest.mark.accel_requires("subgroups")
def test_capability(accel_backend):
    assert False
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.delenv("ACCEL_BACKEND", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda *args: pytester.runpytest_subprocess("-p", "_accel_pytest", *args)


def test_the_summary_says_which_backends_ran(pytester, run, monkeypatch):
    pytester.makepyfile(USER_TESTS)
    monkeypatch.setenv("ACCEL_BACKEND", "numpy,numpy")
    result = run()
    result.assert_outcomes(passed=3, skipped=1)
    result.stdout.fnmatch_lines(["*accel backends*", "numpy (*): 2 passed, 1 skipped"])


def test_a_missing_backend_fails_the_run(pytester, run):
    pytester.makepyfile(USER_TESTS)
    result = run("--accel-backend", "numpy,nonesuch")
    assert result.ret != 0
    result.stderr.fnmatch_lines(["*no backend 'nonesuch'*"])


def test_other_projects_are_left_alone(pytester, run):
    pytester.makepyfile(
        """
        import sys
        def test_quiet(request):
            assert not [name for name in sys.modules if name.startswith(("accel.backends", "jax", "pyopencl"))]
            assert not hasattr(request.config.option, "backend")
        """
    )
    result = run()
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*accel backends*")


@pytest.mark.parametrize("options", [(), ("--accel-backend", "numpy", "--accel-check")])
def test_a_conftest_comes_before_numpy(pytester, run, monkeypatch, options):
    monkeypatch.setenv("ACCEL_BACKEND", "numpy")
    early = "import sys\nassert not {'accel', 'numpy'} & sys.modules.keys()"
    pytester.makepyfile(**{"conftest": early, "inner/conftest": early, "inner/test_user": USER_TESTS})
    run(*options).assert_outcomes(passed=3, skipped=1)


@pytest.mark.parametrize("variable", ["", "numpy,cpu"])
@pytest.mark.parametrize("folder", ["", "inner/"])
def test_a_project_may_have_an_accel_of_its_own(pytester, run, monkeypatch, variable, folder):
    monkeypatch.setenv("ACCEL_BACKEND", variable)
    test = "import accel\ndef test_own():\n    assert accel.GRAVITY == 9.81"
    pytester.makepyfile(**{f"{folder}accel": "GRAVITY = 9.81", f"{folder}test_own": test})
    run().assert_outcomes(passed=1)


@pytest.mark.parametrize("by_option", [False, True])
def test_assert_same_follows_the_runs_backends(pytester, run, monkeypatch, by_option):
    pytester.makepyfile("def test_same():\n    import accel\n    accel.testing.assert_same(lambda: 1)")
    monkeypatch.setenv("ACCEL_BACKEND", "" if by_option else "numpy")
    run(*["--accel-backend=numpy"] * by_option).stdout.fnmatch_lines(["*only one backend ran*"])


@accel.kernel
def increment(x: accel.Array) -> None:
    x[accel.global_id(0)] += 1


@pytest.fixture
def second(monkeypatch):
    backend = accel.get_backend(type(accel.get_backend("numpy").backend)())
    monkeypatch.setattr(_compare, "narrowed", ["numpy", backend])
    return backend


def test_assert_same_compares_copies(second):
    data, seen = np.array([2**60, 1]), []

    def work(x):
        increment.over(2)(x)
        seen.append((x.backend, accel.get_backend(), x.to_numpy().tolist()))

    assert_same(work, data)
    reference = accel.get_backend("numpy")
    assert seen == [(backend, backend, [2**60 + 1, 2]) for backend in (reference, second)]
    assert data.tolist() == [2**60, 1]


def test_assert_same_finds_differences_in_what_is_written_and_returned(second):
    with pytest.raises(AssertionError, match=r"args\[0\] differs"):
        assert_same(lambda x: increment.over(int(x.backend is second))(x), np.array([2**60]))

    with pytest.raises(AssertionError, match=r"args\[0\]\['x'\] differs"):
        assert_same(lambda d: increment.over(int(d["x"].backend is second))(d["x"]), {"x": np.zeros(1)})

    def nearly():
        return {"total": accel.asarray([1 + 1e-9 * (accel.get_backend() is second)])}

    with pytest.raises(AssertionError, match=r"the result\['total'\] differs"):
        assert_same(nearly)
    assert_same(nearly, rtol=1e-8)
    assert_same(lambda: complex(nearly()["total"][0]), rtol=1e-8)


def test_assert_same_fails_if_only_one_backend_ran(monkeypatch):
    monkeypatch.setattr(_compare, "narrowed", ["numpy"])
    with pytest.raises(AssertionError, match="only one backend"):
        assert_same(increment.over(1), np.zeros(1))


def test_assert_same_gives_each_backend_a_grid_that_follows_its_own_points(second):
    points = accel.asarray(np.float32([[0, 0], [5, 0], [9, 9]]), backend="numpy")
    grid, orders = spatial.PointGrid(points, 1), []

    def swap(grid, points):
        points[...] = accel.xp.flip(points, axis=0)
        grid.rebuild()
        orders.append(grid.order.to_numpy().tolist())

    assert_same(swap, grid, points)
    assert orders == [[2 - row for row in grid.order.to_numpy().tolist()]] * 2
    assert points.to_numpy()[0].tolist() == [0, 0]
