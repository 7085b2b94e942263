"""Runs one benchmark in this process, and writes what it finds to a file, a line of JSON at a time."""

from __future__ import annotations

import importlib
import json
import sys
from typing import Any

from ._measure import Bench


def main(function: str, backends: str, size: str, output: str = "/dev/stdout") -> None:
    module, _, name = function.partition(":")
    with open(output, "a", encoding="utf-8") as file:

        def emit(event: dict[str, Any]) -> None:
            print(json.dumps(event), file=file, flush=True)

        getattr(importlib.import_module(module), name)(Bench(backends.split(","), size == "quick", emit))


if __name__ == "__main__":
    main(*sys.argv[1:])
