"""accel's pytest plugin.

It loads into everybody's test runs, ahead of their `conftest.py`. So it lies outside the package, and imports accel,
and with it NumPy, only once a run asks for something of it: a project may set NumPy up, or have an `accel` of its own.
"""

from __future__ import annotations

import importlib.util
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from accel import Backend
    from accel.testing._plugin import Run

_RUN = pytest.StashKey["Run"]()
_PROPERTY = "accel_backend"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("accel").addoption(
        "--accel-backend",
        metavar="A,B",
        help="run tests that take accel_backend on these backends only, and fail if one is missing "
        "(default: ACCEL_BACKEND, or all that work)",
    )
    parser.getgroup("accel").addoption("--accel-check", action="store_true", help="launch all kernels in checked mode")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "accel_requires(*capabilities): skip on a backend whose device lacks one")


def _run(config: pytest.Config) -> Run:
    if _RUN not in config.stash:
        from accel.testing._plugin import Run

        config.stash[_RUN] = Run(config)
    return config.stash[_RUN]


def _is_our_accel() -> bool:
    spec = importlib.util.find_spec("accel")
    return bool(spec and spec.origin and Path(spec.origin).with_name("testing").joinpath("_plugin.py").is_file())


def pytest_sessionstart(session: pytest.Session) -> None:
    # The process that leads pytest-xdist's workers collects nothing.
    if session.config.getoption("accel_backend") and session.config.pluginmanager.has_plugin("dsession"):
        _run(session.config).backend_names()


def pytest_collectstart(collector: pytest.Collector) -> None:
    # A test module's conftest files have been read by now, and the module itself may launch kernels.
    options = map(collector.config.getoption, ("accel_backend", "accel_check"))
    if isinstance(collector, pytest.File) and any(options):
        _run(collector.config)


def pytest_collection_finish(session: pytest.Session) -> None:
    if session.config.getoption("accel_backend"):
        _run(session.config).backend_names()
    elif os.environ.get("ACCEL_BACKEND") and _is_our_accel():
        _run(session.config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "accel_backend" in metafunc.fixturenames:
        metafunc.parametrize("accel_backend", _run(metafunc.config).backend_names(), indirect=True)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("accel_requires") and "accel_backend" not in getattr(item, "fixturenames", ()):
        _run(item.config).backend_for(item)


@pytest.fixture
def accel_backend(request: pytest.FixtureRequest) -> Iterator[Backend]:
    """Each available backend in turn, which is the default while the test runs."""
    import accel

    backend = accel.get_backend(request.param)
    # A property travels with the report, also from another process.
    request.node.user_properties.append((_PROPERTY, f"{backend.name} ({backend.device.name})"))
    with accel.use(_run(request.config).backend_for(request.node, backend)):
        yield backend


@pytest.fixture(autouse=True)
def _accel_backend_first(request: pytest.FixtureRequest) -> Iterator[None]:
    """Arrays that other fixtures make must be on the test's backend, whatever the order of its parameters."""
    if "accel_backend" in request.fixturenames:
        request.getfixturevalue("accel_backend")
    elif "," in os.environ.get("ACCEL_BACKEND", "") and _RUN in request.config.stash:
        import accel

        # A list in ACCEL_BACKEND is for this plugin; for everything else, its first name counts.
        with accel.use(_run(request.config).backend_names()[0]):
            yield
        return
    yield


def pytest_terminal_summary(terminalreporter: Any) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in ("passed", "failed", "error", "skipped", "xfailed"):
        for report in terminalreporter.stats.get(outcome, ()):
            if backend := dict(getattr(report, "user_properties", ())).get(_PROPERTY):
                counts[backend][outcome] += 1
    if counts:
        terminalreporter.section("accel backends")
        for backend, outcomes in sorted(counts.items()):
            terminalreporter.line(f"{backend}: {', '.join(f'{n} {outcome}' for outcome, n in outcomes.items())}")
