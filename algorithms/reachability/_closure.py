"""Transitive closures, in place and in short pieces. After any piece, the closure of the paths so far is the whole."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

from .._devices import fitted_group, is_lockstep, is_wide, items_a_launch, items_a_thread, runs
from .._memory import require_room
from . import _condensation, _products, _words
from ._checks import size_text

# A graph of up to so many edges is never squared: the host orders its parts in some hundredths of a second.
_FEW_EDGES = 1 << 16
# While the host deals with one edge, a device makes about so many terms of each of a closure's squarings.
_TERMS_AN_EDGE_ON_A_CPU, _TERMS_AN_EDGE_ON_A_GPU = 3e5, 3e7
# A level with fewer rows is not worth a launch of its own.
_WIDE_LEVEL = 16
# These keep a piece short enough for Ctrl-C.
_MOST_TERMS_ON_A_CPU, _MOST_TERMS_ON_A_GPU, _MOST_WORDS = 2e12, 5e14, 1 << 30
_WORDS_A_DOWNLOAD = 1 << 22
_BAND = 256


@accel.kernel
def add_rows(steps: Array, starts: Array, tasks: tuple[int, int], span: tuple[int, int], rows: Array) -> None:
    """A thread takes one word through the steps of one task, in order; a launch takes a `span` of each task's steps."""
    task, word = accel.global_id()
    task += tasks[0]
    if task < tasks[1] and word < rows.shape[1]:
        first = starts[task]
        for step in range(first + span[0], first + min(starts[task + 1] - first, span[1])):
            rows[steps[step, 0], word] |= rows[steps[step, 1], word]


def check_closure(shape: Sequence[int], backend: accel.Backend, copies: int) -> None:
    if shape[-2] != shape[-1]:
        raise accel.InputError(f"only a square matrix has a closure, and this one is {size_text(shape)}")
    size = 4 * math.prod(shape[:-1]) * _words.row_words(shape[-1])
    require_room(backend, f"The closure of a {size_text(shape)} matrix", [size] * copies)


def _suits_squaring(paths: Array, edges: int) -> bool:
    device, (items, nodes, _) = paths.backend.device, paths.shape
    terms = _TERMS_AN_EDGE_ON_A_GPU if device.supports("gpu") else _TERMS_AN_EDGE_ON_A_CPU
    # The edges, the paths and their square; tensor cores also need both operands in tiles.
    fits = 4 * paths.size * (5 if device.supports("bit_matmul") else 3) <= device.memory
    return fits and edges > max(_FEW_EDGES, items * nodes**3 / terms)


def _by_squaring(paths: Array, entries: int) -> Iterator[None]:
    """Passes over the rows, until one adds nothing. Pass n finds all paths of up to 2**n steps."""
    items, nodes, _ = paths.shape
    terms = _MOST_TERMS_ON_A_GPU if paths.backend.device.supports("gpu") else _MOST_TERMS_ON_A_CPU
    # A band of a stack's rows would not be contiguous.
    height = nodes if items > 1 else max(1, int(terms / (_BAND * nodes**2))) * _BAND
    while True:
        for top in range(0, nodes, height):
            band = paths[:, top : min(top + height, nodes)]
            product = xp.empty_like(band)
            _products.multiply(band, paths, None, False, product)
            _words.join_into.over(band.size)(True, xp.reshape(product, (-1,)), xp.reshape(band, (-1,), copy=False))
            yield
        if entries == (entries := _words.count(paths)):
            return


def _edges(rows: Array, nodes: int) -> NDArray[Any]:
    """Those of a stack make one graph, in which the nodes of all the items are numbered in one run."""
    bands = runs(len(rows), max(1, _WORDS_A_DOWNLOAD // rows.shape[1]))
    edges = np.concatenate([_words.entries(rows[band].to_numpy()) + np.array([band.start, 0]) for band in bands])
    edges[:, 1] += edges[:, 0] // nodes * nodes
    return edges


def _tasks(steps: _condensation.Steps) -> tuple[NDArray[np.intp], list[int]]:
    """Where each task starts among the steps, and where each stage starts among the tasks; both with their end.

    The tasks of a stage are independent. A wide level is a stage, with a task for each row. The narrow levels
    between two such are a stage of one task, so that a long path takes one launch.
    """
    new_level, new_row = (np.diff(each, prepend=-1) != 0 for each in (steps.levels, steps.targets))
    level = np.cumsum(new_level) - 1
    wide = (np.bincount(level, new_level | new_row) >= _WIDE_LEVEL)[level]
    new_stage = new_level & (wide | np.append(True, wide[:-1]))
    starts = np.flatnonzero(new_stage | wide & new_row)
    return np.append(starts, len(level)), [*np.flatnonzero(new_stage[starts]).tolist(), len(starts)]


def _in_order(rows: Array, edges: NDArray[Any]) -> Iterator[None]:
    steps = _condensation.plan(edges[:, 0], edges[:, 1], len(rows))
    if not len(steps.levels):
        return
    backend, device, words = rows.backend, rows.backend.device, rows.shape[1]
    starts, stages = _tasks(steps)
    tables = [accel.asarray(each, accel.int32, backend) for each in (np.stack(steps[1:], axis=1), starts)]
    # On a GPU, small groups spread a lone task over more compute units.
    group = 4 if is_lockstep(device) else fitted_group(device, 32 if is_wide(device) else 128)
    most = min(items_a_launch(device, 4 * words), max(1, _MOST_WORDS // words))
    for first, end in itertools.pairwise(stages):
        for run in runs(end - first, most):
            tasks = first + run.start, first + run.stop
            lengths = np.diff(starts[tasks[0] : tasks[1] + 1])
            # Some devices compile anew for each grid, so a grid has a power of 8 of tasks.
            grid = 8 ** -(-(len(lengths) - 1).bit_length() // 3), -(-words // group) * group
            launch = add_rows.over(grid, group=(1, group))
            # Most stages have a few long tasks among many short ones, which then need not be cut.
            length = most if lengths.sum() <= most else max(1, most // len(lengths))
            for span in runs(int(lengths.max()), min(length, items_a_thread(device))):
                launch(*tables, tasks, (span.start, span.stop), rows)
                yield


def close(
    paths: Array, reflexive: bool, edges: NDArray[Any] | None = None, should_stop: Callable[[], bool] = lambda: False
) -> bool:
    """Turn a stack of square matrices into their closures. Returns False if it was stopped first.

    `edges` are the entries of a single matrix, if the host has them anyway.
    """
    if not paths.size:
        return True
    rows, entries = xp.reshape(paths, (-1, paths.shape[2])), _words.count(paths) if edges is None else len(edges)
    if reflexive:
        _words.set_diagonal.over(paths.shape[:2])(paths)
    if _suits_squaring(paths, entries):
        pieces = _by_squaring(paths, _words.count(paths))
    else:
        pieces = _in_order(rows, _edges(rows, paths.shape[1]) if edges is None else edges)
    return not any(should_stop() for _ in pieces)
