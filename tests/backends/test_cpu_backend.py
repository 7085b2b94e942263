"""What is the cpu backend's own: NumPy's memory, the compiler and the pool of threads."""

import gc
import importlib.util
import os
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import accel
from accel import xp
from accel.backends import _host
from accel.backends.cpu import _loader, _toolchain

PRELUDE = """
import os, sys
sys.modules.update(dict.fromkeys(["jax", "cupy", "pyopencl"]))
import accel
from accel import xp

@accel.kernel
def count(x: accel.Array) -> None:
    x[accel.global_id(0)] += 1

def launch(size):
    x = xp.zeros(size, dtype=xp.int32, device="cpu")
    count.over(size, group=64)(x)
    assert (x.to_numpy() == 1).all()

def tasks():
    # This thread and the workers. The one other is the watchdog of Ctrl-C.
    first, watchdog, *workers = os.listdir("/proc/self/task")
    return {first, *workers}
"""
VERSION_1 = "cpu,cpuacct", "memory"
NO_ZIG = "sys.modules['ziglang'] = None\n"
SHOW_COMPILER = "launch(100); print(*accel.backends.cpu._toolchain.compiler().command)"
SHOW_THREADS = "print(accel.get_backend('cpu').device.compute_units)"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and affinity")
with_a_shell = pytest.mark.skipif(os.name != "posix", reason="its compilers are shell scripts")


@pytest.fixture(autouse=True)
def backend(missing_tool):
    try:
        cpu = accel.get_backend("cpu")
    except accel.BackendUnavailableError as error:
        missing_tool(str(error))
    with accel.use(cpu):
        yield cpu


@pytest.fixture
def python(tmp_path):
    """Runs code after the prelude, in a process of its own."""

    def run(code, **environment):
        (script := tmp_path / "script.py").write_text(PRELUDE + code)
        inherited = {k: v for k, v in os.environ.items() if k not in ("ACCEL_BACKEND", "ACCEL_NUM_THREADS")}
        settings = inherited | {"OPENBLAS_NUM_THREADS": "1"} | {k: str(v) for k, v in environment.items()}
        done = subprocess.run([sys.executable, script], env=settings, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@accel.kernel
def double(x: accel.Array) -> None:
    x[accel.global_id()] *= 2


# Memory


@pytest.mark.parametrize("key", [np.s_[:], np.s_[1:, 1:], np.s_[::-2, ::3]], ids=["whole", "offset", "strided"])
def test_a_kernel_works_in_numpys_own_memory(key):
    host = np.arange(60, dtype=np.float32).reshape(6, 10)
    expected = host.copy()
    expected[key] *= 2
    shared = accel.asarray(host[key], copy=False)
    double.over(shared.shape)(shared)
    np.testing.assert_array_equal(host, expected)
    assert type(shared.native) is np.ndarray
    assert (shared.native.ctypes.data, shared.native.strides) == (host[key].ctypes.data, host[key].strides)


def test_native_is_a_view_and_the_default_is_a_copy():
    host = np.ones((2, 3))
    array = accel.asarray(host)
    array.native[1] = 5
    double.over(array.shape)(array)
    assert array.native.tolist() == [[2] * 3, [10] * 3]
    assert (host == 1).all()


def test_shared_arrays_may_be_as_large_as_the_device_says(backend):
    size = backend.device.shared_memory // 4

    @accel.kernel
    def reverse(x: accel.Array) -> None:
        row, tile = x[accel.group_id(0)], accel.shared(size, accel.int32)
        for k in range(accel.local_id(0), size, 256):
            tile[k] = row[k]
        accel.barrier()
        for k in range(accel.local_id(0), size, 256):
            row[k] = tile[size - 1 - k]

    host = np.arange(16 * size, dtype=np.int32).reshape(16, size)
    x = accel.asarray(host)
    reverse.over(groups=16, group=256)(x)
    np.testing.assert_array_equal(x.to_numpy(), host[:, ::-1])


def test_a_groups_private_arrays_may_be_larger_than_a_stack():
    @accel.kernel
    def pick(out: accel.Array) -> None:
        i, mine = accel.global_id(0), accel.private(4096, accel.int32)
        for k in range(4096):
            mine[k] = i + k
        accel.barrier()
        out[i] = mine[i * 7 % 4096]

    out, ids = xp.zeros(3072, dtype=xp.int32), np.arange(3072)
    pick.over(3072, group=1024)(out)
    np.testing.assert_array_equal(out.to_numpy(), ids + ids * 7 % 4096)


# The compiler


def write_script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def working_compiler():
    """A line of shell, which needs nothing of the PATH that a test sets."""
    return f'PATH={shlex.quote(os.environ["PATH"])} exec {shlex.join(_toolchain.compiler().command)} "$@"'


@with_a_shell
def test_cc_comes_first_and_may_have_arguments(python, tmp_path):
    log = tmp_path / "log"
    wrapper = write_script(tmp_path / "my cc", f'echo "$@" >> {shlex.quote(str(log))}\nshift\n{working_compiler()}')
    assert python(SHOW_COMPILER, CC=f"'{wrapper}' --mine", ACCEL_CACHE_DIR=tmp_path / "cache") == f"{wrapper} --mine"
    calls = log.read_text().splitlines()
    assert all(call.startswith("--mine ") for call in calls) and any("-shared" in call for call in calls)


@with_a_shell
def test_without_cc_it_is_the_first_of_the_systems_that_runs(python, tmp_path):
    write_script(tmp_path / "bin/cc", "exit 1")
    gcc, _ = (write_script(tmp_path / "bin" / name, working_compiler()) for name in ("gcc", "clang"))
    assert python(SHOW_COMPILER, CC="", PATH=gcc.parent, ACCEL_CACHE_DIR=tmp_path / "cache") == str(gcc)


@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="ziglang is not installed")
def test_without_the_systems_it_is_ziglang(python, tmp_path):
    assert python(SHOW_COMPILER, CC="", PATH=tmp_path) == f"{sys.executable} -m ziglang cc"


@pytest.mark.parametrize(
    ("cc", "cause"),
    [
        ("", "No C compiler was found"),
        ("nonesuch", "nonesuch does not run"),
        ("'open", "CC is not a command"),
        pytest.param("headless", "pthread.h is missing", marks=with_a_shell),
    ],
)
def test_with_no_working_compiler_the_choice_moves_on_and_the_cure_is_shown(python, tmp_path, cc, cause):
    write_script(tmp_path / "bin/headless", '[ "$1" = --version ] || { echo pthread.h is missing >&2; exit 1; }')
    code = """
print(accel.get_backend().name)
import runpy
sys.argv = ["accel", "devices"]
runpy.run_module("accel", run_name="__main__")
"""
    chosen, *listing = python(NO_ZIG + code, CC=cc, PATH=tmp_path / "bin", COLUMNS=400).split()
    assert chosen == "numpy"
    assert re.search(f"{cause}.*pip install ziglang", " ".join(listing))


def test_the_instruction_set_is_in_the_cache_key(monkeypatch, tmp_path):
    monkeypatch.setenv("ACCEL_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("ACCEL_CACHE_MIB", raising=False)
    monkeypatch.setattr(_toolchain, "instruction_set", _toolchain.instruction_set.__wrapped__)
    entries = []
    for flags in ("sse2 avx2", "sse2 avx2", "sse2"):
        monkeypatch.setattr(_host, "processor", lambda field="", flags=flags: flags if field == "flags" else "same")
        assert _loader.load(_toolchain.build("int answer(void) { return 42; }")).answer() == 42
        entries.append(len(list(tmp_path.glob("*.bin"))))
    assert entries == [1, 1, 2]


# The pool


@pytest.fixture
def contain(monkeypatch, tmp_path):
    """Puts this process in mock control groups, on a machine of eight cores."""

    def enter(groups, files):
        mounts = f"1 0 0:1 / {tmp_path} rw - cgroup2 cgroup2 rw"
        if not groups.startswith("0::"):
            root = "/docker/unseen" if "unseen" in groups else "/"
            mounts = "\n".join(f"1 0 0:1 {root} {tmp_path / c} rw - cgroup cgroup rw,{c}" for c in VERSION_1)
        for name, text in {"cgroup": groups, "mountinfo": mounts, "online": "0-7", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        for name in ("PROC_SELF_CGROUP", "PROC_SELF_MOUNTINFO", "SYS_CPU_ONLINE"):
            monkeypatch.setattr(f"proclimits._cgroup._{name}", tmp_path / name.rpartition("_")[2].lower())
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)))
        _host.proclimits.clear_cache()

    yield enter
    _host.proclimits.clear_cache()


def memory_files(folder, limit, names=("max", "current", "stat")):
    texts = limit, "0", "inactive_file 0\ntotal_inactive_file 0"
    return {f"{folder}/memory.{name}": text for name, text in zip(names, texts, strict=True)}


def version_1(folder, quota):
    return {f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{folder}/cpu.cfs_period_us": "100000"}


@on_linux
@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {}, 8),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "400000 100000"}, 2),
        ("4:memory:/box\n3:cpu,cpuacct:/box", version_1("box", "400000"), 4),
        ("3:cpu,cpuacct:/box", version_1("box", "-1"), 8),
        ("3:cpu,cpuacct:/docker/unseen", version_1(".", "500000"), 5),
    ],
)
def test_a_containers_quota_limits_the_cores(monkeypatch, contain, groups, files, cores):
    contain(groups, files)
    monkeypatch.delenv("ACCEL_NUM_THREADS", raising=False)
    assert accel.backends.cpu._threads() == cores


@on_linux
@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", memory_files(".", "1048576")),
        ("0::/pod/box", memory_files("pod", "1048576") | memory_files("pod/box", "max")),
        ("4:memory:/box", memory_files("memory/box", "1048576", ("limit_in_bytes", "usage_in_bytes", "stat"))),
    ],
)
def test_a_containers_limit_is_the_hosts_memory(contain, groups, files):
    contain(groups, files)
    assert _host.memory() == 1048576


@on_linux
def test_one_core_of_affinity_means_no_workers(python):
    code = f"os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); launch(1 << 20); {SHOW_THREADS}"
    assert python(f"{code}; print(len(tasks()))").split() == ["1", "1"]


@pytest.mark.parametrize("value", ["0", "-2", "many", "1.5", "99999"])
def test_a_bad_number_of_threads_is_named(python, value):
    code = f"try:\n    {SHOW_THREADS}\nexcept accel.BackendUnavailableError as error:\n    print(error)"
    assert f"ACCEL_NUM_THREADS must be a number from 1 to 4096, not '{value}'" in python(code, ACCEL_NUM_THREADS=value)


@on_linux
def test_the_threads_that_were_asked_for_start_once_and_stay(python):
    code = """
launch(1 << 20)
first = tasks()
for _ in range(20):
    launch(1 << 20)
print(len(first), tasks() == first)
"""
    assert python(code + SHOW_THREADS, ACCEL_NUM_THREADS=5).split() == ["5", "True", "5"]


@on_linux
def test_small_launches_start_no_threads(python):
    # The pool times kernels itself. This one is given its cost, so that a busy machine cannot make it look large.
    code = """
import ctypes, struct
from accel.backends import cpu
for _ in range(100):
    launch(64)
print(len(tasks()))
idle = cpu._loader.load(cpu._toolchain.build("void run(void) {}")).run
for nanoseconds in (100, 10**9):
    kernel = cpu._Kernel(ctypes.cast(idle, ctypes.c_void_p), 0, nanoseconds)
    cpu._pool().accel_launch(ctypes.byref(kernel), struct.pack("3q", 2, 1, 1))
    print(len(tasks()))
"""
    assert python(code, ACCEL_NUM_THREADS=4).split() == ["1", "1", "4"]


@on_linux
def test_a_forked_child_starts_workers_of_its_own(python):
    code = """
launch(1 << 20)
if not (child := os.fork()):
    for _ in range(3):
        launch(1 << 22)
    os._exit(len(tasks()))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
launch(1 << 20)
"""
    assert python(code, ACCEL_NUM_THREADS=3) == "3"


def test_python_runs_during_a_launch():
    @accel.kernel
    def handshake(flags: accel.Array) -> None:
        accel.atomic_store(flags, 0, 1)
        for _ in range(2**31 - 1):
            if accel.atomic_load(flags, 1):
                flags[2] = 1
                return

    flags, over = np.zeros(3, np.int32), threading.Event()

    def answer():
        while not (flags[0] or over.wait(0.001)):
            pass
        flags[1] = 1

    (thread := threading.Thread(target=answer)).start()
    try:
        handshake.over(1)(accel.asarray(flags, copy=False))
    finally:
        over.set()
        thread.join()
    assert flags.tolist() == [1, 1, 1]


@accel.kernel
def visit(visits: accel.Array, sink: accel.Array) -> None:
    z, y, x = accel.group_id()
    value = accel.uint32(x)
    for _ in range(20_000 if (x + y + z) % 17 == 0 else 1):
        value = value * value + 1
    sink[z, y, x] = value
    accel.atomic_add(visits, (z, y, x), 1)


@pytest.mark.parametrize("callers", [1, 4])
def test_every_group_runs_exactly_once(backend, callers):
    def wrong_counts(seed):
        wrong = 0
        for shape in np.random.default_rng(seed).integers(1, 12, (60, 3)).tolist():
            visits, sink = (xp.zeros(shape, dtype=xp.uint32, device=backend) for _ in range(2))
            visit.over(groups=tuple(shape), group=(1, 1, 1))(visits, sink)
            wrong += np.count_nonzero(visits.native != 1)
        return wrong

    with ThreadPoolExecutor(callers) as threads:
        assert list(threads.map(wrong_counts, range(callers))) == [0] * callers


# Loaded code


def mapped_kernels():
    # A kernel is one cycle of references, and ctypes hides from the collector that it holds its library, another.
    gc.collect()
    gc.collect()
    with open("/proc/self/maps") as lines:
        return {line.split()[5] for line in lines if "/accel-kernel-" in line}


@on_linux
def test_kernels_defined_in_a_function_share_their_code_and_give_it_back():
    x = xp.zeros(1, dtype=xp.int32)

    def adding(amount):
        @accel.kernel
        def add(x: accel.Array) -> None:
            x[0] += amount

        return accel.record(lambda: add.over(1)(x))

    before = mapped_kernels()
    recordings = [adding(amount) for amount in (1, 20, 300) * 5]
    assert len(mapped_kernels() - before) == 3
    del recordings[1:]
    assert len(mapped_kernels() - before) == 1
    recordings.pop().replay()
    assert (x.to_numpy().tolist(), mapped_kernels() - before) == ([1], set())


# Placing arrays


def test_new_arrays_start_on_a_cache_line_and_large_ones_at_unlike_places():
    x = accel.asarray(np.ones(2**20, np.float32))
    arrays = [x, xp.zeros_like(x), xp.full_like(x, 2), xp.asarray(x, copy=True), xp.astype(x, xp.int32)]
    places = {array.native.ctypes.data % 4096 for array in arrays}
    assert len(places) == len(arrays)
    assert all(place % 64 == 0 for place in places)
