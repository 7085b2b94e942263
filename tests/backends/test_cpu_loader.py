"""What the cpu backend needs of any operating system: a temporary folder, a loader, and Ctrl-C."""

import os
import subprocess
import sys

import pytest

import accel
from accel.backends import _host
from accel.backends.cpu import _loader, _toolchain

PRELUDE = """
import ctypes, gc, os, signal, sys, tempfile, threading, time
sys.modules.update(dict.fromkeys(["jax", "cupy", "pyopencl"]))
import accel
from accel import xp

def problem():
    try:
        accel.get_backend("cpu")
    except accel.BackendUnavailableError as error:
        return error
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and mounts")


@pytest.fixture
def python(tmp_path, missing_tool):
    """Runs code after the prelude, in a process whose temporary folder is `tmp_path / "temp"`."""
    try:
        accel.get_backend("cpu")
    except accel.BackendUnavailableError as error:
        missing_tool(str(error))
    (tmp_path / "temp").mkdir()

    def run(code, *wrapper, **environment):
        (script := tmp_path / "script.py").write_text(PRELUDE + code)
        settings = os.environ | {"TMPDIR": str(tmp_path / "temp"), "ACCEL_BACKEND": "cpu"} | environment
        # On Windows a Ctrl-C goes to all processes of a console, so this one gets its own.
        flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        command = [*wrapper, sys.executable, script]
        done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=300, creationflags=flags)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def test_the_files_of_compiled_code_do_not_pile_up(python, tmp_path):
    code = """
def files():
    while gc.collect():
        pass
    return set(os.listdir(tempfile.gettempdir()))

def define_and_launch():
    @accel.kernel
    def fill(x: accel.Array) -> None:
        x[0] = 5
    fill.over(1)(x)

x = xp.empty(1, dtype=xp.int32)
before = files()
define_and_launch()
print(x.to_numpy(), files() - before)
"""
    left = []
    for _ in range(2):
        assert python(code) == "[5] set()"
        left.append(set(os.listdir(tmp_path / "temp")))
    # Windows keeps what is loaded when a process ends, until the next one removes it.
    assert not left[0] & left[1] if sys.platform == "win32" else left == [set(), set()]


def test_ctrl_c_ends_a_kernel_on_all_threads_and_the_backend_goes_on(python):
    code = """
@accel.kernel
def spin(x: accel.Array, stuck: accel.Array) -> None:
    accel.atomic_store(x, accel.global_id(0), 1)
    while accel.atomic_load(stuck, accel.global_id(0)):
        pass
    x[accel.global_id(0)] = 7

def press():
    while 1 not in x.native[5000:]:
        time.sleep(0.01)
    os.kill(*((0, signal.CTRL_C_EVENT) if sys.platform == "win32" else (os.getpid(), signal.SIGINT)))

if sys.platform == "win32":
    # A process inherits from its parent whether it ignores Ctrl-C.
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
signal.signal(signal.SIGINT, signal.default_int_handler)
x, stuck = (xp.zeros(10_000, dtype=xp.int32) for _ in range(2))
stuck[5000:] = 1
try:
    threading.Thread(target=press).start()
    spin.over(10_000, group=1)(x, stuck)
except KeyboardInterrupt:
    stuck[...] = 0
    spin.over(10_000, group=1)(x, stuck)
    print(set(x.to_numpy().tolist()))
"""
    assert python(code, ACCEL_NUM_THREADS="3") == "{7}"


# The kernel's verdict on a folder that is mounted noexec, for a machine where the tests may not mount one.
MOCK_NOEXEC = """
from unittest import mock
import accel.backends.cpu
ctypes.CDLL = mock.Mock(side_effect=OSError("failed to map segment from shared object"))
os.statvfs = lambda path: mock.Mock(f_flag=os.ST_NOEXEC)
"""
MOUNT_NOEXEC = "unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o noexec none "$TMPDIR" && exec "$@"', "sh"


@on_linux
@pytest.mark.parametrize("is_real", [False, True], ids=["mock", "real"])
def test_a_noexec_temporary_folder_is_named(python, tmp_path, is_real):
    if is_real and subprocess.run(["env", f"TMPDIR={tmp_path}", *MOUNT_NOEXEC, "true"]).returncode:
        pytest.skip("this process may not mount a folder of its own")
    message = python("print(problem())", *MOUNT_NOEXEC) if is_real else python(f"{MOCK_NOEXEC}print(problem())")
    assert f"{tmp_path / 'temp'}, which is mounted noexec. Set TMPDIR" in message and "gcc" not in message


@on_linux
@pytest.mark.parametrize(
    ("limit", "is_cached", "cause"),
    [
        (0, True, "No usable temporary directory"),
        (1024, True, "File too large"),
        (1024, False, "File too large"),
        # Room for the source, and not for what the compiler makes of it.
        ("len(cpu._pool_source()) + 1", False, "the compiler says"),
    ],
)
def test_a_limit_on_file_size_is_named(python, tmp_path, limit, is_cached, cause):
    code = f"""
import resource
from accel.backends import cpu
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit},) * 2)
print(problem())
"""
    message = python(code) if is_cached else python(code, ACCEL_CACHE_DIR=str(tmp_path / "cache"))
    assert cause in message and "ulimit -f" in message and "gcc" not in message


@on_linux
def test_the_automatic_choice_does_not_pass_over_such_a_fault_in_silence(python):
    code = f"{MOCK_NOEXEC}sys.stderr = sys.stdout; print(accel.get_backend().name)"
    output = python(code, ACCEL_BACKEND="")
    assert "RuntimeWarning: The cpu backend is unavailable" in output and "noexec" in output
    assert output.endswith("numpy")


def test_code_that_the_system_refuses_is_no_fault_of_the_compilers():
    with pytest.raises(accel.BackendUnavailableError, match="The system refuses to load compiled code"):
        _loader.load(b"no library")


@pytest.mark.parametrize(
    ("platform", "cc", "words"),
    [
        ("win32", r'"C:\Program Files\gcc.exe" -BC:\bin', [r"C:\Program Files\gcc.exe", r"-BC:\bin"]),
        ("win32", r"\\server\tools\gcc.exe", [r"\\server\tools\gcc.exe"]),
        ("linux", r"my\ cc -m64", ["my cc", "-m64"]),
    ],
)
def test_a_backslash_in_cc_escapes_nothing_on_windows(monkeypatch, platform, cc, words):
    monkeypatch.setenv("CC", cc)
    monkeypatch.setattr(sys, "platform", platform)
    assert _toolchain._commands() == [words]


def test_the_hosts_memory_is_at_most_the_machines():
    psutil = pytest.importorskip("psutil")
    assert 0 < _host.memory() <= psutil.virtual_memory().total
