import argparse
import contextlib
import os
import subprocess
import sys
import threading

import pytest

import accel
from accel._runtime import defaults
from accel.backends import numpy as numpy_backend


def python(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "ACCEL_BACKEND"}
    done = subprocess.run([sys.executable, "-c", code], env=inherited | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def without(*modules):
    return f"import sys; sys.modules.update(dict.fromkeys({modules!r})); import accel\n"


@pytest.fixture
def two(monkeypatch):
    """Two backends that are not the default, which is put back afterwards."""
    monkeypatch.setattr(defaults, "_calls", ())
    return [accel.get_backend(numpy_backend.open("0")) for _ in range(2)]


def in_another_thread(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]


def test_importing_loads_no_backend_and_no_compiler():
    loaded = python("import accel, sys; print(*sys.modules)").split()
    heavy = ("jax", "cupy", "pyopencl", "typer", "rich", "pytest", "accel.backends", "accel._compiler")
    assert [name for name in loaded if name.startswith(heavy)] == []


def test_an_argument_beats_use_which_beats_the_environment(two, monkeypatch):
    monkeypatch.setenv("ACCEL_BACKEND", "numpy")
    assert accel.get_backend() is accel.get_backend("numpy") is accel.get_backend(" NumPy:0 ")
    accel.use(two[0])
    assert accel.get_backend() is in_another_thread(accel.get_backend) is two[0]
    assert accel.get_backend(two[1]) is two[1]


def test_a_with_block_is_for_its_own_thread_and_ends(two):
    accel.use(two[0])
    choice = accel.use(two[1])
    with choice as backend:
        assert backend is accel.get_backend() is two[1]
        assert in_another_thread(accel.get_backend) is two[0]
        with pytest.raises(KeyError), accel.use("numpy"):
            raise KeyError
        assert accel.get_backend() is two[1]
        accel.use("numpy")
        assert accel.get_backend() is accel.get_backend("numpy")
    assert accel.get_backend() is two[0]


def test_a_choice_whose_result_is_kept_reaches_other_threads_at_once(two):
    accel.use(two[0])
    held = accel.use(two[1])
    assert accel.get_backend() is in_another_thread(accel.get_backend) is two[1]
    assert "numpy" in repr(held)
    listed = [accel.use(two[0])]
    assert accel.get_backend() is in_another_thread(accel.get_backend) is two[0]
    del listed, held
    assert in_another_thread(accel.get_backend) is two[0]


def test_a_blocks_choice_does_not_show_in_other_threads_even_before_it_is_entered(two, monkeypatch):
    enter, seen = defaults.Choice.__enter__, []

    def look_and_enter(choice):
        seen.append(in_another_thread(accel.get_backend))
        return enter(choice)

    def chosen():
        return accel.use(two[1])

    def by_hand():
        with contextlib.ExitStack() as stack:
            stack.enter_context(accel.use(two[1]))

    accel.use(two[0])
    monkeypatch.setattr(defaults.Choice, "__enter__", look_and_enter)
    # Often enough for Python to specialise these instructions.
    for _ in range(20):
        with accel.use(two[1]):
            pass
        with accel.use(two[1]) if seen else contextlib.nullcontext():
            pass
        with chosen():
            pass
        by_hand()
    assert seen == [two[0]] * 80


@pytest.mark.parametrize(
    ("spec", "message"),
    [("nunpy", "Did you mean 'numpy'"), ("cuda", "Did you mean 'cupy'"), ("numpy:3", "no device '3'")],
)
def test_a_wrong_name_lists_what_works(spec, message):
    with pytest.raises(accel.BackendUnavailableError, match=f"{message}.*These work here: .*numpy"):
        accel.get_backend(spec)


def test_with_numpy_alone_it_is_chosen_and_the_others_name_their_cure():
    code = """
print(accel.get_backend().name, accel.available_backends(), accel.has_gpu_support())
try:
    accel.get_backend("opencl")
except accel.BackendUnavailableError as error:
    print(error)
"""
    first, second = python(without("jax", "cupy", "pyopencl", "ziglang") + code, CC="", PATH="").splitlines()
    assert first == "numpy ['numpy'] False"
    assert "pyopencl is not installed" in second and "pip install pyopencl" in second


def test_a_bad_environment_variable_is_never_passed_over(monkeypatch, two):
    monkeypatch.setenv("ACCEL_BACKEND", "nonesuch")
    with pytest.raises(accel.BackendUnavailableError, match="ACCEL_BACKEND"):
        accel.get_backend()


def test_the_automatic_choice_prefers_a_gpu_and_spares_the_import_of_jax():
    working = [accel.get_backend(name) for name in accel.available_backends()]
    gpus = [backend for backend in working if backend.device.supports("gpu")]
    best = (gpus or working)[0].name
    found = python("import accel, sys; print(accel.get_backend().name, 'jax' in sys.modules)")
    assert found.split()[0] == best
    assert best not in ("cupy", "cpu", "opencl") or found.endswith("False")
    assert accel.has_gpu_support() == bool(gpus)


def test_a_script_gets_a_backend_flag(two, capsys):
    parser = argparse.ArgumentParser()
    accel.add_backend_argument(parser)
    accel.use(two[0])
    assert parser.parse_args([]).backend is None
    assert accel.get_backend() is two[0]
    assert parser.parse_args(["--backend", "numpy"]).backend == "numpy"
    assert accel.get_backend() is accel.get_backend("numpy")
    with pytest.raises(SystemExit):
        parser.parse_args(["--backend", "nonesuch"])
    assert "These work here" in capsys.readouterr().err


def test_outside_backends_register_by_entry_point_and_must_prove_themselves(tmp_path):
    (tmp_path / "outside-1.dist-info").mkdir()
    (tmp_path / "outside-1.dist-info/METADATA").write_text("Name: outside\nVersion: 1\n")
    (tmp_path / "outside-1.dist-info/entry_points.txt").write_text(
        "[accel.backends]\nsound=outside:Sound\nidle=outside:Idle"
    )
    (tmp_path / "outside.py").write_text(
        "from accel.backends.numpy import NumpyBackend\n"
        "class Sound(NumpyBackend):\n"
        "    name = 'sound'\n"
        "    devices = staticmethod(lambda: ['0'])\n"
        "    open = classmethod(lambda cls, device: cls())\n"
        "class Idle(Sound):\n"
        "    name = 'idle'\n"
        "    def launch(self, *args): pass\n"
    )
    shown = "accel.available_backends(), accel._runtime.selection.attempt('idle')"
    code = f"sys.path.append({str(tmp_path)!r}); print({shown})"
    found = python(without("jax", "cupy", "pyopencl", "ziglang") + code, CC="", PATH="")
    assert found == "['numpy', 'sound'] A test kernel ran, but gave a wrong answer."
