"""What the algorithms share when they run on several ranks. With a `comm` of None each does the plain thing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import accel

Item = TypeVar("Item")
Result = TypeVar("Result")

_TAG = 31000


def choose_backend(spec: Any, comm: Any) -> accel.Backend:
    """Each rank's own device. It also arranges that an uncaught exception ends the job."""
    return accel.get_backend(spec) if comm is None else accel.distributed.rank_backend(spec, comm)


def on_first(comm: Any, work: Callable[[], Result]) -> Result:
    """Only rank 0 does the work, such as reading a file. All get its result, or its AccelError."""
    if comm is None:
        return work()
    outcome: Any = None
    if comm.rank == 0:
        try:
            outcome = work(), None
        except accel.AccelError as error:
            outcome = None, error
    result: Result
    result, failure = comm.bcast(outcome)
    if failure is not None:
        raise failure
    return result


@contextlib.contextmanager
def together(comm: Any) -> Iterator[None]:
    """For a block with no messages in it: an AccelError on any rank is raised on all, so that none waits for ever."""
    failure = None
    try:
        yield
    except accel.AccelError as error:
        failure = error
    for found in [failure] if comm is None else comm.allgather(failure):
        if found is not None:
            raise found


def share_out(comm: Any, items: NDArray[Any], work: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    """Every rank gets `work(items)`, a row for each item. Items are dealt round-robin, as neighbours cost alike."""
    if comm is None:
        return work(items)
    with together(comm):
        own = work(items[comm.rank :: comm.size]) if comm.rank < len(items) else None
    parts = comm.allgather(own)[: len(items)]
    whole = np.empty((len(items), *parts[0].shape[1:]), parts[0].dtype)
    for rank, part in enumerate(parts):
        whole[rank :: comm.size] = part
    return whole


def collect(comm: Any, items: Iterable[Item], consume: Callable[[Iterator[Item]], Result]) -> Result:
    """Rank 0 consumes all ranks' items, in the order of the ranks, and holds one at a time. All get the result."""
    if comm is None:
        return consume(iter(items))

    def arriving() -> Iterator[Item]:
        yield from items
        for rank in range(1, comm.size):
            while message := comm.recv(source=rank, tag=_TAG):
                yield message[0]

    def work() -> Result:
        stream = arriving()
        try:
            return consume(stream)
        finally:
            # The others wait until they have been heard.
            for _ in stream:
                pass

    if comm.rank:
        for item in items:
            comm.ssend([item], 0, _TAG)
        comm.ssend([], 0, _TAG)
    return on_first(comm, work)
