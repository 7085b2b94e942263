"""The cpu backend's pool and kernels, built by Zig for other systems, and run under Wine and qemu.

Debian's packages are wine, wine64, qemu-user and libc6-arm64-cross. Each test's first case needs none of them.
"""

import contextlib
import importlib.util
import math
import os
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import xp
from accel.algorithms import life
from accel.backends import cpu
from accel.backends.cpu import _toolchain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the emulators are Linux's")

ARM_LIBRARIES = "/usr/aarch64-linux-gnu"
# By Zig's name for a target: its `sys.platform`, and how its libraries start, with the number of the processor.
TARGETS = {
    "native": ("linux", b"\x7fELF"),
    "x86_64-windows-gnu": ("win32", b"PE\0\0\x64\x86"),
    "aarch64-windows-gnu": ("win32", b"PE\0\0\x64\xaa"),
    "x86_64-macos": ("darwin", b"\xcf\xfa\xed\xfe\x07\0\0\x01"),
    "aarch64-macos": ("darwin", b"\xcf\xfa\xed\xfe\x0c\0\0\x01"),
    "aarch64-linux-gnu": ("linux", b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x03\0\xb7\0"),
}
EMULATORS = {"native": [], "x86_64-windows-gnu": ["wine"], "aarch64-linux-gnu": ["qemu-aarch64", "-L", ARM_LIBRARIES]}


def slow_but_native(targets):
    return [pytest.param(target, marks=[pytest.mark.slow] * (target != "native")) for target in targets]


class System:
    """Builds for one target in one folder, and runs there."""

    def __init__(self, target, folder):
        self.target, self.folder, self._built = target, folder, {}
        self._settings = os.environ | {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all"}
        # Wine would offer to install .NET and a browser, and wait in its debugger after a crash.
        self._settings["WINEDLLOVERRIDES"] = "mscoree,mshtml,winedbg.exe="

    def _build(self, source, suffix, *options):
        if (key := (source, *options)) not in self._built:
            (code := self.folder / f"{len(self._built)}.c").write_text(source)
            zig = sys.executable, "-m", "ziglang", "cc", "-target", self.target
            compiler = _toolchain.compiler().command if self.target == "native" else zig
            command = [*compiler, code, "-o", code.with_suffix(suffix), *options]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            self._built[key] = code.with_suffix(suffix)
        return self._built[key]

    def library(self, source, options=()):
        platform = TARGETS[self.target][0]
        suffix = ".dll" if platform == "win32" else ".so"
        return self._build(source, suffix, *_toolchain.portable_options(platform), *options)

    def kernel(self, program):
        return self.library(program.source + cpu._entry_point(program), program.options)

    def start(self, kernel, job):
        libraries = () if TARGETS[self.target][0] == "win32" else ("-pthread", "-ldl")
        program = self._build(Path(__file__).with_name("launch_once.c").read_text(), ".exe", "-O3", *libraries)
        command = [*EMULATORS[self.target], program, self.library(cpu._pool_source()), kernel, job]
        return subprocess.Popen(command, env=self._settings, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)

    def close(self):
        if (self.folder / "wine").exists():
            subprocess.run(["wineserver", "--kill"], env=self._settings)


class Emulated(cpu.CpuBackend):
    """Each launch is a process of another system, which gets a copy of the buffers."""

    def __init__(self, system):
        super().__init__()
        self.system, self.launches, self.presses_ctrl_c = system, 0, False

    def compile(self, program):
        return program

    def launch(self, program, groups, arguments):
        codes = "".join(dtype.char if kind == "number" else "P" for dtype, kind in program.arguments)
        buffers, memory, offsets = arguments[: codes.count("P")], bytearray(), {}
        for buffer in buffers:
            if id(buffer) not in offsets:
                offsets[id(buffer)] = len(memory)
                memory += buffer.data.tobytes() + bytes(-buffer.data.nbytes % 64)
        packed = struct.pack(f"3q{codes}0q", *groups, *(offsets[id(b)] for b in buffers), *arguments[len(buffers) :])
        header = struct.pack("4q", program.dynamic_shared, len(buffers), len(packed), len(memory))
        (job := self.system.folder / "job").write_bytes(header + packed + memory)
        with self.system.start(self.system.kernel(program), job) as process:
            try:
                assert process.stdout.readline().strip() == b"launching"
                for _ in range(120):
                    if self.presses_ctrl_c:
                        process.send_signal(signal.SIGINT)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(1)
                        break
            finally:
                process.kill()
        memory = np.fromfile(job, np.uint8, offset=len(header + packed))
        for buffer in buffers:
            self.upload(buffer, 0, memory[offsets[id(buffer)] :][: buffer.data.nbytes])
        self.launches += 1
        if process.returncode == 2:
            raise InterruptedError
        assert process.returncode == 0


@pytest.fixture(scope="module")
def systems(tmp_path_factory):
    made = {target: System(target, tmp_path_factory.mktemp(target)) for target in TARGETS}
    yield made
    for system in made.values():
        system.close()


@pytest.fixture
def system(target, systems, missing_tool):
    try:
        accel.get_backend("cpu")
    except accel.BackendUnavailableError as error:
        missing_tool(str(error))
    if target != "native" and not importlib.util.find_spec("ziglang"):
        missing_tool("ziglang is missing")
    return systems[target]


@pytest.fixture(params=slow_but_native(EMULATORS))
def target(request):
    return request.param


@pytest.fixture
def emulated(system, missing_tool):
    command = EMULATORS[system.target]
    if command and not shutil.which(command[0]):
        missing_tool(f"{command[0]} is missing")
    if ARM_LIBRARIES in command and not os.path.isdir(ARM_LIBRARIES):
        missing_tool("libc6-arm64-cross is missing")
    with accel.use(backend := Emulated(system)):
        yield backend
    assert backend.launches


@accel.kernel
def mix(x: accel.Array, out: accel.Array, scale: float, shift: accel.int8) -> None:
    i = accel.global_id(0)
    out[i] = scale * math.sin(x[i]) + math.sqrt(abs(x[i])) * math.exp(-x[i]) + shift


@accel.kernel
def cooperate(x: accel.Array, sums: accel.Array, bits: accel.Array) -> None:
    i, k = accel.global_id(0), accel.local_id(0)
    # Too large for the stack, so the pool allocates it.
    tile = accel.shared(64 * 512, accel.int32)
    tile[k * 512] = x[i]
    accel.barrier()
    value = tile[(63 - k) * 512]
    x[i] = value
    sums[i] = accel.subgroup_sum(value)
    accel.atomic_add(bits, value % 7, accel.popcount(value))


@pytest.mark.parametrize("target", slow_but_native(TARGETS))
def test_the_pool_and_kernels_build(system):
    programs = []

    class Noting(cpu.CpuBackend):
        def compile(self, program):
            programs.append(program)
            return super().compile(program)

    with accel.use(Noting()):
        mix.over(8)(xp.ones(8), xp.ones(8), 1.0, 1)
        cooperate.over(64, group=64)(*(xp.zeros(64, dtype=xp.int32) for _ in range(3)))
    assert len(programs) == 2
    names = {system.library(cpu._pool_source()): b"accel_launch"} | {system.kernel(p): b"accel_run" for p in programs}
    for library, name in names.items():
        code = library.read_bytes()
        start = int.from_bytes(code[60:64], "little") if code.startswith(b"MZ") else 0
        assert code.startswith(TARGETS[system.target][1], start) and name in code


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_and_the_c_librarys_functions(emulated, dtype):
    x = np.linspace(-3, 3, 100_003).astype(dtype)
    out = accel.asarray(np.zeros_like(x))
    mix.over(x.size)(accel.asarray(x), out, 2.5, 7)
    assert_allclose(out.to_numpy(), 2.5 * np.sin(x) + np.sqrt(abs(x)) * np.exp(-x) + 7, rtol=8 * np.finfo(dtype).eps)


def test_barriers_subgroups_and_atomics(emulated):
    host = np.random.default_rng(0).integers(0, 1 << 20, 64 * 2000, np.int32)
    x, sums, bits = accel.asarray(host), xp.zeros(host.size, dtype=xp.int32), xp.zeros(7, dtype=xp.int64)
    cooperate.over(host.size, group=64)(x, sums, bits)
    mirrored = host.reshape(-1, 64)[:, ::-1].ravel()
    assert_array_equal(x.to_numpy(), mirrored)
    assert_array_equal(sums.to_numpy(), mirrored.reshape(-1, 32).sum(1).repeat(32))
    assert_array_equal(bits.to_numpy(), np.bincount(host % 7, np.bitwise_count(host)))


def test_life(emulated):
    simulation = life.Simulation.random(200, 120, backend=emulated)
    cells = simulation.cells.astype(bool)
    for _ in range(2):
        around = sum(np.roll(cells, (y, x), (0, 1)).astype(int) for y in (-1, 0, 1) for x in (-1, 0, 1))
        cells = (around == 3) | (cells & (around == 4))
    simulation.step(2)
    assert cells.any()
    assert_array_equal(simulation.cells, cells)


@accel.kernel
def spin(started: accel.Array, stuck: accel.Array) -> None:
    i = accel.global_id(0)
    accel.atomic_store(started, i, 1)
    while accel.atomic_load(stuck, i):
        pass


@pytest.mark.parametrize(("groups", "threads"), [(1, 1), (64, 3)])
def test_ctrl_c_stops_every_thread_of_the_pool(emulated, groups, threads):
    started, stuck = xp.zeros(groups, dtype=xp.int32), xp.ones(groups, dtype=xp.int32)
    emulated.presses_ctrl_c = True
    with pytest.raises(InterruptedError):
        spin.over(groups, group=1)(started, stuck)
    # No thread gets past its first group.
    assert 1 <= started.to_numpy().sum() <= threads
