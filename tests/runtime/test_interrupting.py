"""Ctrl-C ends an endless kernel on cpu, and the wait for it elsewhere. The process then exits as it meant to."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

PRELUDE = """
import atexit, os, signal, sys, threading, time
import numpy as np
import accel
from accel import xp

signal.signal(signal.SIGINT, signal.default_int_handler)

@accel.kernel
def spin(x: accel.Array, stuck: accel.Array) -> None:
    i = accel.global_id(0)
    while accel.atomic_load(stuck, i):
        x[i] = x[i] * 0.5 + 1
    x[i] = 7

def ready(*stuck):
    '''A launch, already compiled, in which these threads never end.'''
    global x, flags
    x, flags = xp.zeros(len(stuck), dtype=xp.float32), xp.zeros(len(stuck), dtype=xp.int32)
    launch = spin.over(len(stuck), group=1)
    launch(x, flags)
    x.to_numpy()
    flags[...] = np.array(stuck)
    return lambda: launch(x, flags)

def press(*delays):
    for delay in delays:
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
"""


def run(code, backend, tmp_path, **environment):
    (script := tmp_path / "script.py").write_text(PRELUDE + code)
    settings = os.environ | {"ACCEL_BACKEND": backend} | environment
    return subprocess.run([sys.executable, script], env=settings, capture_output=True, text=True, timeout=120)


WAITS = {
    "download": "launch(); other = x.download(); x.to_numpy()",
    "synchronize": "launch(); x.backend.synchronize()",
    "event": "launch(); x.backend.event().wait()",
    "replay": "recording.replay(); x.to_numpy()",
    "many launches": "[launch() for _ in range(100)]; x.to_numpy()",
    "upload": "launch(); flags[...] = np.ones(1); x.to_numpy()",
}


@pytest.mark.slow(but_every=len(WAITS))
@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_ctrl_c_ends_the_wait_and_the_exit_is_an_ordinary_one(backend, tmp_path, wait):
    code = f"""
unclosed = open({str(tmp_path / "log")!r}, "w")
atexit.register(print, "exit handler")
ready(0); recording = accel.record(lambda: spin.over(1, group=1)(x, flags)); recording.replay()
flags[...] = np.ones(1)
launch = lambda: spin.over(1, group=1)(x, flags)
try:
    press(0.3)
    {wait}
except KeyboardInterrupt:
    unclosed.write("interrupted")
    sys.exit(3)
"""
    done = run(code, backend.name, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (3, "exit handler\n", "")
    assert (tmp_path / "log").read_text() == "interrupted"


@pytest.mark.slow
def test_an_uncaught_ctrl_c_ends_the_process(backend, tmp_path):
    done = run("launch = ready(1); press(0.3); launch(); x.to_numpy()", backend.name, tmp_path)
    assert done.returncode in (-2, 130) and done.stderr.endswith("KeyboardInterrupt\n")


def test_a_call_with_nothing_to_poll_can_be_left(tmp_path):
    code = """
from accel._runtime import waiting
try:
    waiting.run_aside(lambda: 1 / 0)
except ZeroDivisionError:
    print("raised", waiting.has_abandoned_work())
try:
    press(0.1)
    waiting.run_aside(threading.Event().wait)
except KeyboardInterrupt:
    print("left", waiting.has_abandoned_work())
"""
    done = run(code, "numpy", tmp_path)
    assert (done.returncode, done.stdout) == (0, "raised False\nleft True\n")


@pytest.fixture
def on_cpu(backend, tmp_path):
    if backend.name != "cpu":
        pytest.skip("this is about the cpu backend")

    def output(code):
        done = run(code, "cpu", tmp_path, ACCEL_NUM_THREADS="3")
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return output


INTERRUPT = """
def interrupt(launch):
    try:
        press(0.05)
        launch()
    except KeyboardInterrupt:
        flags[...] = 0
        launch()
        print(set(x.to_numpy().tolist()), flush=True)
"""


def test_cpu_stops_whichever_threads_are_stuck_and_goes_on(on_cpu):
    # The caller runs the first groups alone, and then shares the rest with the workers.
    code = """
for stuck in ([1], [0] * 5000 + [1] * 64, [0] * 50000 + [1] + [0] * 50000):
    interrupt(ready(*stuck))
if not (child := os.fork()):
    interrupt(ready(*[0] * 5000, 1, 1, 1))
    os._exit(0)
os.waitpid(child, 0)
"""
    assert on_cpu(INTERRUPT + code) == ["{7.0}"] * 4


def test_on_cpu_a_programs_own_handler_sees_the_launch_finished(on_cpu):
    code = """
launch = ready(1)
signal.signal(signal.SIGINT, lambda *_: print(float(x[0])))
press(0.05)
threading.Timer(1, flags.native.fill, (0,)).start()
launch()
flags[...] = 1
signal.signal(signal.SIGINT, lambda *_: print("handled"))
presses = threading.Thread(target=lambda: [(time.sleep(0.4), press(0)) for _ in range(100)], daemon=True)
try:
    presses.start()
    launch()
except KeyboardInterrupt:
    print("stopped", flush=True)
    os._exit(0)
"""
    first, *handled, last = on_cpu(code)
    assert (first, set(handled), last) == ("7.0", {"handled"}, "stopped")
