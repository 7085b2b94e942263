"""What reading and writing an .lm file share, and checked access to its HDF5 in a child process."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

import accel

from .. import _worker
from .._extras import require
from .._files import FilePath, file_errors, named
from . import _journal
from ._model import Model
from ._share import Band

# Version 2 adds events and outputs. A run that has neither is still of version 1.
VERSION = 2
# Lattice Microbes opens only files that begin with this block, which HDF5 leaves to its user.
USER_BLOCK = b"LMH5".ljust(512, b"\0")
MAGICS = USER_BLOCK[:4], b"\x89HDF\r\n\x1a\n"
SELF_REACTION = 3
REPLICATES = 2**16
_MOST_BYTES = 1 << 34
# HDF5 makes up the values that were never written. Deflate packs 1,032 bytes into one at best.
_MOST_PACKING, _FREE_BYTES = 1100, 1 << 22


class Frame(NamedTuple):
    """All that a restart needs."""

    model: Model
    seed: int
    replicate: int
    batched: bool
    step: int
    counters: NDArray[np.int64]  # [member, counter]
    # In order, and to be gone through once.
    bands: Iterable[Band]

    @property
    def members(self) -> int:
        return len(self.counters)


def hdf5() -> Any:
    return require("h5py", "an .lm file")


def run_name(replicate: int) -> str:
    return f"Simulations/{replicate + 1:07}"


def whole_volume_constant(propensity: float, order: int, sites: int) -> float:
    return propensity * float(sites) ** (1 - order)


@contextlib.contextmanager
def faults_named(path: FilePath) -> Iterator[None]:
    try:
        with named(path):
            yield
    except accel.InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, IndexError, AttributeError) as error:
        raise accel.InputError(f"this is not a sound .lm file: {error}", path) from error


def read(path: FilePath, reader: Callable[..., _worker.Result], *arguments: Any) -> _worker.Result:
    """What `reader(file, *arguments)` gives in the child process, where all readers run."""
    hdf5()
    _journal.recover(path)
    with named(path):
        # The child has another working folder, and another /dev/stdin.
        names = os.path.realpath(path), os.fspath(path)
        return cast(_worker.Result, _worker.call("HDF5", _with_file, *names, reader, arguments))


def _with_file(path: str, name: str, reader: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with file_errors("read", name), open(path, "rb") as stream, faults_named(name), hdf5().File(stream, "r") as file:
        if "accel" in file and (version := read_number(file, "accel", "formatVersion")) not in (1, VERSION):
            raise accel.InputError(f"its /accel has the format version {version}, and this accel reads 1 to {VERSION}")
        return reader(file, *arguments)


def _attribute(file: Any, group: str, name: str, default: Any = None) -> Any:
    value = file[group].attrs.get(name, default) if group in file else default
    if value is None:
        raise accel.InputError(f"the attribute {name} of /{group} is missing")
    value = np.asarray(value).item()
    return value.decode() if isinstance(value, bytes) else value


def read_number(file: Any, group: str, name: str, default: Any = None) -> Any:
    value = _attribute(file, group, name, default)
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        raise accel.InputError(f"the attribute {name} of /{group} must be a number, not {value!r}") from None


def read_text(file: Any, group: str, name: str) -> str:
    if not isinstance(value := _attribute(file, group, name, ""), str):
        raise accel.InputError(f"the attribute {name} of /{group} must be text, not {value!r}")
    return value


def checked_dataset(file: Any, name: str, *shape: int | None, kinds: str = "iu") -> Any:
    """None in `shape` takes any length."""
    if getattr(dataset := file.get(name), "shape", None) is None:
        raise accel.InputError(f"the dataset /{name} is missing")
    if len(dataset.shape) != len(shape) or any(a not in (b, None) for a, b in zip(shape, dataset.shape, strict=True)):
        wanted = " x ".join("any" if length is None else str(length) for length in shape)
        raise accel.InputError(f"/{name} has the shape {dataset.shape}, but the model needs {wanted}")
    if dataset.dtype.kind not in kinds:
        raise accel.InputError(f"/{name} cannot hold values of the type {dataset.dtype}")
    if dataset.external or dataset.is_virtual:
        raise accel.InputError(f"/{name} keeps its values in other files; copy them in with h5repack")
    if dataset.nbytes > max(_FREE_BYTES, _MOST_PACKING * (stored := dataset.id.get_storage_size())):
        raise accel.InputError(f"/{name} has the shape {dataset.shape}, but only {stored:,} bytes of it were written")
    _worker.allow(0)
    return dataset


def read_array(
    file: Any, name: str, *shape: int | None, kinds: str = "iu", planes: slice | None = None
) -> NDArray[Any]:
    """`planes` takes only some of the third axis."""
    dataset = checked_dataset(file, name, *shape, kinds=kinds)
    size = dataset.nbytes if planes is None else dataset.nbytes // dataset.shape[2] * (planes.stop - planes.start)
    if size > _MOST_BYTES:
        raise accel.InputError(f"/{name} unpacks to more than the limit of {_MOST_BYTES:,} bytes")
    _worker.allow(size)
    return np.asarray(dataset[()] if planes is None else dataset[:, :, planes])
