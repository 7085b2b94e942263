"""Runs PySAT's CaDiCaL beside the device. It holds Python's lock and cannot be interrupted, so it gets a process."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ._engine import Goal
from ._formula import Formula, decode


def is_installed() -> bool:
    # A program that embeds Python, or is frozen with it, may have no interpreter to start.
    return bool(sys.executable) and not hasattr(sys, "frozen") and importlib.util.find_spec("pysat") is not None


class Cadical:
    """Whatever goes wrong with the process, there is only no answer, and the device goes on."""

    name = "cadical"

    def __init__(self, formula: Formula, goal: Goal) -> None:
        self._formula, self._goal = formula, goal
        self._process: subprocess.Popen[bytes] | None = None
        self._answer: IO[bytes] | None = None
        self._started = self.refuted = False
        self.model: NDArray[np.bool_] | None = None

    def start(self) -> None:
        if self._started:
            return
        self._started, formula = True, self._formula
        # -P keeps this package's own modules off the path. The script imports nothing of accel, and so starts quickly.
        command = [sys.executable, "-P", str(Path(__file__).with_name("_cadical_process.py")), str(os.getpid())]
        with contextlib.suppress(OSError), tempfile.TemporaryFile() as question:
            head = [formula.variables, len(formula), self._goal is Goal.FIRST]
            question.write(np.concatenate([head, formula._starts, decode(formula._codes)], dtype=np.intc).data)
            question.seek(0)
            self._answer = tempfile.TemporaryFile()  # noqa: SIM115  `close` closes it.
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
            self._process = subprocess.Popen(
                command, stdin=question, stdout=self._answer, stderr=subprocess.DEVNULL, env=environment
            )

    def wait(self, seconds: float = 0) -> bool:
        """Whether it has an answer, after at most so long. A model does not answer a count, but a refutation does."""
        if self._process and self._answer:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = self._process.wait(seconds)
                self._answer.seek(0)
                values = np.frombuffer(self._answer.read(), np.bool_)
                self.close()
                self.refuted = status == 20
                if status == 10 and self._goal is not Goal.COUNT and len(values) == self._formula.variables:
                    self.model = values
        return self.refuted or self.model is not None

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        if self._answer:
            self._answer.close()
        self._process = self._answer = None
