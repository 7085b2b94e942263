"""Keeping the time of the kernels apart from that of the transfers."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Literal

import accel


class Stopwatch:
    def __init__(self, backend: accel.Backend) -> None:
        self.backend = backend
        self.seconds = {"device": 0.0, "transfer": 0.0}

    @contextlib.contextmanager
    def timing(self, account: Literal["device", "transfer"]) -> Iterator[None]:
        """Charges the block, and the work that it has queued."""
        start = time.perf_counter()
        yield
        self.backend.synchronize()
        self.seconds[account] += time.perf_counter() - start
