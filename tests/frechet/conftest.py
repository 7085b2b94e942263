import json

import pytest


@pytest.fixture
def fast_device(backend):
    if not (backend.device.supports("subgroups") or backend.device.supports("simd")):
        pytest.skip("too large for this device")
    if not backend.device.supports("float64"):
        pytest.skip("this test needs float64")


@pytest.fixture
def run(quick_backend, tmp_path, run_accel):
    """Runs the command, and takes its files by keyword."""

    def run(*arguments, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        return run_accel("frechet", *files, *arguments)

    return run


@pytest.fixture
def facts(run):
    def facts(*arguments, **files):
        status, out, _ = run("--json", *arguments, **files)
        assert status == 0
        return json.loads(out)

    return facts
