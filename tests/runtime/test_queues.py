"""The queue stands in front of a backend, and never changes it."""

import numpy as np
import pytest

import accel
from accel import xp


class Sealed:
    """A backend whose members cannot be replaced, with only those that the protocol asks for."""

    __slots__ = ("_inner", "launches")
    name, native_queue, secret = "sealed", None, 42

    def __init__(self):
        self._inner, self.launches = accel.get_backend("cpu").backend, 0

    def launch(self, *arguments):
        self.launches += 1
        self._inner.launch(*arguments)

    def __getattr__(self, name):
        if name not in (
            "device",
            "dialect",
            "allocate",
            "upload",
            "download",
            "copy",
            "compile",
            "event",
            "synchronize",
        ):
            raise AttributeError(name)
        return getattr(self._inner, name)


@accel.kernel
def advance(place, x):
    x[place[0]] += 1
    place[0] += 1


def test_a_backend_with_slots_is_recorded_profiled_and_raises_faults():
    with accel.use(sealed := Sealed()) as backend:
        place, x = accel.asarray([0]), accel.asarray([0, 0, 0])
        recording = accel.record(lambda: advance.over(1)(place, x))
        assert sealed.launches == 0
        with accel.profile() as profile:
            recording.replay(3)
        assert (sealed.launches, profile.kernels["advance"].calls, x.to_numpy().tolist()) == (3, 3, [1, 1, 1])
        advance.over(1)(place, x)
        with pytest.raises(accel.KernelFault, match=r"index \[3\] is out of range"):
            backend.synchronize()


def test_a_backend_has_one_queue_which_equals_it_and_shows_its_members():
    sealed = Sealed()
    backend = accel.get_backend(sealed)
    assert backend is accel.get_backend(sealed) is accel.get_backend(backend) is xp.zeros(1, device=sealed).device
    assert backend == sealed and backend != Sealed() and {backend: 1}[sealed] == 1
    assert isinstance(backend, accel.Backend) and backend.secret == 42 and not hasattr(backend, "pinned")


def test_work_goes_straight_to_the_backend_once_nothing_observes():
    backend = accel.get_backend(sealed := Sealed())
    with pytest.raises(ZeroDivisionError), accel.profile():
        assert backend.route is not sealed
        accel.record(lambda: 1 / 0)
    assert backend.route is sealed


def test_a_step_of_arrays_is_recorded(backend):
    x, v, f, energies = *(accel.asarray(np.float32(each)) for each in ([0, 1, 2], [1, 1, 1], [2, 4, 8])), []

    def step(x, v, f, xp):
        v += 0.5 * 0.25 * f
        x += 0.25 * v
        energies.append(xp.sum(v * v))

    plain = [each.to_numpy() for each in (x, v, f)]
    recording = accel.record(lambda: step(x, v, f, xp))
    assert x.to_numpy().tolist() == [0, 1, 2]
    recording.replay(4)
    for _ in range(4):
        step(*plain, np)
    assert (x.to_numpy().tolist(), float(energies[0])) == (plain[0].tolist(), energies[-1])


FORMULAS = {
    "product": lambda xp, a: a @ a.T,
    "stacked product": lambda xp, a: xp.stack([a, -a]) @ a.T[:, 1],
    "sort": lambda xp, a: xp.sort(xp.reshape(a, (-1,))),
    "argmax": lambda xp, a: xp.argmax(a, axis=0),
    "running sum": lambda xp, a: xp.cumulative_sum(a, axis=1),
    "where": lambda xp, a: xp.where(a > 2, a, xp.arange(70, dtype=a.dtype)),
    "roll": lambda xp, a: xp.concat([xp.roll(a, 1, axis=1), xp.astype(a < 0, a.dtype)]),
}


@pytest.mark.slow(on=("jax", "opencl"), but_every=4)
@pytest.mark.parametrize("name", FORMULAS)
def test_a_recorded_function_of_xp_follows_its_data(backend, name):
    a, results = xp.zeros((3, 70), dtype=xp.float32), []
    recording = accel.record(lambda: (results.append(FORMULAS[name](xp, a)), results.append(results[0] + 1)))
    for seed in range(2):
        a[...] = data = np.random.default_rng(seed).integers(-9, 9, (3, 70)).astype(np.float32)
        recording.replay(1 + seed)
        np.testing.assert_array_equal(results[1].to_numpy(), FORMULAS[name](np, data) + 1, strict=True)
    with accel.profile():
        accel.record(recording.replay).replay()
    np.testing.assert_array_equal(results[0].to_numpy(), FORMULAS[name](np, data))


@pytest.mark.parametrize("function", [xp.nonzero, xp.unique_values, lambda a: a[a > 0], lambda a: a[a]])
def test_a_function_that_must_wait_is_refused(quick_backend, function):
    a = accel.asarray([1, 0, 2])
    with pytest.raises(accel.LaunchError, match=r"Reading an array's values.* cannot be recorded"):
        accel.record(lambda: function(a))
