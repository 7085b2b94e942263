"""Give the readers damaged files, under limits of time and memory. Exits with 1 if there are faults. Linux only.

Each kind of fault is saved with its shortest input. Inputs that earlier runs saved are tried again, and deleted once
they pass, so `--minutes 0` checks a mend.
"""

import argparse
import contextlib
import math
import os
import sys
import tempfile
from pathlib import Path


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="a name from tests/fuzz/targets.py; default: all")
    parser.add_argument("--minutes", type=float, default=1, help="for each target; default: 1")
    parser.add_argument("--inputs", type=int, default=math.inf, help="stop a target after so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--blind", action="store_true", help="without Atheris's coverage; a seed then repeats a run")
    parser.add_argument("--seconds", type=float, default=3, help="the CPU time that an input may take; default: 3")
    parser.add_argument("--memory", type=int, default=512, help="the MiB that inputs may take; default: 512")
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir(), "accel-fuzz"), help="%(default)s")
    return parser, parser.parse_args()


def instrumented(parser):
    try:
        import atheris
    except ImportError:
        parser.error("run `pip install atheris`, or pass --blind")
    return atheris.instrument_imports(include=["accel.algorithms"])


def main():
    parser, options = parse_arguments()
    with contextlib.nullcontext() if options.blind else instrumented(parser):
        from .campaign import Campaign
        from .targets import TARGETS
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)!r}; choose from {', '.join(TARGETS)}")
    failed = False
    for name in options.targets or TARGETS:
        TARGETS[name].prepare()
        campaign = Campaign(TARGETS[name], options.out / name, options.seconds, options.memory)
        # A mended input would stand in the place of a longer one that dies in the same way.
        for path in campaign.saved():
            campaign.review(path)
        before = sum(os.times()[2:4])
        campaign.run(options.seed, options.minutes, options.inputs, not options.blind)
        spent = sum(os.times()[2:4]) - before
        faults = dict(filter(None, map(campaign.review, campaign.saved())))
        print(f"{name}: {campaign.tried.value:,} inputs in {spent:.0f} CPU-seconds, {len(faults)} kinds of fault")
        for kind, detail in faults.items():
            path = campaign.faults / f"{kind}.input"
            print(f"  {path}\n    {path.read_bytes()[:300]!r}\n    {detail.strip().rpartition(chr(10))[2][:200]}")
        sys.stdout.flush()
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
