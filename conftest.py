"""What the tests of all folders share: short names for the plugin's fixture and option, and the marker `slow`."""

import collections
import os
import sys
from pathlib import Path

import pytest

import _accel_pytest
import accel
from accel import _cli

pytest_plugins = ["pytester"]


def pytest_addoption(parser, pluginmanager):
    # In a checkout that is not installed, no entry point has loaded the plugin.
    if not pluginmanager.is_registered(_accel_pytest):
        pluginmanager.register(_accel_pytest)
    parser.addoption("--backend", dest="accel_backend", metavar="A,B", help="short for --accel-backend")
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")
    parser.addoption("--require-tools", action="store_true", help="fail, not skip, without NVRTC, Oclgrind or MPI")
    parser.addoption("--every-test", action="store_true", help="fail if all cases of a test function are skipped")


def _is_among(spec, names):
    names = [names] if isinstance(names, str) else names
    return spec.partition(":")[0] in names or ("gpu" in names and accel.get_backend(spec).device.supports("gpu"))


def _is_slow(spec, case, *, on=None, but_on=(), but_every=None):
    """The keywords of `@pytest.mark.slow`, which without any holds for all cases.

    It holds only `on` some backends, or on all `but_on` some; "gpu" stands for any that is on one. `but_every=8` leaves
    out every eighth case of a test on each backend.
    """
    is_everywhere = on is None and not but_on
    is_here = spec is not None and (on is None or _is_among(spec, on)) and not _is_among(spec, but_on)
    return (is_everywhere or is_here) and (not but_every or case % but_every > 0)


def _spec(item):
    return item.callspec.params.get("accel_backend") if hasattr(item, "callspec") else None


def pytest_collection_modifyitems(config, items):
    """Of a test whose cases are all slow, one runs all the same: the first on the quickest backend."""
    cases, functions = collections.Counter(), collections.defaultdict(list)
    for item in () if config.getoption("slow") else items:
        key = item.path, getattr(item, "originalname", None), _spec(item)
        is_slow = any(_is_slow(key[2], cases[key], **marker.kwargs) for marker in item.iter_markers("slow"))
        functions[key[:2]].append((item, is_slow))
        cases[key] += 1
    for found in functions.values():
        slow = [item for item, is_slow in found if is_slow]
        if len(slow) == len(found) and not slow[0].get_closest_marker("needs_gpu"):
            slow.remove(min(slow, key=lambda item: _spec(item) != "cpu"))
        for item in slow:
            item.add_marker(pytest.mark.skip(reason="slow; run with --slow"))


# By test function: whether any of its cases has run.
_has_run = collections.defaultdict(bool)


def pytest_runtest_logreport(report):
    if (report.when == "call" or report.skipped) and not {"needs_gpu", "needs_public_data"} & report.keywords.keys():
        _has_run[report.nodeid.partition("[")[0]] |= not report.skipped


def pytest_sessionfinish(session):
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    never = [name for name, has_run in _has_run.items() if not has_run]
    if never and terminal and session.config.getoption("every_test") and not hasattr(session.config, "workerinput"):
        terminal.write_line("\n".join(["\nThese tests never ran, and are not marked needs_gpu:", *never]), red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_itemcollected(item):
    if "public_data" in getattr(item, "fixturenames", ()):
        item.add_marker("needs_public_data")
    if any({"gpu", "subgroups", "bit_matmul"} & set(marker.args) for marker in item.iter_markers("accel_requires")):
        item.add_marker("needs_gpu")


@pytest.fixture
def backend(accel_backend):
    return accel_backend


@pytest.fixture
def quick_backend():
    """One that is quick to build and to run, as the default: for breadth, and for what happens on the host."""
    try:
        chosen = accel.get_backend("cpu")
    except accel.BackendUnavailableError:
        chosen = accel.get_backend("numpy")
    with accel.use(chosen):
        yield chosen


@pytest.fixture
def run_accel(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in `tmp_path`. Gives its exit status or error's message, and both outputs."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["accel", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            _cli.main()
        return end.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def missing_tool(request):
    """Call it with the reason why a test cannot run."""
    return pytest.fail if request.config.getoption("require_tools") else pytest.skip


@pytest.fixture
def nvrtc(missing_tool):
    """CUDA's compiler, which needs no GPU."""
    try:
        from accel.backends._cuda import nvrtc

        nvrtc.version()
    except (ImportError, OSError, RuntimeError) as error:
        missing_tool(f"NVRTC is missing: {error}")
    return nvrtc


@pytest.fixture
def public_data():
    """The folder of public test files, which lies beside the checkout and is not part of it."""
    folder = Path(os.environ.get("ACCEL_TEST_DATA") or Path(__file__).parents[1] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public test files are absent")
    return folder
