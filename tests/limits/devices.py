"""Backends whose devices have limits imposed on them."""

import dataclasses
import functools
import re
from unittest import mock

import pytest

import accel
from accel import dialects
from accel.protocol import Device
from tests.xp.bare import Bare

LEAST = {"max_group_size": 64, "shared_memory": 16 * 1024}
# The capabilities of each kind of device that the libraries and algorithms tell apart.
KINDS = {"gpu": {"gpu"}, "plain": set(), "simd": {"simd"}}


@functools.cache
def limited(backend, kind, keep=None, **limits):
    """Without float64, 64-bit atomics and an array library. `keep` is a capability to leave it all the same."""
    if backend.dialect is None:
        pytest.skip("this backend runs no C, and so has no limits to fit")
    bare = Bare(backend)
    limits = {name: min(value, getattr(bare.device, name) or value) for name, value in (LEAST | limits).items()}
    bare.device = dataclasses.replace(bare.device, capabilities=frozenset(KINDS[kind] | {keep} - {None}), **limits)
    operations = {
        name: text for name, text in bare.dialect.operations.items() if not re.fullmatch(r"atomic_\w+\.\w+64", name)
    }
    bare.dialect = dataclasses.replace(bare.dialect, operations=operations)
    return accel.get_backend(bare)


class Dry:
    """A GPU that runs nothing and has no memory. It lists the name and the groups of each launch."""

    name, native_queue = "dry", None

    def __init__(self, compute_units, *capabilities):
        self.dialect, self.launches = dataclasses.replace(dialects.cuda(90), offset_buffers=True), []
        capabilities = frozenset({"gpu", "float64", "int64_atomics", "subgroups", *capabilities})
        self.device = Device("dry", "", "", 1 << 36, 1 << 36, 1024, 227 * 1024, compute_units, capabilities)

    def allocate(self, *arguments):
        return mock.NonCallableMock(spec=())

    offset_buffer = allocate

    def upload(self, *arguments):
        pass

    copy = synchronize = upload

    def download(self, buffer, offset, out):
        out[...] = 0
        return self.event()

    def compile(self, program):
        return program

    def launch(self, program, groups, arguments):
        self.launches.append((program.name, groups))

    def event(self):
        return mock.Mock()
