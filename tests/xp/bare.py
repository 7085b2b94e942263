"""Reaches the core's own kernels on any backend."""

import contextlib
import dataclasses
from unittest import mock

from accel import _copying
from accel.protocol import Backend
from accel.xp import _operands, _shortcuts

_PROTOCOL = [name for name in vars(Backend) if not name.startswith("_")] + ["name", "dialect", "native_queue"]


class Bare:
    """A backend without its library. With `gpu`, the kernels that are meant for GPUs are chosen."""

    def __init__(self, backend, gpu=False, without=()):
        backend = getattr(backend, "backend", backend)
        for name in (*_PROTOCOL, "address", "offset_buffer", "finds_faults"):
            if hasattr(backend, name):
                setattr(self, name, getattr(backend, name))
        capabilities = (backend.device.capabilities | ({"gpu"} if gpu else set())) - set(without)
        self.device = dataclasses.replace(backend.device, capabilities=capabilities)


@contextlib.contextmanager
def all_arrays_large():
    with (
        mock.patch.object(_copying, "SMALL", 1),
        mock.patch.object(_operands, "SHORT_ROW", 0),
        mock.patch.dict(_shortcuts.known, clear=True),
    ):
        yield
