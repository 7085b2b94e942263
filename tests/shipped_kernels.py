"""Launches every kernel that accel ships, on the default backend: python -m tests.shipped_kernels [WORKLOAD...]

Each module in workloads/ has a tiny `run()`, which launches all kernels in the files or folders of its `FOLDERS`.
"""

import argparse
import contextlib
import importlib.util
import sys
from pathlib import Path
from unittest import mock

import accel
from accel._compiler.variants import Target
from accel._launch import compiling, translating

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = sorted(path.stem for path in (ROOT / "tests" / "workloads").glob("*.py"))


def example(name):
    key = f"shipped_{name}"
    if key not in sys.modules:
        spec = importlib.util.spec_from_file_location(key, ROOT / "examples" / f"{name}.py")
        sys.modules[key] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[key])
    return sys.modules[key]


@contextlib.contextmanager
def recording():
    """Collects the kernel's compiler, the grid and arguments of each compilation."""
    launches, find = [], compiling.Compiler._artifact

    def record(*launch):
        launches.append(launch[:3])
        return find(*launch)

    with mock.patch.object(compiling.Compiler, "_artifact", record):
        yield launches


def specialised(launch, dialect):
    """One of those, as it would be for another dialect."""
    compiler, grid, arguments = launch
    variant, witnesses = compiler._variant(grid, arguments), [arguments.integers(grid)]
    return translating._translate(compiler.definition, variant, Target(dialect), arguments, witnesses)[0]


def workload(name):
    return importlib.import_module(f"tests.workloads.{name}")


def run(*names):
    for name in names:
        workload(name).run()
    accel.get_backend().synchronize()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--code", action="store_true", help="also print the CUDA and OpenCL of each kernel")
    accel.add_backend_argument(parser)
    options = parser.parse_args()
    with recording() as launches:
        run(*options.workloads)
    if options.code:
        print(
            *(compiling.Compiler.code(*launch, language) for launch in launches for language in ("cuda", "opencl")),
            sep="\n",
        )
    print(f"finished on {accel.get_backend().device.name}")


if __name__ == "__main__":
    main()
