"""`accel.record` and `accel.profile`."""

import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import Array, primitives, xp


@accel.kernel
def affine(x: Array, out: Array, add: int) -> None:
    i = accel.global_id(0)
    out[i] = 3 * x[i] + add


@accel.kernel
def tick(counter: Array) -> None:
    counter[0] += 1


def integers(*values):
    return accel.asarray(np.array(values, np.int32))


def values(array):
    return array.to_numpy().tolist()


@pytest.mark.parametrize("times", [0, 1, 3, 1000])
def test_nothing_runs_until_it_is_replayed_so_many_times(backend, times):
    a, b, counter = integers(1, 2, 3, 4), integers(0, 0, 0, 0), integers(0)

    def step():
        affine.over(4)(a, b, 5)
        a[...] = b
        tick.over(1)(counter)

    recording = accel.record(step)
    assert values(a) == [1, 2, 3, 4]
    recording.replay(times)
    expected = np.array([1, 2, 3, 4], np.int32)
    for _ in range(times):
        expected = 3 * expected + 5
    assert (values(a), values(counter)) == (expected.tolist(), [times])


def test_replays_keep_their_place_among_other_work(backend):
    a, b = integers(1, 2, 3, 4), integers(0, 0, 0, 0)
    recording = accel.record(lambda: affine.over(4)(a, b, 0))
    recording.replay()
    first, shared = b.download(), b.native
    a[...] = np.array([5, 6, 7, 8], np.int32)
    recording.replay()
    affine.over(4)(b, a, 1)
    assert (first.result().tolist(), values(a), shared.shape) == ([3, 6, 9, 12], [46, 55, 64, 73], (4,))


def test_host_data_is_frozen_and_temporaries_are_owned(backend):
    out, data = integers(0, 0, 0, 0, 0, 0, 0, 0), np.array([1, 2, 3, 4], np.int32)

    def step():
        temporary = xp.empty(4, dtype=xp.int32)
        temporary[...] = data
        affine.over(4)(temporary, out[4:], 1)
        temporary[...] = 7
        out[:4] = temporary

    recording = accel.record(step)
    data[:] = 0
    gc.collect()
    others = [integers(9, 9, 9, 9) for _ in range(8)]
    recording.replay(2)
    assert values(out) == [7, 7, 7, 7, 4, 7, 10, 13]
    assert all(values(other) == [9, 9, 9, 9] for other in others)


def test_primitives_are_recorded(backend):
    counter, keys, sums = integers(0), xp.empty(5000, dtype=xp.int32), xp.empty(5001, dtype=xp.int32)

    def step():
        primitives.random_integers(0, 2000, seed=1, step=counter, out=keys)
        primitives.exclusive_scan(primitives.sort_by_key(keys, bits=11)[0], out=sums)
        tick.over(1)(counter)

    accel.record(step).replay(3)
    last = primitives.random_integers(0, 2000, 5000, seed=1, step=2, backend="numpy").to_numpy()
    assert_array_equal(sums.to_numpy(), np.cumulative_sum(np.sort(last), include_initial=True))


@pytest.mark.parametrize(
    "action",
    [
        lambda x: x.to_numpy(),
        lambda x: int(x[0]),
        lambda x: x.native,
        lambda x: x.backend.synchronize(),
        lambda x: accel.record(list),
    ],
)
def test_reading_and_waiting_are_refused(backend, action):
    x = integers(1)
    with pytest.raises(accel.LaunchError, match="cannot be recorded"):
        accel.record(lambda: (tick.over(1)(x), action(x)))
    tick.over(1)(x)
    assert values(x) == [2]


def test_a_recording_has_one_backend(backend):
    from accel.backends import numpy as reference

    here, there = integers(0), accel.asarray([0], backend=reference.open("0"))
    with pytest.raises(accel.LaunchError, match="one backend"):
        accel.record(lambda: (tick.over(1)(here), tick.over(1)(there)))


def test_a_recording_can_replay_another(backend):
    counter = integers(0)
    inner = accel.record(lambda: tick.over(1)(counter))
    accel.record(lambda: inner.replay(3)).replay(5)
    accel.record(list).replay(5)
    assert values(counter) == [15]
    with pytest.raises(ValueError, match="-1 times"):
        inner.replay(-1)


def test_other_threads_are_not_recorded(backend):
    mine, theirs, seen = integers(0), integers(0), []

    def step():
        thread = threading.Thread(target=lambda: (tick.over(1)(theirs), seen.extend(values(theirs))))
        thread.start()
        thread.join()
        tick.over(1)(mine)

    accel.record(step).replay(4)
    assert (seen, values(theirs), values(mine)) == ([1], [1], [4])


def test_checks_and_prints_happen_at_each_replay(backend, capsys):
    @accel.kernel
    def walk(place: Array, x: Array) -> None:
        print(x[place[0]])
        place[0] += 1

    place, x = integers(0), integers(7, 8)
    with accel.checked():
        recording = accel.record(lambda: walk.over(1)(place, x))
    assert capsys.readouterr().out == ""
    recording.replay(2)
    assert capsys.readouterr().out == "7\n8\n"
    with pytest.raises(accel.KernelFault):
        recording.replay()


def test_a_profile_counts_kernels_transfers_and_compilations(backend):
    @accel.kernel
    def fresh(x: Array) -> None:
        x[accel.global_id(0)] += 2

    counter = integers(0)
    recording = accel.record(lambda: tick.over(1)(counter))
    with accel.checked(False), accel.profile() as profile:
        x = integers(1, 2, 3, 4)
        for _ in range(3):
            fresh.over(4)(x)
        recording.replay(5)
        assert values(x) == [7, 8, 9, 10]
    fresh.over(4)(x)
    assert {name: calls for name, (calls, _) in profile.kernels.items()} == {"fresh": 3, "tick": 5}
    assert all(seconds > 0 for _, seconds in (*profile.kernels.values(), profile.compilation))
    assert {"upload", "download"} == set(profile.transfers)
    assert all(word in str(profile) for word in ("fresh", "(upload)", "(compilation)", "peak memory"))
    assert "launch" not in vars(backend)


def test_peak_memory_is_what_was_held_at_one_time(backend):
    before = xp.empty(1 << 20, dtype=xp.uint8)
    with accel.profile() as profile:
        view = xp.empty(3000, dtype=xp.uint8)[:1]
        for _ in range(4):
            xp.empty(500, dtype=xp.int32)
    assert (profile.peak_memory, view.size, before.size) == (5000, 1, 1 << 20)


def test_many_replays_between_launches_of_the_same_kernel(backend):
    @accel.kernel
    def add(x: accel.Array, amount: int) -> None:
        x[accel.global_id(0)] += amount

    x, y, other = (accel.asarray(np.zeros(3, np.int32)) for _ in range(3))

    def step():
        add.over(3)(x, 1)
        y[...] = x
        add.over(2)(y, 1000)

    recording = accel.record(step)
    for times in (100, 100, 1, 99):
        recording.replay(times)
        add.over(3)(other, 7)
    assert [each.to_numpy().tolist() for each in (x, y, other)] == [[300] * 3, [1300, 1300, 300], [28] * 3]


@accel.kernel
def note(log: Array, words: Array, place: int, number: float, flag: bool, word: accel.uint32) -> None:
    log[place] = number if flag else -number
    words[place] = word


def test_repeated_launches_keep_their_own_numbers(backend):
    a, b, counter = integers(1, 2, 3, 4), integers(0, 0, 0, 0), integers(0)
    log, words = xp.ones(22, dtype=xp.float32), xp.zeros(22, dtype=xp.uint32)
    numbers = [0.0, -0.0] * 5 + [np.inf, 0.1, 1e38, -2.5] * 3

    def steps():
        tick.over(1)(counter)
        for k in range(10):
            affine.over(4)(a, b, -(3**k))
            a[...] = b
        # The repeats end in the middle of a trip.
        affine.over(4)(a, b, 7)
        for k, number in enumerate(numbers):
            note.over(1)(log, words, k, number, k < 10 or k % 2 == 0, 2**32 - 1 - k)
            if k == 9:
                tick.over(1)(counter)

    accel.record(steps).replay(2)
    expected = np.arange(1, 5, dtype=np.int32)
    for k in [*range(10)] * 2:
        expected = 3 * expected - 3**k
    assert (values(a), values(b), values(counter)) == (expected.tolist(), (3 * expected + 7).tolist(), [4])
    signed = [number if k < 10 or k % 2 == 0 else -number for k, number in enumerate(numbers)]
    assert log.to_numpy().tobytes() == np.array(signed, np.float32).tobytes()
    assert values(words) == [2**32 - 1 - k for k in range(22)]


def test_xla_is_given_a_repeated_launch_once(backend, monkeypatch):
    if not backend.name.startswith("jax") or backend.dialect:
        pytest.skip("for XLA")
    a, b = integers(1, 2, 3, 4), integers(0, 0, 0, 0)

    def steps():
        for k in range(500):
            affine.over(4)(a, b, k)
            affine.over(4)(b, a, 1)

    recording, traced, launch = accel.record(steps), [], type(backend.backend).launch
    monkeypatch.setattr(type(backend.backend), "launch", lambda *args: traced.append(launch(*args)))
    recording.replay(1)
    expected = np.arange(1, 5, dtype=np.int32)
    for k in range(500):
        expected = 9 * expected + 3 * k + 1
    assert len(traced) == 2 and values(a) == expected.tolist()
