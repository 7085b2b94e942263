"""accel as a user gets it: built, installed into a new environment, and run outside the checkout.

That environment has no extras and no C compiler, so numpy is its only backend. These tests use the package index.
"""

import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
README = (ROOT / "README.md").read_text("utf-8")
PACKAGES = {"accel": "accel", "backends": "accel/backends", "algorithms": "accel/algorithms"}
SDIST = {*PACKAGES, "benchmarks", "docs", "examples", "tests", "tools", "conftest.py", "Makefile", "mkdocs.yml"}
SDIST |= {
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "pyproject.toml",
    "_accel_pytest.py",
    "PKG-INFO",
    ".gitignore",
}
# The .gitattributes files keep git from changing the line endings of the tests' data.
STRAY = r"/(\.(?!gitattributes$)|__pycache__)|\.(pyc|so|orig|rej)$|~$"
NEEDS_AN_EXTRA = {
    "life gun.rle --generations 1 --out gun.png": "images",
    "cells tissue.csv --steps 1 --plot tissue.png": "plots",
    "rdme bimolecular --time 0.02 --plot counts.png": "plots",
    "rdme bimolecular --time 0.02 --out run.lm": "hdf5",
    "rdme decay.xml --shape 4 --spacing 32e-9 --dt 50e-6 --diffusion 1e-12 --time 50e-6": "sbml",
    "frechet shapes.wkt --kind discrete": "geometry",
    "frechet route.csv walk.csv --plot pair.png": "plots",
    "life gun.rle --generations 1 --mpi": "mpi",
}
# Arguments that make an example quick. The others are so by default.
SMALL = {
    "half_ported": "--steps 2",
    "heat": "--size 12 --steps 2",
    "heat_sink": "--side 2",
    "jelly_throw": "--steps 5 --iterations 1",
    "lattice_boltzmann": "--height 4",
    "lennard_jones": "--cells 3 --steps 2",
    "mpm": "--steps 1",
    "path_tracer": "--width 8 --samples 1",
    "photon_transport": "--photons 1000",
    "rigid_bodies": "--seconds 0.1",
    "shallow_water": "--size 16 --steps 2",
    "turbulence": "--size 16 --time 0.1",
    "wave_inversion": "--side 16 --iterations 1",
}
# The package that each of these must ask for, and accel's extra if one has it.
EXAMPLE_NEEDS = {
    "heat.py": ("mpi4py", "mpi"),
    "jelly_throw.py": ("torch", None),
    "wave_inversion.py": ("scipy", None),
    "heat_sink.py part.msh": ("meshio", None),
    "path_tracer.py part.ply": ("trimesh", None),
    "lattice_boltzmann.py cylinder --height 12 --steps 2": ("pillow", "images"),
} | {
    f"{name}.py {SMALL[name]} --plot picture.png": ("matplotlib", "plots")
    for name in ("heat_sink", "lennard_jones", "mpm", "path_tracer", "rigid_bodies", "shallow_water", "turbulence")
}
EXTRA_OF_BACKEND = {"cupy": "cuda13", "cpu": "cpu", "opencl": "opencl", "jax": "jax"}
# What the README's commands must print.
ANSWERS = {
    "life": "population 56",  # the gun's 36 cells, and four gliders
    "cells": "step 10, time 0.1, 8 cells",
    "rdme": "0.1 s, step 5",
    "closure": "16 entries",  # 5 from each node of the cycle, and 1 in the tail
    "frechet": "distance 1.1648",  # 4.2 / sqrt(13), from the vertex (7.6, 2.2) to the route's third edge
    "sat": "c s exact arb int 6",
}


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)
    output = done.stdout + done.stderr
    assert done.returncode == status and "Traceback" not in output, f"{command}\n{output}"
    return output


def outside_the_checkout():
    own = ("ACCEL_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "CC")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)}


class Environment:
    def __init__(self, folder):
        venv.create(folder / "venv", symlinks=True)
        self.bin = folder / "venv/bin"
        self.work = shutil.copytree(ROOT / "docs/samples", folder / "work")
        self.variables = outside_the_checkout() | {"PATH": str(self.bin), "ACCEL_CACHE_DIR": str(folder / "cache")}

    def install(self, *requirements):
        pip = sys.executable, "-m", "pip", "--python", self.bin / "python"
        run(*pip, "install", "--no-compile", *requirements, env=outside_the_checkout(), cwd=self.work)

    def __call__(self, line, status=0):
        return run(*shlex.split(line, comments=True), status=status, env=self.variables, cwd=self.work)


@pytest.fixture
def environment(tmp_path, missing_tool):
    if not all(map(importlib.util.find_spec, ("build", "hatchling", "pip"))):
        missing_tool("build, hatchling or pip is missing")
    return Environment(tmp_path)


@pytest.fixture
def clone(tmp_path):
    """Of the last commit."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is no git checkout")
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


def built_wheel(folder):
    """Made from the sdist, which must therefore be whole too."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    with tarfile.open(*folder.glob("*.tar.gz")) as sdist:
        paths = [Path(name).parts[1:] for name in sdist.getnames()]
    assert {parts[0] for parts in paths} == SDIST
    assert not [parts for parts in paths if re.search(STRAY, "/".join(parts))]
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == {"_accel_pytest.py"} | {
        f"{inside}/{path.relative_to(ROOT / source).as_posix()}"
        for source, inside in PACKAGES.items()
        for path in (ROOT / source).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert names > {"accel/py.typed", "accel/backends/cpu/pool.c", "accel/algorithms/rdme/models/bimolecular.toml"}
    return wheel


def check_that_it_runs(environment):
    assert str(environment.bin.parent) in environment("python -c 'import accel; print(accel.__file__)'")
    assert re.search(r"numpy .* reference", environment("accel demo"))
    commands = {line.split()[1]: line for line in re.findall(r"^accel \w+ [\w.]+ .*#.*", README, re.MULTILINE)}
    assert commands.keys() == ANSWERS.keys()
    for name, line in commands.items():
        output = environment(line, status=10 if name == "sat" else 0)
        assert ANSWERS[name] in output and "numpy on" in output


def cure_in(message, extra):
    """The packages that a message says to install. They must be the extra's own, and so never accel itself."""
    assert f"'{extra}'" in message
    packages = shlex.split(
        re.search(r"pip install ((?:'[^']+'|[\w-]+)(?: (?:svgelements|cuda-bindings))?)", message)[1]
    )
    assert set(packages) <= {re.match(r"[^<>=;]+", requirement)[0] for requirement in EXTRAS[extra]}, message
    return packages


def cures_of_backends(environment):
    devices = json.loads(environment("accel devices --json"))["devices"]
    assert [entry["backend"] for entry in devices if entry["works"]] == ["numpy"]
    problems = {entry["backend"].partition(":")[0]: entry.get("problem") for entry in devices}
    return {name: cure_in(problems[name], extra) for name, extra in EXTRA_OF_BACKEND.items()}


def check_that_the_examples_name_what_they_lack(environment):
    """From a copy of the folder under another name, as a user would make it."""
    shutil.copytree(ROOT / "examples", environment.work.with_name("mine"))
    for line, (package, extra) in EXAMPLE_NEEDS.items():
        message = environment(f"python ../mine/{line}", status=1)
        assert f"`pip install {package}`" in message and (not extra or cure_in(message, extra) == [package])


def run_examples(environment, names):
    for name in names:
        assert environment(f"python ../mine/{name}.py {SMALL.get(name, '')}").strip()


def test_the_wheel_works_with_numpy_alone(environment, tmp_path):
    environment.install(built_wheel(tmp_path / "dist"))
    check_that_it_runs(environment)
    cures_of_backends(environment)
    for arguments, extra in NEEDS_AN_EXTRA.items():
        cure_in(environment(f"accel {arguments}", status=1), extra)
    check_that_the_examples_name_what_they_lack(environment)
    run_examples(environment, ["saxpy", "shallow_water"])
    assert {path.name for path in environment.work.iterdir()} == set(os.listdir(ROOT / "docs/samples"))


@pytest.mark.slow
def test_it_installs_from_a_git_url_and_the_cures_work(environment, clone):
    environment.install(f"git+{clone.as_uri()}")
    check_that_it_runs(environment)
    backends = cures_of_backends(environment)
    cures = {line: cure_in(environment(f"accel {line}", status=1), extra) for line, extra in NEEDS_AN_EXTRA.items()}
    for line, packages in cures.items():
        # The message offers mpich to a machine without an MPI.
        environment.install(*packages, *["mpich"] * ("--mpi" in line))
        environment(f"accel {line}")
    # The other two need a driver as well.
    for name in ("cpu", "jax"):
        environment.install(*backends[name])
        assert ANSWERS["closure"] in environment(f"accel closure graph.mtx --backend {name}")
    environment.install(f"accel-kernels[opencl] @ git+file://localhost{clone}")
    environment("python -c 'import pyopencl'")


@pytest.mark.slow
def test_every_example_runs_outside_the_checkout(environment, clone):
    environment.install(f"git+{clone.as_uri()}")
    check_that_the_examples_name_what_they_lack(environment)
    names = {path.stem for path in ROOT.glob("examples/*.py")}
    run_examples(environment, sorted(names - {"heat", "jelly_throw", "wave_inversion"}))
    # PyTorch is too large to install here, so tests/gradients runs jelly_throw.
    environment.install("matplotlib", "pillow", "scipy", "mpi4py", "mpich")
    run_examples(environment, ["heat", "wave_inversion"])
    for line, (_, extra) in EXAMPLE_NEEDS.items():
        if extra in ("plots", "images"):
            environment(f"python ../mine/{line}")
            (picture,) = environment.work.glob("*.png")
            assert picture.read_bytes()[1:4] == b"PNG"
            picture.unlink()


@pytest.mark.slow
def test_the_tutorials_first_step(clone):
    steps = re.search(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)[1]
    output = run(
        "bash", "-ec", f"{steps}command -v accel pytest\naccel --version", cwd=clone, env=outside_the_checkout()
    )
    assert "tutorial/venv/bin/accel" in output and "tutorial/venv/bin/pytest" in output
