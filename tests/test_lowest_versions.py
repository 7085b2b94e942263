"""The commands work with the lowest version of each package that pyproject.toml admits. This uses the package index.

What those packages need in turn comes at its newest, as it does for a user who already has the old one.
"""

import os
import re
import tomllib

import pytest

import accel
from tests.test_install import ANSWERS, EXTRAS, NEEDS_AN_EXTRA, README, ROOT, Environment

REQUIRED = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
# All extras for users that need no GPU.
WITHOUT_A_GPU = "cpu", "jax", "opencl", "geometry", "hdf5", "images", "mpi", "plots", "sbml"


@pytest.mark.parametrize("extras", [(), pytest.param(WITHOUT_A_GPU, marks=pytest.mark.slow)], ids=["alone", "extras"])
def test_the_commands_work_with_the_lowest_versions(tmp_path, extras):
    requirements = [*REQUIRED, *(requirement for extra in extras for requirement in EXTRAS[extra])]
    assert all(">=" in requirement for requirement in requirements)
    environment = Environment(tmp_path)
    # Each bound must therefore be a release.
    environment.install(*(requirement.replace(">=", "==") for requirement in requirements), *["mpich"] * bool(extras))
    environment.variables["PYTHONPATH"] = str(ROOT)
    assert set(ANSWERS) <= set(environment("python -m accel --help").split())
    assert "--generations" in environment("python -m accel life --help")
    commands = {line.split()[1]: line for line in re.findall(r"^accel \w+ [\w.]+ .*#.*", README, re.MULTILINE)}
    for name in ANSWERS if extras else ["closure"]:
        assert ANSWERS[name] in environment(f"python -m {commands[name]}", status=10 if name == "sat" else 0)
    if not extras:
        return
    for arguments in NEEDS_AN_EXTRA:
        environment(f"python -m accel {arguments}")
    for backend in ("cpu", "jax", *["opencl"] * ("opencl" in accel.available_backends())):
        if backend == "opencl":
            # PoCL runs the system's linker. Until now the PATH had no compiler, so that cpu took Zig's.
            environment.variables["PATH"] += os.pathsep + os.environ["PATH"]
        assert ANSWERS["closure"] in environment(f"python -m accel closure graph.mtx --backend {backend}")
