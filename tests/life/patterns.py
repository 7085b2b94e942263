import contextlib
import tempfile
from pathlib import Path

from accel.algorithms.life._readers import read


def parse(data, file="pattern", ignore_rule=False):
    """The pattern of a file with these bytes."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path(file).write_bytes(data)
        return read(file, ignore_rule)
