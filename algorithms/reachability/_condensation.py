"""Plans a transitive closure on the host, as steps that each add one row of the matrix to another.

The nodes of a strongly connected part all reach the same nodes, so one of them, its leader, stands for the part. The
parts form a graph without cycles. A leader takes in the rows of its own part, and those of the leaders of the parts
that it has an edge to, which are complete by then. At the end every other node takes in its leader's row.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Steps(NamedTuple):
    """In order. A step reads no row that another of its level writes, and those of one target stand together."""

    levels: NDArray[Any]
    targets: NDArray[Any]
    sources: NDArray[Any]


def _leaders_and_heights(tails: NDArray[Any], heads: NDArray[Any], nodes: int) -> tuple[list[int], list[int]]:
    """Tarjan's algorithm, without recursion. A leader's height is the most parts that a path from it goes on to."""
    starts = np.append(0, np.cumsum(np.bincount(tails, minlength=nodes))).tolist()
    successors = heads[np.argsort(tails, kind="stable")].data
    leader, height = [-1] * nodes, [0] * nodes
    # A node's place in `unplaced`, from 1; then the least place that it is known to reach.
    low, unplaced = [0] * nodes, []
    for root in range(nodes):
        # For each node on the way from the root: its place, and the edge to go on with.
        path: list[tuple[int, int, int]] = []
        entered = None if low[root] else root
        while path or entered is not None:
            if entered is not None:
                unplaced.append(entered)
                low[entered] = len(unplaced)
                path.append((entered, len(unplaced), starts[entered]))
            (node, place, first), entered = path.pop(), None
            for edge in range(first, starts[node + 1]):
                if not low[other := successors[edge]]:
                    # This edge is looked at again once the search has come back.
                    path.append((node, place, edge))
                    entered = other
                    break
                if leader[other] < 0:
                    low[node] = min(low[node], low[other])
                elif height[other] >= height[node]:
                    height[node] = height[other] + 1
            if entered is None and low[node] == place:
                part = unplaced[place - 1 :]
                del unplaced[place - 1 :]
                highest = max(map(height.__getitem__, part))
                for member in part:
                    leader[member], height[member] = node, highest
    return leader, height


def plan(tails: NDArray[Any], heads: NDArray[Any], nodes: int) -> Steps:
    """The steps that turn the rows of these edges into the rows of their closure."""
    leader, height = (np.array(each, np.int64) for each in _leaders_and_heights(tails, heads, nodes))
    members = np.flatnonzero(leader != np.arange(nodes))
    upper, lower = leader[tails], leader[heads]
    # The row of a node with no edge of its own adds nothing.
    useful = (upper != lower) & (np.bincount(tails, minlength=nodes) > 0)[lower]
    pairs = np.sort(np.append(upper[useful] * nodes + lower[useful], leader[members] * nodes + members))
    targets, sources = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], max(nodes, 1))
    order = np.argsort(height[targets], kind="stable")
    return Steps(
        np.append(height[targets[order]], np.full(len(members), nodes)),
        np.append(targets[order], members),
        np.append(sources[order], leader[members]),
    )
