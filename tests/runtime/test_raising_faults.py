"""With no flag, a fault touches nothing outside its arrays, and is raised once, by the next wait."""

import subprocess
import sys

import numpy as np
import pytest

import accel
from accel import KernelFault, xp
from examples.saxpy import saxpy


@accel.kernel
def gather(indices, table, out):
    i = accel.global_id(0)
    out[i] = table[indices[i]]


def arrays(index):
    return [accel.asarray(np.array(values, np.int32)) for values in ([1, index], [5, 6, 7], [0, 0])]


def is_queued(backend):
    """The others have done the work when a launch returns, and raise then."""
    return backend.name not in ("cpu", "numpy")


@pytest.fixture(autouse=True)
def unchecked_mode():
    with accel.checked(False):
        yield


def test_saxpy_past_its_array_touches_nothing_else(backend):
    whole = xp.ones(3000, dtype=xp.float32)
    with pytest.raises(KernelFault, match=r"out of range for 'y', whose shape is \(900,\)") as caught:
        saxpy.over(1000)(2.0, xp.ones(1000, dtype=xp.float32), whole[1024:1924])
        backend.synchronize()
    fault = caught.value
    assert (fault.kernel, fault.index) == ("saxpy", fault.thread) and 900 <= fault.thread[0] < 1000
    assert (np.delete(whole.to_numpy(), range(1024, 1924)) == 1).all()


@accel.kernel
def differences(x, out):
    i = accel.global_id(0)
    out[i] = x[i] - x[i - 1]


def test_a_negative_index_is_told_its_cure(backend):
    with pytest.raises(KernelFault, match=r"index \[-1\] .* only if it is a constant.*% n") as caught:
        differences.over(4)(xp.ones(4), xp.ones(4))
        backend.synchronize()
    assert (caught.value.thread, caught.value.index) == ((0,), (-1,))


WAITS = {
    "synchronize": lambda out: out.backend.synchronize(),
    "event": lambda out: out.backend.event().wait(),
    "to_numpy": lambda out: out.to_numpy(),
    "download": lambda out: out.download().result(),
    "number": lambda out: int(xp.sum(out)),
    "another array": lambda out: xp.ones(3).to_numpy(),
}


@pytest.mark.parametrize("wait", WAITS)
def test_the_next_wait_raises_once_and_the_backend_goes_on(backend, wait):
    bad, good = arrays(3), arrays(2)
    if is_queued(backend):
        gather.over(2)(*bad)
        gather.over(2)(*good)
    with pytest.raises(KernelFault, match=r"In thread \(1,\), index \[3\]"):
        WAITS[wait](bad[-1]) if is_queued(backend) else gather.over(2)(*bad)
    WAITS[wait](bad[-1])
    gather.over(2)(*good)
    assert good[-1].to_numpy().tolist() == [6, 7]


def test_a_download_answers_only_for_the_work_before_it(backend):
    good, bad = arrays(2), arrays(3)
    gather.over(2)(*good)
    early = good[-1].download()
    with pytest.raises(KernelFault):
        try:
            gather.over(2)(*bad)
            late = bad[-1].download()
        finally:
            found = early.result().tolist()
        late.result()
    assert found == [6, 7]


def test_a_launch_and_a_replay_read_nothing_back(backend, monkeypatch):
    good, reads = arrays(2), []
    recording = accel.record(lambda: gather.over(2)(*good))
    read = backend.backend.download
    monkeypatch.setattr(backend.backend, "download", lambda *args: reads.append(args) or read(*args))
    gather.over(2)(*good)
    recording.replay(3)
    assert not reads or not is_queued(backend)
    backend.synchronize()
    count = len(reads)
    backend.synchronize()
    assert len(reads) == count and (count == 1 or not is_queued(backend))


@pytest.mark.parametrize("work", [lambda x: x * 2, lambda x: x > x[0], xp.sort], ids=["number", "element", "sort"])
@pytest.mark.parametrize("size", [100, 1000])
def test_common_array_functions_leave_no_faults_to_read(backend, monkeypatch, work, size):
    """A kernel with a check would cost the next wait a second download. A GPU sorts the two sizes in different ways."""
    if not (backend.dialect and is_queued(backend)):
        pytest.skip("only a device that runs accel's own kernels from a queue is read for faults")
    x, reads, read = xp.ones(size, dtype=xp.float32), [], backend.backend.download
    backend.synchronize()
    monkeypatch.setattr(backend.backend, "download", lambda *args: reads.append(args) or read(*args))
    work(x)
    backend.synchronize()
    assert reads == []


def test_a_replay_raises_what_its_data_has_become(backend):
    indices, *others = arrays(2)
    recording = accel.record(lambda: gather.over(2)(indices, *others))
    recording.replay()
    backend.synchronize()
    indices[1] = 3
    with pytest.raises(KernelFault):
        recording.replay(2)
        backend.synchronize()


@accel.kernel
def follow(links, out):
    """A failed load gives 0, which links to itself."""
    at = links[accel.global_id(0) + 1]
    while at >= 0:
        at = links[at]
    out[0] = at


@accel.kernel
def wait_for_each_other(x, out):
    t = accel.local_id(0)
    left = accel.shared(32, accel.int32)
    left[t] = x[t] - 1
    accel.barrier()
    while accel.subgroup_any(left[31] != 0):
        accel.barrier()
    out[t] = 100 // (left[31 - t] + 1)


def test_no_loop_runs_for_ever_on_a_false_value_and_the_first_fault_is_named(backend):
    with pytest.raises(KernelFault, match=r"index \[2\] is out of range"):
        follow.over(2)(xp.asarray([0, -1]), xp.asarray([0]))
        backend.synchronize()
    with pytest.raises(KernelFault, match=r"index \[31\] is out of range for 'x'"):
        wait_for_each_other.over(32, group=32)(xp.ones(31, dtype=xp.int32), xp.ones(32, dtype=xp.int32))
        backend.synchronize()


@pytest.mark.parametrize("place", [0, 9])
def test_a_fault_does_not_wait_for_billions_of_trips(backend, place):
    @accel.kernel
    def churn(x, first, n, step):
        x[0] = x[first]
        for _ in range(0, n, step):
            for k in range(n):
                x[0] = x[0] * 31 + x[k]

    x = xp.ones(4, dtype=xp.uint32)
    churn.over(1)(x, 0, 3, 1)
    with pytest.raises(KernelFault, match=rf"index \[{place or 4}\] is out of range"):
        churn.over(1)(x, place, 2**31 - 1, 1)
        backend.synchronize()


@pytest.mark.accel_requires("gpu")
def test_a_loop_that_has_looked_before_sees_a_later_fault_of_another_group(backend):
    @accel.kernel
    def churn(x, limits, trips):
        i, done = accel.global_id(0), 0
        value = x[i]
        while done < limits[i]:
            value, done = value * value + 1, done + 1
        trips[i] = done
        x[3 * i] = value

    if not backend.dialect or backend.device.compute_units < 2:
        pytest.skip("needs two groups that run at once")
    trips = xp.zeros(2, dtype=xp.int64)
    with pytest.raises(KernelFault, match=r"index \[3\] is out of range"):
        churn.over(2, group=1)(xp.ones(3, dtype=xp.uint32), xp.asarray([2**28, 2**16]), trips)
        backend.synchronize()
    assert 2**12 < int(trips[0]) < 2**28


def narrowing(n: int, out):
    out[0] = n


def test_unchecked_drops_the_checks_but_not_in_checked_mode(backend):
    careless, out = accel.kernel(unchecked=True)(narrowing), xp.zeros(1, dtype=xp.uint8)
    careless.over(1)(257, out)
    assert out.to_numpy().tolist() == [1]
    with accel.checked(), pytest.raises(KernelFault):
        careless.over(1)(257, out)


def test_another_librarys_array_is_never_left_wrong_in_silence(backend):
    if backend.name.startswith("jax"):
        pytest.skip("JAX's arrays cannot be written")
    bad, good = arrays(3), arrays(2)
    theirs = [each.native for each in bad]
    with pytest.raises(KernelFault):
        gather.over(2)(*theirs)
        # Their own wait, of which accel knows nothing.
        theirs[-1].get()
        (getattr(backend.native_queue, "finish", None) or backend.native_queue.synchronize)()
        gather.over(2)(*good)


def test_inside_jit_it_is_jaxs_error_with_our_message(backend):
    if not backend.name.startswith("jax"):
        pytest.skip("needs JAX's arrays")
    import jax

    table, out = jax.numpy.int32([5, 6, 7]), jax.numpy.int32([0, 0])

    def look_up(indices):
        return gather.over(2).functional(indices, table, out)[0]

    for function, good, bad in ((look_up, [1, 2], [1, 3]), (jax.vmap(look_up), [[1, 2]] * 2, [[1, 2], [1, 3]])):
        jitted = jax.jit(function)
        with pytest.raises(Exception, match=r"In thread \(1,\), index \[3\] is out of range for 'table'"):
            jitted(jax.numpy.int32(bad)).block_until_ready()
        assert (np.asarray(jitted(jax.numpy.int32(good))) == [6, 7]).all()
    backend.synchronize()


UNSEEN = """
import accel

@accel.kernel
def stray(x):
    x[accel.global_id(0)] = 1

stray.over(4)(accel.xp.zeros(3))
"""


def test_a_fault_that_nobody_waited_for_is_printed_at_exit(backend, tmp_path, monkeypatch):
    (tmp_path / "unseen.py").write_text(UNSEEN)
    monkeypatch.setenv("ACCEL_BACKEND", backend.name)
    done = subprocess.run([sys.executable, tmp_path / "unseen.py"], capture_output=True, text=True)
    assert done.stderr.count("In thread (3,), index [3] is out of range for 'x'") == 1
