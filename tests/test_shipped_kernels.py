"""Every kernel that accel ships compiles as CUDA, and has no fault that checked mode or Oclgrind can find."""

import ast
import dataclasses
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import accel
from accel import dialects
from accel._compiler import ir
from accel._launch import translating
from accel._launch.kernel import Kernel
from accel.backends import numpy as numpy_backend
from tests.shipped_kernels import ROOT, WORKLOADS, example, recording, run, specialised, workload

RACY = """
import accel

@accel.kernel
def reverse(values: accel.Array) -> None:
    tile = accel.shared(32, accel.int32)
    tile[accel.local_id(0)] = values[accel.global_id(0)]
    values[accel.global_id(0)] = tile[31 - accel.local_id(0)]

values = accel.xp.arange(32, dtype=accel.int32)
reverse.over(32, group=32)(values)
values.to_numpy()
print("finished on", values.backend.device.name)
"""


def identity(kernel):
    code = (kernel._definition if isinstance(kernel, Kernel) else kernel.definition).python.__code__
    return Path(code.co_filename).resolve(), code.co_name


def kernels_in(path):
    """By their decorators, which finds those inside functions too, and then as the module's objects."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if any(re.match(r"(accel\.)?kernel\b", ast.unparse(mark)) for mark in getattr(node, "decorator_list", ())):
            yield path, node.name
    folder, *parts = path.relative_to(ROOT).with_suffix("").parts
    if folder == "examples":
        module = example(path.stem)
    else:
        package = "accel" if folder == "accel" else f"accel.{folder}"
        module = importlib.import_module(".".join([package, *parts]).removesuffix(".__init__"))
    yield from (identity(value) for value in vars(module).values() if isinstance(value, Kernel))


def sources(*places):
    return {path for place in places for path in [ROOT / place, *(ROOT / place).rglob("*")] if path.suffix == ".py"}


def kernels_of(paths):
    return {found for path in paths if path.stem != "__main__" for found in kernels_in(path)}


@pytest.fixture(scope="module", params=WORKLOADS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def checked_launches(name):
    # A new backend has no plans, so every kernel is compiled whatever ran before.
    with accel.use(numpy_backend.open("0")), accel.checked(), recording() as launches:
        run(name)
    return launches


@pytest.fixture(scope="module")
def launches(name):
    # Some kernels take all the shared memory that there is, and AMD's GPUs have this much.
    backend = numpy_backend.open("0")
    backend.device = dataclasses.replace(backend.device, shared_memory=64 << 10)
    with accel.use(backend), accel.checked(False), recording() as launches:
        run(name)
    return [launch for launch in launches if identity(launch[0])[0] in sources(*workload(name).FOLDERS)]


def test_every_kernel_has_a_workload():
    covered = sources(*(place for name in WORKLOADS for place in workload(name).FOLDERS))
    assert kernels_of(sources("accel", "algorithms", "examples")) <= kernels_of(covered)


def test_each_is_launched_and_runs_clean_in_checked_mode(name, checked_launches):
    launched = {identity(kernel) for kernel, _, arguments in checked_launches if arguments.checks}
    assert kernels_of(sources(*workload(name).FOLDERS)) - launched == set(), f"launch these in workloads/{name}.py"


# Extensions that these GPUs' own drivers list. Each command builds kernel.cl, with no such GPU.
_EXTENSIONS = ["cl_khr_fp64", "cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"]
OTHER_GPUS = {
    "gfx906": (_EXTENSIONS, "clang-15 -x cl -target amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib -S kernel.cl {}"),
    "xe": (
        [*_EXTENSIONS, "cl_intel_subgroups", "cl_intel_required_subgroup_size", "cl_khr_subgroup_shuffle"],
        "ocloc compile -file kernel.cl -device pvc -options '{}'",
    ),
}


@pytest.mark.parametrize("gpu", [90, *(pytest.param(each, marks=pytest.mark.slow) for each in (75, *OTHER_GPUS))])
def test_they_compile_for_a_gpu(launches, gpu, request, tmp_path, missing_tool):
    if gpu in OTHER_GPUS:
        extensions, command = OTHER_GPUS[gpu]
        if not shutil.which(command.split()[0]):
            missing_tool(f"{command.split()[0]} is missing")
        dialect = dialects.opencl(extensions, gpu=True, subgroups=gpu == "xe")
    else:
        dialect = dataclasses.replace(dialects.cuda(gpu), offset_buffers=True)
    for launch in launches:
        program, _ = translating._program(specialised(launch, dialect).kernel, dialect)
        if gpu in OTHER_GPUS:
            (tmp_path / "kernel.cl").write_text(program.source)
            words = shlex.split(command.format(" ".join(program.options)))
            done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
        else:
            symbol, image = request.getfixturevalue("nvrtc").build(program, gpu)
            assert symbol.decode() == program.name and image.startswith(b"\x7fELF")


@pytest.fixture
def oclgrind(missing_tool, tmp_path):
    """Runs a script on the simulator, and returns its reports."""
    if not shutil.which("oclgrind") or not importlib.util.find_spec("pyopencl"):
        missing_tool("Oclgrind or PyOpenCL is missing")

    def simulate(*script):
        log = tmp_path / "oclgrind.log"
        options = ["--data-races", "--max-errors", "1000000", "--num-threads", "1", "--log", log]
        # The optimiser makes intrinsics that Oclgrind 21.10 lacks, such as llvm.fshl.
        options += ["--build-options", "-cl-opt-disable"]
        settings = {"ACCEL_BACKEND": "opencl", "ACCEL_CHECK": "0", "ACCEL_CACHE_DIR": str(tmp_path / "cache")}
        command = ["oclgrind", *options, sys.executable, *script]
        result = subprocess.run(
            command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True, timeout=600
        )
        assert result.returncode == 0, result.stderr
        assert "finished on Oclgrind" in result.stdout
        return [report for report in re.split(r"\n\s*\n(?=\S)", log.read_text()) if report.strip()]

    return simulate


def is_relaxed(kernel):
    return any(op.name in ir.ACCESSES and op.attribute.operation in ("load", "store") for op in kernel.ops())


def test_oclgrind_finds_no_race(oclgrind, name, launches):
    # Relaxed loads and stores are volatile accesses in C, which Oclgrind takes for races.
    dialect = dialects.opencl(["cl_khr_fp64", "cl_khr_int64_base_atomics"])
    kernels = [specialised(launch, dialect).kernel for launch in launches]
    exempt = [translating._program(kernel, dialect)[0].name for kernel in kernels if is_relaxed(kernel)]
    reports = oclgrind("-m", "tests.shipped_kernels", name)
    assert [r for r in reports if not ("data race" in r and any(f"Kernel: {each}\n" in r for each in exempt))][:5] == []


def test_oclgrind_finds_a_missing_barrier(oclgrind, tmp_path):
    (tmp_path / "racy.py").write_text(RACY)
    assert any("data race" in report and "reverse" in report for report in oclgrind(tmp_path / "racy.py"))
