"""Calls a function in a new process, for what is fixed when one starts: its threads, its ranks or its imports."""

from __future__ import annotations

import json
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def environment(**settings: str) -> dict[str, str]:
    """This checkout comes first on the path. Python keeps its bytecode, as it does for an installed package."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return kept | {"PYTHONPATH": path} | settings


def program(name: str) -> str | None:
    """A virtual environment need not be activated for its programs to be found."""
    return shutil.which(name, path=os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]))


def call(function: str, *arguments: Any, ranks: int = 0, **settings: str) -> Any:
    """The arguments and the result travel as JSON. Under mpiexec, all ranks but one must return None."""
    launcher = [str(program("mpiexec")), "-n", str(ranks)] if ranks else []
    command = [*launcher, sys.executable, "-m", __name__, function, json.dumps(arguments)]
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL, env=environment(**settings))
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__" and (result := pkgutil.resolve_name(sys.argv[1])(*json.loads(sys.argv[2]))) is not None:
    print(json.dumps(result))
