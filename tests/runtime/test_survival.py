"""The runtime goes on after memory runs out, among threads, and in child processes."""

import dataclasses
import gc
import os
import re
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import accel
from accel import xp
from accel._runtime import selection

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
MIB = 1 << 20


def only(name, backend):
    if backend.name.partition(":")[0] != name:
        pytest.skip(f"this is about the {name} backend")


def another(backend):
    """The same device, with its own queue, pool and compiled kernels."""
    name, _, device = backend.name.partition(":")
    return accel.get_backend(selection.provider(name).open(device or "0"))


def assert_works(backend):
    assert xp.full(3, 7, dtype=xp.int32, device=backend).to_numpy().tolist() == [7, 7, 7]


def test_out_of_memory_gives_the_sizes_and_the_backend_goes_on(backend, monkeypatch):
    kept = accel.asarray([1, 2, 3])

    def full(count, dtype):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(accel.OutOfMemoryError) as caught:
        patch.setattr(backend.backend, "allocate", full)
        xp.empty((3, MIB), dtype=xp.int32)
    assert re.search(r"12\.0 MiB \(int32, shape \(3, 1048576\)\) on .* has [\d.,]+ .iB in all", str(caught.value))
    assert kept.to_numpy().tolist() == [1, 2, 3]
    assert_works(backend)


def test_garbage_and_queued_work_give_up_their_memory_before_the_retry(backend, monkeypatch):
    allocate, synchronize, waits = backend.backend.allocate, backend.backend.synchronize, []

    def room_for_one(count, dtype):
        if garbage() is not None or not waits:
            raise MemoryError
        return allocate(count, dtype)

    gc.disable()
    try:
        cycle = [xp.empty(8)]
        cycle.append(cycle)
        garbage = weakref.ref(cycle[0])
        del cycle
        with monkeypatch.context() as patch:
            patch.setattr(backend.backend, "allocate", room_for_one)
            patch.setattr(backend.backend, "synchronize", lambda: waits.append(synchronize()))
            assert accel.asarray([4, 5]).to_numpy().tolist() == [4, 5]
    finally:
        gc.enable()


@pytest.mark.needs_gpu
def test_cupy_frees_its_pool_to_make_room(backend):
    only("cupy", backend)
    import cupy

    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=8 * MIB)
    with cupy.cuda.using_allocator(pool.malloc):
        xp.empty(5 * MIB, dtype=xp.uint8)
        assert pool.free_bytes() == 5 * MIB
        kept = xp.ones(6 * MIB, dtype=xp.uint8)
        with pytest.raises(accel.OutOfMemoryError, match=r"4\.0 MiB"):
            xp.empty(4 * MIB, dtype=xp.uint8)
        assert int(kept[-1]) == 1
        assert_works(backend)


def test_opencl_frees_its_pool_for_a_buffer_that_bypasses_it(backend):
    only("opencl", backend)
    import pyopencl

    small = another(backend)
    small.device = dataclasses.replace(small.device, max_allocation=MIB)
    allocate = small._allocate

    def only_if_the_pool_is_empty(size):
        if small._pool.held_blocks:
            # The driver's own error, for a size that it refuses outright.
            pyopencl.Buffer(small.native_queue.context, pyopencl.mem_flags.READ_WRITE, 2**60)
        return allocate(size)

    small._allocate = only_if_the_pool_is_empty
    xp.empty(MIB // 2, dtype=xp.uint8, device=small)
    assert small._pool.held_blocks == 1
    assert int(xp.ones(MIB, dtype=xp.uint8, device=small)[-1]) == 1


def test_an_allocation_that_the_library_itself_refuses(backend):
    if backend.name.startswith("jax") and backend.device.supports("gpu"):
        pytest.skip("XLA waits for memory to come free before it gives up")
    own = another(backend)
    with pytest.raises(MemoryError):
        own.allocate(2**50, np.dtype(np.uint8))
    assert_works(own)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_xla_s_programs_are_dropped_before_they_use_up_the_mappings(backend, monkeypatch):
    only("jax", backend)
    import jax

    from accel.backends.jax import _compiling

    xla, client = accel.get_backend("jax:xla"), jax.local_devices()[0].client
    _compiling.compilations.drop()
    gc.collect()
    before, sizes = len(client.live_executables()), range(8003, 8011)
    monkeypatch.setattr(_compiling, "MOST_MAPPINGS", 1)
    for size in sizes:
        assert int((accel.asarray(np.arange(size), backend=xla) * 2).to_numpy()[-1]) == 2 * size - 2
    gc.collect()
    assert len(client.live_executables()) < before + len(sizes)


def test_xla_keeps_the_programs_in_use_and_not_those_of_every_shape(backend, monkeypatch):
    only("jax", backend)
    import jax

    from accel.backends.jax import _compiling

    xla, client = accel.get_backend("jax:xla"), jax.local_devices()[0].client
    monkeypatch.setattr(_compiling, "MOST_NEW", 6)

    def programs_after(sizes):
        for size in sizes:
            values = accel.asarray(np.arange(size), backend=xla)
            assert (values * 2).to_numpy().tolist() == list(range(0, 2 * size, 2))
        gc.collect()
        return len(client.live_executables())

    own = jax.jit(lambda x: traces.append(1) or x + 1)
    traces = []
    own(1)
    _compiling.compilations.drop()
    # Each size takes four programs, and the limit is looked at every few steps.
    before, sizes = programs_after([]), range(7003, 7011)
    assert programs_after(sizes) < before + 2 * len(sizes)
    # Sizes that come back stay, though they are over the limit.
    assert programs_after([*sizes] * 2) >= before + 4 * len(sizes)
    assert (own(1), traces) == (2, [1])


@pytest.mark.parametrize("shared", [True, False], ids=["one backend", "a backend each"])
def test_eight_threads_compile_and_launch_at_once(backend, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_CACHE_DIR", str(tmp_path))
    start = threading.Barrier(8, timeout=300)

    @accel.kernel
    def add(source: accel.Array, target: accel.Array, amount: int) -> None:
        i = accel.global_id(0)
        target[i] = source[i] + amount

    def work(amount, own):
        with accel.use(own):
            # Two specialisations, which displace each other as the kernel's latest.
            values = accel.asarray(np.arange(300, dtype=(np.int32, np.int64)[amount % 2]))
            start.wait()
            for _ in range(40):
                values, source = xp.empty_like(values), values
                add.over(300)(source, values, amount)
            return values.backend is own, values.to_numpy().tolist()

    backends = [backend if shared else another(backend) for _ in range(8)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(work, range(8), backends))
    finally:
        sys.setswitchinterval(interval)
    assert results == [(True, [i + 40 * amount for i in range(300)]) for amount in range(8)]


@accel.kernel
def raise_by(values: accel.Array, amount: int) -> None:
    values[accel.global_id(0)] += amount


def test_threads_take_turns_at_an_opencl_queue(backend, monkeypatch):
    only("opencl", backend)
    import pyopencl as cl

    inside, crowds = [], set()

    def watched(name, enqueue):
        def call(*arguments, **keywords):
            inside.append(name)
            time.sleep(1e-4)
            crowds.add(tuple(inside))
            inside.remove(name)
            return enqueue(*arguments, **keywords)

        return call

    names = "enqueue_copy", "enqueue_nd_range_kernel", "enqueue_marker", "enqueue_map_buffer"
    for name in names:
        monkeypatch.setattr(cl, name, watched(name, getattr(cl, name)))
    counts = [xp.zeros(8, dtype=xp.int32, device=backend) for _ in range(4)]
    replays = [accel.record(lambda own=own: raise_by.over(8)(own, 1)) for own in counts]
    for own in counts:
        own[...] = 0

    def work(own, recording):
        for _ in range(20):
            recording.replay(10)
            values = accel.asarray(np.arange(8, dtype=np.int32), backend=backend)
            raise_by.over(8)(values, 1)
            backend.event().wait()
            backend.pinned(64)
            assert xp.asarray(values, copy=True).to_numpy().tolist() == list(range(1, 9))
        return int(own[0])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, counts, replays)) == [200] * 4
    assert crowds == {(name,) for name in names}


@pytest.mark.slow
@pytest.mark.accel_requires("gpu")
def test_threads_share_a_queue_for_long(backend):
    """Unless they took turns, NVIDIA's OpenCL crashed about once in 1,000 rounds on a busy GPU."""

    def work(amount):
        values = xp.zeros(512, dtype=xp.int32, device=backend)
        for _ in range(50):
            raise_by.over(512)(values, amount)
        return set(values.to_numpy().tolist())

    only("opencl", backend)
    for _ in range(3000):
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(8))) == [{50 * amount} for amount in range(8)]


PROCESSES = """
import multiprocessing
import accel

@accel.kernel
def double(values: accel.Array) -> None:
    values[accel.global_id(0)] *= 2

def doubled(values):
    double.over(3)(values)
    return values

ACTIONS = {
    "launch": lambda: doubled(inherited).to_numpy().tolist(),
    "allocate": lambda: doubled(accel.asarray([1, 2, 3])).to_numpy().tolist(),
    "download": lambda: pending.result().tolist(),
    "numpy": lambda: doubled(accel.asarray([1, 2, 3], backend="numpy")).to_numpy().tolist(),
}

def act(name):
    return ACTIONS[name]()

def show(name, result):
    try:
        value = result.get(timeout=120)
        print(name, value.to_numpy().tolist() if isinstance(value, accel.Array) else value)
    except accel.BackendUnavailableError as error:
        print(name, error)

if __name__ == "__main__":
    inherited = accel.asarray([1, 2, 3])
    pending = doubled(accel.asarray([1, 2, 3])).download()
    with multiprocessing.get_context(METHOD).Pool(1) as pool:
        for name in ACTIONS if METHOD == "fork" else ():
            show(name, pool.apply_async(act, (name,)))
        show("pickled", pool.apply_async(doubled, (inherited,)))
    print("parent", doubled(inherited).to_numpy().tolist())
"""


def in_children(method, backend, tmp_path):
    script = tmp_path / "processes.py"
    script.write_text(f"METHOD = {method!r}\n{PROCESSES}")
    environment = os.environ | {"ACCEL_BACKEND": backend.name}
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return dict(line.split(" ", 1) for line in result.stdout.splitlines())


@needs_fork
def test_after_fork_a_child_works_or_is_told_to_use_spawn(backend, tmp_path):
    outcomes = in_children("fork", backend, tmp_path)
    assert outcomes.pop("parent") == outcomes.pop("numpy") == "[2, 4, 6]"
    assert outcomes.keys() == {"launch", "allocate", "download", "pickled"}
    expected = "[2, 4, 6]" if getattr(backend, "survives_fork", False) else "spawn"
    assert {name: outcome for name, outcome in outcomes.items() if expected not in outcome} == {}


def test_spawn_takes_and_returns_arrays(backend, tmp_path):
    assert in_children("spawn", backend, tmp_path) == {"pickled": "[2, 4, 6]", "parent": "[2, 4, 6]"}
