"""Inside PyTorch's and JAX's own differentiation, against the same formulas in their own operations."""

import numpy as np
import pytest

import accel
from accel import GradientError, xp

from .test_tape import advance


def pendulums(state, dt, steps):
    x, v = (xp.asarray(state[name], copy=True) for name in "xv")
    for _ in range(steps):
        advance.over(len(x))(dt, x, v)
    return {"x": x, "turns": xp.astype(x, xp.int32), "spin": xp.exp(1j * xp.astype(v, xp.complex64)) * state["z"]}


def reference(library, state, dt, steps):
    x, v = state["x"], state["v"]
    for _ in range(steps):
        v = v - dt * 2 * library.sin(x)
        x = x + dt * v
    return {"x": x, "spin": library.exp(1j * v) * state["z"]}


def loss_of(function, state):
    found = function(state, 0.1, 3)
    return (found["x"] ** 2).sum() + (found["spin"] * (1 + 2j)).real.sum()


START = {"x": np.float32([0.3, -1, 2]), "v": np.float32([1, 0, 0.5]), "z": np.complex64([1j, 2, 1 - 1j])}


@pytest.fixture
def torch(backend):
    if backend.name == "jax":
        pytest.skip("its arrays cannot be PyTorch's")
    return pytest.importorskip("torch")


@pytest.fixture
def jax(backend):
    if backend.name != "jax":
        pytest.skip("JAX's arrays run on its own backend")
    return pytest.importorskip("jax")


@pytest.mark.slow(on=("opencl", "cpu"))
@pytest.mark.parametrize("is_compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_backward_in_pytorch(torch, is_compiled):
    ours, theirs = ({name: torch.tensor(x, requires_grad=True) for name, x in START.items()} for _ in range(2))
    function = accel.differentiable(pendulums)
    run = torch.compile(loss_of, backend="aot_eager") if is_compiled else loss_of
    run(function, ours).backward()
    loss_of(lambda *args: reference(torch, *args), theirs).backward()
    for name in START:
        torch.testing.assert_close(ours[name].grad, theirs[name].grad)


@pytest.mark.slow(on=("opencl", "cpu"))
def test_tensors_are_not_copied_nor_written_and_a_second_derivative_is_refused(torch, backend):
    device = "cuda" if backend.device.supports("gpu") and backend.name != "opencl" else "cpu"
    x, seen = torch.tensor([1.0, 2.0], requires_grad=True, device=device), []

    @accel.differentiable
    def product(a, b):
        seen.extend([a._low, (result := a * b)._low])
        return result

    y = product(x, torch.ones_like(x))
    assert backend.name == "opencl" or seen == [x.data_ptr(), y.data_ptr()]
    (first,) = torch.autograd.grad((product(x, x) ** 2).sum(), x, create_graph=True)
    assert first.tolist() == [4, 32]
    (of_sum,) = torch.autograd.grad(product(x, x).sum(), x, create_graph=True)
    for gradient in (first, of_sum):
        with pytest.raises(GradientError, match="derivative of a derivative"):
            torch.autograd.grad((gradient + x).sum(), x)
    with pytest.raises(Exception, match="belongs to PyTorch or JAX"):
        accel.differentiable(lambda a: advance.over(2)(0.1, a, a * 2))(x)
    with torch.no_grad():
        assert not product(x, x).requires_grad


def test_grad_in_jax(jax):
    state, function = jax.tree.map(jax.numpy.asarray, START), accel.differentiable(pendulums)
    found = jax.grad(lambda state: loss_of(function, state))(state)
    expected = jax.grad(lambda state: loss_of(lambda *args: reference(jax.numpy, *args), state))(state)
    for name in START:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-6)
    with pytest.raises(GradientError, match=r"cannot trace it.*\.functional"):
        jax.jit(lambda state: loss_of(function, state))(state)


@accel.kernel
def smoothed(x, weights, rate: float, out):
    i = accel.global_id(0)
    out[i] = (x[i] * weights[1] + x[i + 1] ** 2 * rate) if x[i] > 0 else out[i]


@accel.kernel
def products(x, weights, rate: float, out):
    i, total = accel.global_id(0), rate
    for k in range(i + 1):
        total *= x[k] + weights[0]
    out[i] = total


def _smoothed(np, x, weights, rate):
    return x.at[:3].set(np.where(x[:3] > 0, x[:3] * weights[1] + x[1:] ** 2 * rate, x[:3]))


def _products(np, x, weights, rate):
    return x.at[:3].set(rate * np.cumprod(x[:3] + weights[0]))


@pytest.mark.parametrize(("kernel", "formula"), [(smoothed, _smoothed), (products, _products)], ids=["direct", "loop"])
def test_the_functional_form_inside_jit_and_scan(jax, kernel, formula):
    def loss(step, x, weights, rate):
        return (jax.lax.scan(lambda x, _: (step(x, weights, rate), None), x, length=2)[0] ** 2).sum()

    def launched(x, weights, rate):
        return kernel.over(3).functional(x, weights, rate, x)[0]

    args = jax.numpy.asarray([0.5, -1, 0.8, 0.3], "float32"), jax.numpy.asarray([0.2, 0.7], "float32"), np.float32(0.9)
    found = jax.jit(jax.grad(loss, (1, 2, 3)), static_argnums=0)(launched, *args)
    expected = jax.grad(loss, (1, 2, 3))(lambda *args: formula(jax.numpy, *args), *args)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    np.testing.assert_allclose(
        jax.grad(lambda rate: launched(*args[:2], rate).sum())(args[2]),
        jax.grad(lambda rate: formula(jax.numpy, *args[:2], rate).sum())(args[2]),
        rtol=1e-5,
    )
    with pytest.raises((GradientError, TypeError)):
        jax.grad(lambda x: jax.grad(lambda y: (launched(y, *args[1:]) ** 2).sum())(x).sum())(args[0])
