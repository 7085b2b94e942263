"""Runs one benchmark in this process, and writes what it finds to a file, a line of JSON at a time."""

from __future__ import annotations

import json
import pkgutil
import sys
from typing import Any

from ._measure import Bench, Mode, WrongResult

# The name to show, by module.
LIBRARIES = {
    "numpy": "NumPy",
    "cupy": "CuPy",
    "torch": "PyTorch",
    "pyopencl": "PyOpenCL",
    "jax": "JAX",
    "numba": "Numba",
    "warp": "Warp",
    "taichi": "Taichi",
    "pysat": "python-sat",
    "ecell4_base": "E-Cell4",
}


def versions() -> dict[str, str]:
    """Of the libraries that this process has used."""
    found = {name: getattr(sys.modules.get(module), "__version__", None) for module, name in LIBRARIES.items()}
    return {name: each if isinstance(each, str) else ".".join(map(str, each)) for name, each in found.items() if each}


def main(function: str, backends: str, mode: Mode, output: str = "/dev/stdout") -> None:
    with open(output, "a", encoding="utf-8") as file:

        def emit(event: dict[str, Any]) -> None:
            print(json.dumps(event), file=file, flush=True)

        try:
            pkgutil.resolve_name(function)(Bench(backends.split(","), mode, emit))
        except WrongResult as error:
            emit({"wrong": str(error)})
            raise
        emit({"versions": versions()})


if __name__ == "__main__":
    main(*sys.argv[1:])
