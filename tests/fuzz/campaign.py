"""A run of many inputs, which goes on after a fault or a crash, and keeps the smallest input of each kind."""

import dataclasses
import multiprocessing
import os
import random
import re
import time
from pathlib import Path

from . import edits
from .targets import Target
from .text import LONGEST
from .trial import Fault, attempt, cap_memory, in_child

_SHRINK_SECONDS = 5


def shrink(data, still_fails, deadline):
    """Drops ever shorter stretches of lines, and then of tokens."""
    for pattern in (rb".*\n|.+", rb"(?s)\w+|.")[: 1 if edits.is_list(data) else 2]:
        parts = re.findall(pattern, data)
        size = len(parts)
        while size := size // 2 if size > 3 else max(size - 1, 0):
            start = int(edits.is_list(data))
            while start < len(parts) and time.monotonic() < deadline:
                rest = parts[:start] + parts[start + size :]
                parts, start = (rest, start) if still_fails(b"".join(rest)) else (parts, start + size)
        data = b"".join(parts)
    return data


@dataclasses.dataclass
class Campaign:
    """`folder` gets `faults/`, with an input and a description for each kind, and Atheris's `corpus/`."""

    target: Target
    folder: Path
    seconds: float
    memory: int

    def __post_init__(self):
        self.faults, self._corpus, self._scratch = (self.folder / name for name in ("faults", "corpus", "scratch"))
        for each in (self.faults, self._corpus, self._scratch):
            each.mkdir(parents=True, exist_ok=True)
        self.tried = multiprocessing.RawValue("q", 0)

    def saved(self):
        return sorted(self.faults.glob("*.input"))

    def _record(self, fault, data):
        path = self.faults / f"{fault.kind}.input"
        if not path.exists() or len(data) < path.stat().st_size:
            path.write_bytes(data)
            path.with_suffix(".txt").write_text(fault.detail, errors="backslashreplace")

    def _try(self, data):
        (self._scratch / "current").write_bytes(data)
        self.tried.value += 1
        if fault := attempt(self.target, data, self._scratch, self.seconds):
            self._record(fault, data)

    def _blind(self, seed, deadline, inputs):
        rng = random.Random(seed)
        while self.tried.value < inputs and time.monotonic() < deadline:
            data = rng.choice(self.target.seeds)
            for _ in range(rng.choice([1, 1, 2, 3])):
                data = self.target.mutate(rng, data)
            self._try(data)

    def _guided(self, seed, deadline, inputs):
        import atheris

        def mutate(data, longest, choice):
            rng = random.Random(choice)
            data = data or rng.choice(self.target.seeds)
            # libFuzzer's own mutations know the values that the readers compare with.
            if rng.random() < 0.1 and not edits.is_list(data):
                return atheris.Mutate(data, min(longest, len(data) + 64))
            return self.target.mutate(rng, data)[:longest]

        def test(data):
            if self.tried.value >= inputs or time.monotonic() >= deadline:
                os._exit(0)
            self._try(data)

        for number, data in enumerate(self.target.seeds):
            (self._corpus / f"seed-{number}").write_bytes(data)
        # Time, memory and crashes are watched here, where they do not end the run.
        flags = [
            "timeout=86400",
            "rss_limit_mb=0",
            *(f"handle_{name}=0" for name in ("segv", "bus", "abrt", "fpe", "ill")),
        ]
        flags += [f"seed={seed + 1}", f"max_len={LONGEST}", "entropic_scale_per_exec_time=1", "mutate_depth=3"]
        # Spliced bytes would be no list of edits.
        flags.append("cross_over=0")
        flags.append(f"artifact_prefix={self._scratch}/")
        os.dup2(os.open(self.folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        atheris.Setup(["fuzz", str(self._corpus), *(f"-{flag}" for flag in flags)], test, custom_mutator=mutate)
        atheris.Fuzz()

    def _capped(self, work):
        return in_child(lambda: cap_memory(self.memory) or work())

    def run(self, seed, minutes, inputs, guided):
        deadline, loop = time.monotonic() + 60 * minutes, self._guided if guided else self._blind
        while self.tried.value < inputs and time.monotonic() < deadline:
            before = self.tried.value
            if fault := self._capped(lambda: loop(seed + self.tried.value, deadline, inputs)):
                if self.tried.value == before:
                    raise RuntimeError(f"the fuzzer cannot start: {fault.kind}")
                self._record(fault, (self._scratch / "current").read_bytes())

    def replay(self, data) -> Fault | None:
        return self._capped(lambda: attempt(self.target, data, self._scratch, self.seconds))

    def review(self, path):
        """Shrink a saved input that still fails, or delete one that does not. Returns its fault."""
        data = path.read_bytes()
        fault = self.replay(data)
        path.unlink()
        path.with_suffix(".txt").unlink(missing_ok=True)
        if fault and not fault.kind.startswith(("TooSlow", "died-SIGXCPU")):
            deadline = time.monotonic() + _SHRINK_SECONDS
            data = shrink(data, lambda part: (self.replay(part) or Fault("")).kind == fault.kind, deadline)
        if fault:
            self._record(fault, data)
        else:
            print(f"passes now: {path.stem}")
        return fault
