"""Launches the kernels of the primitives, in the forms for a GPU and for a CPU."""

import numpy as np

import accel
from accel import primitives, xp
from accel.primitives import _histogram, _scan, _sort
from accel.primitives._radix import Pairs

FOLDERS = ["accel/primitives"]


def run():
    keys = accel.asarray(np.arange(8200, dtype=np.int32) * 7919 % 100)
    out = xp.empty(8200, dtype=xp.int32)
    for together, count in ((True, 8200), (False, 20)):
        _scan.scan_by_kernels(_scan.Scan("sum", np.int32, False, False), keys[:count], out[:count], together)
        count = min(count, 300)
        target = Pairs(out[:count], out[512 : 512 + count])
        _sort.sort_by_kernels(Pairs(keys[:count], None), target, _sort.Order(7), together)
    totals = xp.empty((1, 2), dtype=xp.int32)
    _scan.total_spans_serially.over((2, 1), group=(1, 1))(_scan.Scan("sum", np.int32, False, False), keys, totals, 8)
    primitives.compact(keys[:20], keys[:20])
    counts = primitives.histogram(keys[:20], 100)
    _histogram.count_in_groups.over(groups=2, group=256)(keys[:600], counts, None, 128)
    primitives.reduce_segments(keys[:100], accel.asarray([0, 3, 100]))
    primitives.random_integers(0, 10, 8, seed=1)
