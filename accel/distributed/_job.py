"""The ranks of a job, and the device of each."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any

import numpy as np

from .._arrays.array import Array
from .._base.errors import BackendUnavailableError
from .._runtime import defaults, selection
from ..protocol import Backend
from . import _failure

_CURE = "It is accel's extra 'mpi': run `pip install mpi4py`, and `pip install mpich` if this machine has no MPI"
# What launchers set. If MPI then finds one rank, mpi4py has loaded another library than the launcher's.
_SIZES = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"


def _tasks_of_srun() -> str:
    """How many copies of this process srun has started. Not SLURM_NTASKS, which a whole batch script has too."""
    # An mpiexec may start its own helpers through srun, and its ranks inherit their count.
    return "1" if any(name in os.environ for name in _SIZES) else os.environ.get("SLURM_STEP_NUM_TASKS", "1")


@functools.cache
def library() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = "mpi4py is not installed" if isinstance(error, ModuleNotFoundError) else "mpi4py finds no MPI library"
        raise BackendUnavailableError(f"Running on several ranks needs MPI, and {cause}. {_CURE}.") from error
    if MPI.COMM_WORLD.size == 1 and any(os.environ.get(name, "1") != "1" for name in _SIZES):
        raise BackendUnavailableError(
            f"Each rank finds itself alone: mpi4py has loaded {MPI.get_vendor()[0]}, and the launcher is another "
            "MPI's. Use the mpiexec that belongs to that library."
        )
    if MPI.COMM_WORLD.size == 1 and (tasks := _tasks_of_srun()) != "1":
        raise BackendUnavailableError(
            f"srun has started {tasks} tasks, but each finds itself alone, and all would write the same files: "
            f"mpi4py has loaded {MPI.get_vendor()[0]}, which got no PMI from Slurm. Give srun the --mpi= that suits "
            "that library, such as pmix or pmi2 (`srun --mpi=list` shows them), or use the library's own mpiexec."
        )
    _failure.watch(MPI.COMM_WORLD)
    return MPI


def world() -> Any:
    """mpi4py's COMM_WORLD. From here on, an exception that nothing catches on any rank ends the whole job."""
    return library().COMM_WORLD


def communicator(comm: Any) -> Any:
    """Checked, and with the same care for failures as `world`."""
    if comm is not None and not isinstance(comm, library().Intracomm):
        raise TypeError(f"comm must be an mpi4py communicator, such as distributed.world(), not {comm!r}")
    return world() if comm is None else comm


def _share_cores(node: Any) -> None:
    """Ranks that the launcher has not bound to cores of their own would each start a thread for every core."""
    cores = importlib.import_module("accel.backends._host").cores
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    os.environ.setdefault("ACCEL_NUM_THREADS", str(max(cores() // node.allgather(allowed).count(allowed), 1)))


def rank_backend(spec: Any = None, comm: Any = None) -> Backend:
    """As `accel.get_backend`, but ranks on one machine take its GPUs in turn, and share its cores.

    A spec that names a device, such as "cupy:1", is left as it is. Ranks may give different specs.
    """
    comm = communicator(comm)
    node = comm.Split_type(library().COMM_TYPE_SHARED, comm.rank)
    try:
        _share_cores(node)
        place = node.rank
    finally:
        node.Free()
    if spec is None and not defaults.current():
        spec = os.environ.get("ACCEL_BACKEND") or None
        # Not the automatic choice itself, which would start every rank on the first GPU as well.
        for name in () if spec else selection.GPU_BACKENDS:
            gpus = selection.gpus_of(name)
            if gpus and not isinstance(found := selection.attempt(f"{name}:{gpus[place % len(gpus)]}"), str):
                return found
    if isinstance(spec, str) and (gpus := selection.gpus_of(spec.strip().lower())):
        spec = f"{spec.strip()}:{gpus[place % len(gpus)]}"
    return selection.get_backend(spec)


def host_backend() -> Backend:
    """A backend that always works and keeps its arrays in the host's memory, for a whole that fits no device."""
    return selection.get_backend("numpy")


def all_reduce(array: Array, operation: str = "sum", comm: Any = None) -> Array:
    """Replace each element by the "sum", "min" or "max" of it over all ranks, and return the array. A NaN wins."""
    if operation not in ("sum", "min", "max"):
        raise ValueError(f"operation must be 'sum', 'min' or 'max', not {operation!r}")
    if not isinstance(array, Array) or array.dtype.kind not in ("iufc" if operation == "sum" else "iuf"):
        raise TypeError(f"the {operation} over ranks needs an accel.Array of numbers, not {array!r}")
    comm, mpi = communicator(comm), library()
    data = np.ascontiguousarray(array.to_numpy())
    # MPI's minimum and maximum keep or drop a NaN by the order in which they compare.
    is_nan = np.isnan(data) if operation != "sum" and data.dtype.kind == "f" else None
    comm.Allreduce(mpi.IN_PLACE, data, getattr(mpi, operation.upper()))
    if is_nan is not None:
        comm.Allreduce(mpi.IN_PLACE, is_nan.view(np.uint8), mpi.BOR)
        data[is_nan] = np.nan
    array[...] = data.reshape(array.shape)
    return array
