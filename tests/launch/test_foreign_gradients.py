"""PyTorch's and JAX's gradients are right or refused, whatever a kernel does to their arrays."""

import math
from typing import NamedTuple

import pytest

import accel
from accel import Array, primitives, xp


@accel.kernel
def scale(a: float, x: Array, y: Array) -> None:
    i = accel.global_id(0)
    y[i] = a * x[i]


class Pair(NamedTuple):
    x: Array
    y: Array


@accel.kernel
def scale_pair(pairs) -> None:
    i = accel.global_id(0)
    pairs[0].y[i] = 100 * pairs[0].x[i]


raw_scale = accel.raw_kernel(
    "raw_scale",
    "float a, const float* x, float* y",
    cuda="__global__ void raw_scale(float a, const float* x, float* y) { y[threadIdx.x] = a * x[threadIdx.x]; }",
    fallback=scale,
)


@pytest.fixture
def torch(backend):
    """With its tensors where this backend can use them."""
    if backend.name not in ("numpy", "cpu", "cupy"):
        pytest.skip(f"tensors do not live on {backend.name}")
    torch = pytest.importorskip("torch")
    with torch.device("cuda" if backend.name == "cupy" else "cpu"):
        yield torch


def shared(tensor):
    return accel.asarray(tensor, copy=False)


def bound(launch, *args):
    return lambda: launch(*args)


# Each prepares a function that reads x and writes y.
WRITES = {
    "launch": lambda x, y: bound(scale.over(2), 100.0, x, y),
    "keywords": lambda x, y: lambda: scale.over(2)(100.0, y=y, x=x),
    "record": lambda x, y: bound(scale_pair.over(2), (Pair(x, y),)),
    "tensor's view": lambda x, y: bound(scale.over(1), 100.0, x, y[1:]),
    "shared": lambda x, y: bound(scale.over(2), 100.0, shared(x), shared(y)),
    "shared in a record": lambda x, y: bound(scale_pair.over(2), (Pair(shared(x), shared(y)),)),
    "shared view": lambda x, y: bound(scale.over(2), 100.0, shared(x), shared(y)[::-1]),
    "dlpack": lambda x, y: bound(scale.over(2), 100.0, xp.from_dlpack(x), xp.from_dlpack(y)),
    "raw": lambda x, y: bound(raw_scale.over(2, group=2), 100.0, shared(x), shared(y)),
    "replay": lambda x, y: accel.record(bound(scale.over(2), 100.0, x, y)).replay,
    "nested replay": lambda x, y: accel.record(accel.record(bound(scale.over(2), 100.0, x, y)).replay).replay,
    "assignment": lambda x, y: bound(shared(y).__setitem__, ..., shared(x)),
    "masked assignment": lambda x, y: bound(shared(y).__setitem__, shared(x) > 0, 100),
    "primitive": lambda x, y: lambda: primitives.exclusive_scan(shared(x), out=shared(y)),
    "operator": lambda x, y: bound(shared(y).__iadd__, shared(x)),
}


@pytest.mark.parametrize("prepare", WRITES.values(), ids=WRITES)
def test_a_write_is_an_in_place_change_and_a_read_is_none(torch, prepare):
    weight, x, y = torch.ones(2, requires_grad=True), torch.ones(2), torch.ones(2)
    write = prepare(x, y)
    # Often enough to take every quicker path.
    for _ in range(12):
        from_read, from_written = (weight * x).sum(), (weight * y).sum()
        write()
        assert torch.autograd.grad(from_read, weight)[0].tolist() == [1, 1]
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            from_written.backward()


USES = {
    "read": lambda tensor, plain: scale.over(2)(2.0, tensor, plain),
    "written": lambda tensor, plain: scale.over(2)(2.0, plain, tensor),
    "record": lambda tensor, plain: scale_pair.over(2)((Pair(tensor, plain),)),
    "asarray": lambda tensor, plain: accel.asarray(tensor),
    "asarray elsewhere": lambda tensor, plain: accel.asarray(tensor, backend="numpy"),
    "shared": lambda tensor, plain: shared(tensor),
    "dlpack": lambda tensor, plain: xp.from_dlpack(tensor),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_tensor_that_needs_a_gradient_is_refused_in_grad_mode(torch, use):
    leaf, plain = torch.ones(2, requires_grad=True), torch.ones(2)
    with torch.no_grad():
        use(leaf, plain)
    use(leaf.detach(), plain)
    before = leaf.tolist(), plain.tolist()
    with torch.autograd.forward_ad.dual_level():
        for tensor in (leaf, leaf * 2, torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2))):
            with pytest.raises(TypeError, match=r"needs a gradient.*detach"):
                use(tensor, plain)
    assert (leaf.tolist(), plain.tolist()) == before


def test_kernels_serve_an_autograd_function_and_inference(torch):
    def tripled(x):
        scale.over(2)(3.0, x, y := torch.empty(2, device=x.device))
        return y

    class Triple(torch.autograd.Function):
        forward = backward = jvp = staticmethod(lambda context, x: tripled(x))

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    (Triple.apply(x) ** 2).sum().backward()
    assert x.grad.tolist() == [18, 36]
    with torch.autograd.forward_ad.dual_level():
        dual = Triple.apply(torch.autograd.forward_ad.make_dual(torch.ones(2), x.detach()))
        assert torch.autograd.forward_ad.unpack_dual(dual).tangent.tolist() == [3, 6]
    with torch.inference_mode():
        assert tripled(x).tolist() == [3, 6]


@accel.kernel
def guarded_root(a: float, x: Array, y: Array) -> None:
    i = accel.global_id(0)
    if x[i] > 0:
        y[i] = a * math.sqrt(x[i])


@pytest.fixture
def jax(backend):
    if not backend.name.startswith("jax"):
        pytest.skip(f"JAX's arrays do not live on {backend.name}")
    import jax

    return jax


def roots(a, x):
    return guarded_root.over(2).functional(a, x, abs(x) * 0)[0]


def test_jax_differentiates_a_kernel_by_its_adjoint_and_only_in_reverse(jax):
    x = jax.numpy.array([-1.0, 4.0])

    def total(x):
        return roots(1.0, x).sum()

    def scanned(x):
        return jax.lax.scan(lambda x, _: (roots(1.0, x), None), x, length=2)[0].sum()

    for derivative in (
        jax.grad(total),
        jax.jit(jax.grad(total)),
        jax.grad(jax.jit(total)),
        lambda x: jax.grad(lambda rows: jax.vmap(total)(rows).sum())(x[None])[0],
    ):
        assert derivative(x).tolist() == [0, 0.25]
    assert jax.grad(scanned)(x).tolist() == pytest.approx([0, 4**-0.75 / 4])
    assert jax.grad(lambda a: roots(a, x).sum())(1.0) == 2
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jacfwd(total)(x)


def test_jax_differentiates_around_a_kernel(jax):
    x = jax.numpy.array([-1.0, 4.0])
    own = jax.custom_vjp(lambda x: roots(1.0, x))
    own.defvjp(lambda x: (own(x), x), lambda x, slope: (slope * roots(0.5, 1 / x),))
    for wrap in (lambda f: f, jax.jit):
        assert jax.grad(wrap(lambda w: (w * roots(1.0, jax.lax.stop_gradient(w))).sum()))(x).tolist() == [0, 2]
        assert jax.grad(wrap(lambda w, x: (w * roots(1.0, x)).sum()))(x, x).tolist() == [0, 2]
        assert jax.grad(wrap(lambda x: own(x).sum()))(x).tolist() == [0, 0.25]
