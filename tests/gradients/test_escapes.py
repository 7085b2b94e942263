"""Ways in which a value could get past the tape, and its gradient be lost. The expected values are from calculus."""

import dataclasses
import functools
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import accel
from accel import GradientError, primitives, xp
from accel.testing import check_gradients

from .test_known_cases import square
from .test_tape import listed, on_numpy  # noqa: F401

ON_THE_TAPE = pytest.mark.usefixtures("on_numpy")


@dataclasses.dataclass
class Changeable:
    x: object


@ON_THE_TAPE
def test_a_function_may_change_its_dicts_and_lists():
    def loss(weights, history):
        history.append(weights.pop("a") * history[0])
        return xp.sum(2 * history[-1] + 3 * weights["b"])

    by_weights, by_history = accel.grad(loss, (0, 1))({"a": xp.full(1, 4.0), "b": xp.ones(1)}, [xp.full(1, 5.0)])
    assert {name: float(x) for name, x in by_weights.items()} == {"a": 10, "b": 3}
    assert [*map(float, by_history)] == [8]
    value, pullback = accel.vjp(lambda x: {"a": x * 2, "b": x * 3}, xp.ones(1))
    value["a"] = value.pop("a")
    assert float(pullback({"a": [1.0], "b": [0.0]})[0]) == 2


def _product(a, b):
    return xp.sum(a * b)


REFUSED = {
    "overlaps another": lambda x: accel.grad(_product)(x, x),
    "overlaps another one": lambda x: accel.grad(_product)(x[:2], b=x[1:]),
    "argument holds a Changeable": lambda x: accel.jvp(lambda a: a.x, [Changeable(x)], [Changeable(x)]),
    "returns a Changeable": lambda x: accel.vjp(Changeable, x),
    "stop_gradient is given a Changeable": lambda x: accel.stop_gradient([Changeable({"x": x})]),
    "of the type Changeable, holds no float": lambda x: accel.grad(xp.sum)(Changeable(2.0)),
    "integer has no tangent": lambda x: accel.jvp(lambda k: x * k, [2], [1]),
}


@ON_THE_TAPE
@pytest.mark.parametrize("problem", REFUSED)
def test_arguments_and_results_that_would_pass_for_constants_are_refused(problem):
    with pytest.raises(GradientError, match=rf"test_escapes.py:\d+, in .*\n.*\n.*{problem}"):
        REFUSED[problem](xp.ones(3))


@ON_THE_TAPE
def test_what_is_allowed_beside_those():
    x = xp.asarray([1.0, 2, 3, 4])
    assert listed(accel.grad(_product, -2)(x[::2], x[1::2])) == [2, 4]
    assert listed(accel.jvp(lambda y, k, m: y * k * m, [x, 2, 3], [x, None, 0])[1]) == [6, 12, 18, 24]
    # The gradient is by the memory, however the function reaches that.
    assert listed(accel.grad(lambda y: _product(y, x))(x)) == [2, 4, 6, 8]
    with pytest.raises(GradientError, match="array of numpy"):
        accel.grad(lambda both: x[0] * both[1])((accel.mat([[1.0, 2], [3, 4]]), 2.0))
    with pytest.raises(ValueError, match="returns an array of floats"):
        check_gradients(lambda y: float(accel.stop_gradient(y)[0]), x)


@dataclasses.dataclass(frozen=True)
class Spring:
    k: accel.Array

    @functools.cached_property
    def doubled(self):
        return self.k * 2


@ON_THE_TAPE
def test_stop_gradient_stops_what_a_record_has_cached():
    found = accel.grad(lambda spring: spring.doubled * accel.stop_gradient(spring).doubled)(Spring(xp.full(1, 3.0)))
    assert float(found.k) == 12


@ON_THE_TAPE
def test_a_rule_for_a_function_that_returns_a_number():
    sine = accel.custom_vjp(math.sin)
    sine.defvjp(lambda a: (math.sin(a), a), lambda a, given: (given * math.cos(a),))
    length = accel.custom_vjp(lambda x: math.hypot(*x.tolist()))
    length.defvjp(lambda x: (length(x), x / length(x)), lambda unit, given: (unit * given,))
    by_a, by_x = accel.grad(lambda a, x: sine(a) * length(x), (0, 1))(0.5, xp.asarray([3.0, 4.0]))
    assert [by_a, *listed(by_x)] == pytest.approx([5 * math.cos(0.5), 0.6 * math.sin(0.5), 0.8 * math.sin(0.5)])


@ON_THE_TAPE
def test_a_backward_rule_may_write_to_an_array_that_the_function_read():
    scratch, same = xp.full(1, 3.0), accel.custom_vjp(lambda y: y)
    same.defvjp(lambda y: (y, None), lambda _, given: scratch.fill(0) or (given,))
    assert float(accel.grad(lambda x: same(x * scratch))(xp.ones(1))) == 3


def _with_rule(function, *fixed):
    own = accel.custom_vjp(function, fixed)
    own.defvjp(lambda *args: (function(*args), None), lambda *args: (args[-1],))
    return own


PAST_A_RULE = {
    "returns an array of numpy": lambda x: xp.asarray(_with_rule(lambda y: y.to_numpy())(x)),
    "returns a Changeable": lambda x: _with_rule(Changeable)(x).x,
    "nondiff_argnums": lambda x: _with_rule(lambda a, b: b, 0)(x, x),
    "has its own rule": lambda x: _with_rule(lambda holder: xp.round(holder.x))(Changeable(x)),
}


@ON_THE_TAPE
@pytest.mark.parametrize("problem", PAST_A_RULE)
def test_a_value_that_would_go_past_a_rule_is_refused(problem):
    with pytest.raises(GradientError, match=rf"(?s)test_escapes.py:\d+, in .*{problem}"):
        accel.grad(PAST_A_RULE[problem])(xp.ones(1))


def _in_a_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def _changed_after_use(write):
    def loss(x):
        total = xp.sum(x * (weights := xp.ones(2)))
        _in_a_thread(write, weights)
        return total

    return loss


IN_THREADS = {
    "read here": lambda x: xp.sum(x) * float(_in_a_thread(xp.sum, x)),
    "scanned": lambda x: xp.sum(_in_a_thread(primitives.exclusive_scan, x)),
    "filled": _changed_after_use(lambda y: y.fill(5)),
    "updated": _changed_after_use(lambda y: y.__imul__(5)),
    "read there": lambda x: xp.sum(x) * _in_a_thread(float, xp.sum(x)),
    "uploaded": _changed_after_use(lambda y: y.__setitem__(..., np.full(2, 5.0))),
    "launched": _changed_after_use(lambda y: square.over(2)(xp.full(2, 3.0, device=y.device), y)),
}


@ON_THE_TAPE
@pytest.mark.parametrize("name", IN_THREADS)
def test_another_thread_s_part_in_the_function_is_refused(name):
    with pytest.raises(GradientError, match=r"test_escapes.py:\d+, in .*\n.*\n.*Another thread"):
        accel.grad(IN_THREADS[name])(xp.ones(2))


@ON_THE_TAPE
def test_another_thread_is_seen_while_the_tape_is_busy_and_may_supply_constants():
    results = []

    def forward(y):
        # The tape's listener is silent meanwhile, as it is during each launch.
        (thread := threading.Thread(target=lambda: results.append(x * 2))).start()
        thread.join()
        return y, None

    (same := accel.custom_vjp(lambda y: y)).defvjp(forward, lambda _, given: (given,))
    with pytest.raises(GradientError, match="Another thread"):
        accel.grad(lambda y: xp.sum(same(y) * results[0]))(x := xp.ones(2))

    def loss(y):
        _in_a_thread((weights := xp.empty(2)).fill, 3)
        _in_a_thread(xp.sum, y)
        return xp.sum(y * weights)

    assert listed(accel.grad(loss)(x)) == [3, 3]


def _incremented(x):
    x += 1
    return x


@ON_THE_TAPE
def test_an_update_of_a_rule_s_argument_is_not_dropped():
    with pytest.raises(accel.LaunchError, match="argument of a function with its own gradient"):
        accel.grad(_with_rule(_incremented))(xp.ones(1))


@ON_THE_TAPE
def test_a_refusal_names_the_users_line_from_inside_another_library():
    with pytest.raises(GradientError, match=r"test_escapes.py:\d+, in .*\n.*np.ma.sum"):
        accel.grad(lambda x: np.ma.sum(np.ma.array(x)))(xp.ones(2))


def test_a_raw_kernel_cannot_reach_an_active_array_from_before_its_start(backend):
    if not backend.dialect or backend.dialect.language != "opencl":
        pytest.skip("the source is OpenCL C")
    raw = accel.raw_kernel("twice", "float* x", opencl="kernel void twice(global float *x) { x[1024] *= 2; }")
    whole = xp.ones(3072, dtype=xp.float32)
    with pytest.raises(GradientError, match="raw kernel"):
        accel.grad(lambda x: raw.over(1, group=1)(whole[1024:]) or xp.sum(x))(whole[2048:])


@pytest.fixture
def torch(on_numpy):  # noqa: F811
    return pytest.importorskip("torch")


def test_a_detached_tensor_is_a_constant(torch):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    fixed = accel.asarray(x.detach(), copy=False)
    accel.differentiable(lambda a, b: xp.sum(a * b * fixed))(x, x.detach()).backward()
    assert x.grad.tolist() == [1, 4]


def test_an_update_of_a_tensor_is_not_dropped(torch):
    for x in (torch.ones(2), torch.ones(2, requires_grad=True)):
        with pytest.raises(accel.LaunchError, match="belongs to PyTorch or JAX"):
            accel.differentiable(_incremented)(x)
        assert x.tolist() == [1, 1]


def test_a_later_call_does_not_change_a_result(torch):
    kept = []

    @accel.differentiable
    def doubled(x):
        kept[:] = kept or [xp.empty(4)]
        kept[0][:2] = 2 * x
        return kept[0][:2]

    results = [doubled(torch.full((2,), k, requires_grad=True)) for k in (1.0, 5.0)]
    assert [each.tolist() for each in results] == [[2, 2], [10, 10]]


@accel.kernel
def distance(factor: complex, x, out):
    out[0] = abs(factor * x[0] + 4j)


def _distance(factor, x):
    distance.over(1)(factor, x, out := xp.empty_like(x))
    return out[0]


@ON_THE_TAPE
def test_differentiated_numbers_for_a_complex_parameter():
    x = xp.full(1, 2.0, dtype=xp.float32)
    assert accel.grad(_distance)(1.5, x) == pytest.approx(1.2)
    assert accel.grad(_distance)(1.5 + 0j, x) == pytest.approx(1.2 - 1.6j)
    assert accel.grad(lambda a: _distance(1.5 + 1j * a, x))(0.0) == pytest.approx(1.6)
    assert float(accel.jvp(lambda a: _distance(a, x), [1.5 + 0j], [1j])[1]) == pytest.approx(1.6)


@ON_THE_TAPE
def test_a_differentiated_number_keeps_single_precision():
    def loss(t):
        wave = xp.full(2, t, dtype=xp.complex64)
        wave *= xp.exp(1j * t * xp.ones(2, dtype=xp.float32))
        return xp.sum(xp.real(wave))

    assert accel.grad(loss)(0.5) == pytest.approx(2 * (math.cos(0.5) - 0.5 * math.sin(0.5)))


def test_a_tensor_for_a_number(torch):
    factor, x = torch.tensor(3.0, requires_grad=True), torch.full((1,), 2.0)
    function = accel.differentiable(lambda a, x: _distance(a / 2, x) + _distance(a, x * 0))
    function(factor, x).backward()
    with torch.no_grad():
        assert [float(function(factor, x)), float(factor.grad)] == pytest.approx([9, 0.6])


def test_a_traced_float_for_a_complex_parameter(backend):
    if backend.name != "jax":
        pytest.skip("JAX's arrays run on its own backend")
    jax = pytest.importorskip("jax")
    x = jax.numpy.full(1, 2.0, "float32")
    found = jax.value_and_grad(lambda a: distance.over(1).functional(a, x, x)[0][0])(np.float32(1.5))
    assert [*map(float, found)] == pytest.approx([5, 1.2])
