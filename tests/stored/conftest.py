import gzip
import shutil
from pathlib import Path

import pytest

import accel


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    """Tests work in a copy of this folder, on the one backend that every machine has."""
    shutil.copytree(Path(__file__).parent, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("rdme/*.gz"):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
    monkeypatch.chdir(tmp_path)
    with accel.use("numpy"):
        yield


@pytest.fixture
def command(run_accel):
    """Gives the exit status of a command line."""
    return lambda line: run_accel(*line.split(), "--backend", "numpy")[0] or 0
