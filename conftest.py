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


def pytest_collection_modifyitems(config, items):
    cases = collections.Counter()
    for item in () if config.getoption("slow") else items:
        spec = item.callspec.params.get("accel_backend") if hasattr(item, "callspec") else None
        key = item.path, getattr(item, "originalname", None), spec
        if any(_is_slow(spec, cases[key], **marker.kwargs) for marker in item.iter_markers("slow")):
            item.add_marker(pytest.mark.skip(reason="slow; run with --slow"))
        cases[key] += 1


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
