"""The kernel that a backend must build and run before it counts as available."""

from __future__ import annotations

import numpy as np

from .._arrays.allocation import allocate
from .._arrays.array import Array
from .._base.dtypes import INT32
from .._base.errors import BackendUnavailableError
from .._language.intrinsics import global_id
from .._runtime import selection
from .._runtime.queues import Queue
from .kernel import kernel


@kernel
def square(values: Array) -> None:
    i = global_id(0)
    values[i] *= values[i]


def probe(queue: Queue) -> None:
    values = allocate(queue, (5,), INT32)
    queue.upload(values._buffer, 0, np.arange(5, dtype=INT32))
    square.over(5)(values)
    if values.to_numpy().tolist() != [0, 1, 4, 9, 16]:
        raise BackendUnavailableError("A test kernel ran, but gave a wrong answer")


selection.probes.append(probe)
