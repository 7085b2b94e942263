"""A user's own OpenCL queue or CUDA stream, and their own arrays."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest

import accel
from accel import Array, xp

COUNT = 1 << 18


class Library(NamedTuple):
    queue: Any
    new_queue: Callable[[], Any]
    # Another Python object for the same queue.
    alias: Any
    upload: Callable[[Any], Any]


@accel.kernel
def triple(x: Array) -> None:
    x[accel.global_id(0)] *= 3


def require(name):
    try:
        return accel.get_backend(name)
    except accel.BackendUnavailableError as error:
        pytest.skip(str(error))


def opencl_context():
    device = require("opencl").native_queue.device
    import pyopencl

    return pyopencl, pyopencl.Context([device])


@contextlib.contextmanager
def with_opencl():
    cl, context = opencl_context()
    from pyopencl.array import to_device

    queue = cl.CommandQueue(context)
    alias = cl.CommandQueue.from_int_ptr(queue.int_ptr)
    yield Library(queue, lambda: cl.CommandQueue(context), alias, lambda data: to_device(queue, data))


@contextlib.contextmanager
def with_cupy():
    require("cupy")
    import cupy

    # A stream that does not take turns with the default one, so that work on the wrong stream would show.
    with cupy.cuda.Stream(non_blocking=True) as stream:
        alias = cupy.cuda.Stream.from_external(stream)
        yield Library(stream, lambda: cupy.cuda.Stream(non_blocking=True), alias, cupy.asarray)


@pytest.fixture(params=[with_opencl, with_cupy], ids=["opencl", "cupy"])
def library(request):
    with request.param() as library:
        yield library


def test_the_backend_works_on_the_given_queue(library):
    with accel.use(library.queue):
        x = xp.arange(5, dtype=xp.int32)
    triple.over(5)(x)
    assert x.backend.native_queue is library.queue
    assert x.backend is not accel.get_backend(x.backend.name)
    assert x.to_numpy().tolist() == [0, 3, 6, 9, 12]


def test_each_queue_has_one_backend(library):
    backend = accel.get_backend(library.queue)
    assert accel.get_backend(library.queue) is backend
    assert accel.get_backend(library.alias) is backend
    assert accel.get_backend(library.new_queue()) is not backend


@pytest.mark.parametrize("name", ["opencl", "cupy"])
def test_a_backends_own_queue_gives_that_backend(name):
    backend = require(name)
    assert accel.get_backend(backend.native_queue) is backend


def test_the_users_array_is_shared_and_work_keeps_its_order(library):
    expected = np.arange(COUNT, dtype=np.uint32)
    theirs = library.upload(expected)
    ours = accel.asarray(theirs, backend=library.queue, copy=False)
    for _ in range(20):
        theirs += np.uint32(1)
        triple.over(COUNT)(ours)
        expected = (expected + 1) * 3
    np.testing.assert_array_equal(theirs.get(), expected)


def test_accels_array_is_shared_and_work_keeps_its_order(library):
    expected = np.arange(COUNT, dtype=np.uint32)
    ours = accel.asarray(expected, backend=library.queue)
    theirs = ours.native
    for _ in range(20):
        triple.over(COUNT)(ours)
        theirs += np.uint32(1)
        expected = expected * 3 + 1
    np.testing.assert_array_equal(ours.to_numpy(), expected)


def test_a_view_of_the_users_array_is_shared(library):
    expected = np.arange(20, dtype=np.uint32)
    theirs = library.upload(expected)
    triple.over(5)(accel.asarray(theirs[3:13:2], backend=library.queue, copy=False))
    expected[3:13:2] *= 3
    np.testing.assert_array_equal(theirs.get(), expected)


def test_a_copy_is_not_shared(library):
    theirs = library.upload(np.ones(5, np.uint32))
    ours = accel.asarray(theirs, backend=library.queue, copy=True)
    triple.over(5)(ours)
    assert (ours.to_numpy().tolist(), theirs.get().tolist()) == ([3] * 5, [1] * 5)


def test_an_array_of_another_context_cannot_be_shared():
    with with_opencl() as library, pytest.raises(ValueError, match="without a copy"):
        accel.asarray(library.upload(np.ones(5, np.uint32)), backend="opencl", copy=False)


def test_an_out_of_order_queue_is_refused():
    cl, context = opencl_context()
    out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if not context.devices[0].queue_properties & out_of_order:
        pytest.skip("this device has no out-of-order queues")
    with pytest.raises(accel.BackendUnavailableError, match="out of order"):
        accel.get_backend(cl.CommandQueue(context, properties=out_of_order))


def test_what_is_no_queue_is_refused():
    with pytest.raises(accel.BackendUnavailableError, match="or a CUDA stream, not by a float"):
        accel.get_backend(1.5)
