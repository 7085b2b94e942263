"""Launches the kernels of the core and of the command line."""

import accel
from accel import xp
from accel._cli import demo
from accel._launch import probe
from accel.testing import _samples, conformance

FOLDERS = ["accel/_cli", "accel/testing", "accel/_launch/probe.py"]


def run():
    probe.probe(accel.get_backend())
    demo.mandelbrot.over((6, 8))(xp.empty((6, 8), dtype=xp.int32), 8)
    demo.total_runs.over(64, group=64)(xp.ones(64, dtype=xp.int32))
    for name in ("thread ids", "integers", "float32", "bits", "memories and barriers", "subgroups", "atomics"):
        _samples.SAMPLES[name][0]()
    _samples._look_up.over(1)(xp.zeros(1, dtype=xp.int32), xp.zeros(1, dtype=xp.int32))
    values = xp.empty(128, dtype=xp.int32)
    conformance._set.over(128)(values, 1)
    conformance._add.over(128)(values, 2)
    conformance._reverse_groups.over(128, group=64)(values, xp.zeros(1, dtype=xp.int32))
    conformance._record_ids.over((2, 3, 4), group=(1, 3, 2))(xp.empty((6, 2, 3, 4), dtype=xp.int32))
