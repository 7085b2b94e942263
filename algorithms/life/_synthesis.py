"""Finds a short circuit of three-input gates for a function that is given as a table of up to 128 rows.

A signal is an integer with a bit for each row. The circuit is a decision list, built from its output backwards. Each
link is a gate of two signals and of the rest of the list. Where those two settle the value, the rest need not care;
elsewhere the link passes the rest's value on, perhaps inverted. The second signal may be a new gate, made for the
purpose. The list ends with one gate that fits all the rows that are left. A beam search keeps the best lists.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A truth table, and the signals that it reads.
Gate = tuple[int, int, int, int]

# The lists that are kept for each number of gates, and the links of each kind that are tried on one.
_BEAM, _TRIED = 10, 12


class _List(NamedTuple):
    # The rows in which the rest of the list must give 1, and those in which it must give 0.
    ones: int
    zeros: int
    # The inputs, and then the value of each of `gates`.
    signals: tuple[int, ...]
    gates: tuple[Gate, ...] = ()
    # From the output backwards: a table and two signals. The third is the next link.
    links: tuple[tuple[int, int, int], ...] = ()

    def bits_left(self) -> float:
        """The information that the rest of the list must hold."""
        ones, zeros = self.ones.bit_count(), self.zeros.bit_count()
        return math.log2(math.comb(ones + zeros, ones))


def _cases(*signals: int) -> list[int]:
    """The rows for each combination of the signals' values, in the order of a truth table."""
    cases = [-1]
    for signal in signals:
        cases = [part for case in cases for part in (case & ~signal, case & signal)]
    return cases


def evaluate(table: int, a: int, b: int, c: int) -> int:
    """A gate on all rows at once. The bits past the last row mean nothing."""
    return sum(case for k, case in enumerate(_cases(a, b, c)) if table >> k & 1)


def _words(signals: Sequence[int]) -> NDArray[np.uint64]:
    """The low halves of the signals, and their high halves."""
    return np.array([[signal >> shift & 2**64 - 1 for signal in signals] for shift in (0, 64)], np.uint64)


@functools.cache
def _choices(signals: int, size: int) -> NDArray[np.intp]:
    return np.array(list(itertools.combinations(range(signals), size)))


def _all_cases(words: NDArray[np.uint64], size: int) -> NDArray[np.uint64]:
    """As `_cases` for every choice of so many signals. The axes are the half, the case and the choice."""
    cases = np.full((2, 1, 1), 2**64 - 1, np.uint64)
    for column in _choices(words.shape[1], size).T:
        signal = words[:, None, column]
        cases = np.stack([cases & ~signal, cases & signal], axis=2).reshape(2, -1, len(column))
    return cases


def _count(cases: NDArray[np.uint64], rows: Sequence[int]) -> NDArray[np.uint8]:
    """How many of each set of rows are in each case. The axes are the set, the case and the choice."""
    halves = np.bitwise_count(cases[:, None] & _words(rows)[:, :, None, None])
    counts: NDArray[np.uint8] = halves[0] + halves[1]
    return counts


def _best(scores: NDArray[np.uint8]) -> Iterator[tuple[int, ...]]:
    order = np.argsort(~scores, axis=None, kind="stable")[:_TRIED]
    return zip(*(axis.tolist() for axis in np.unravel_index(order, scores.shape)), strict=True)


def _linked(state: _List, x: int, y: int) -> Iterator[_List]:
    """With a link that reads these two signals, for each way of inverting the rest."""
    settled, mixed = 0, []
    for k, case in enumerate(_cases(state.signals[x], state.signals[y])):
        if case & state.ones and case & state.zeros:
            mixed.append((k, case & state.ones, case & state.zeros))
        elif case & state.ones:
            settled |= 0b11 << 2 * k
    # Inverting all would change nothing, so the first is left as it is.
    for inverted in range(0, 1 << len(mixed), 2):
        table, ones, zeros = settled, 0, 0
        for place, (k, *rows) in enumerate(mixed):
            flip = inverted >> place & 1
            table, ones, zeros = table | 0b10 >> flip << 2 * k, ones | rows[flip], zeros | rows[1 - flip]
        yield state._replace(ones=ones, zeros=zeros, links=(*state.links, (table, x, y)))


def _with_known_signals(state: _List) -> Iterator[_List]:
    ones, zeros = _count(_all_cases(_words(state.signals), 2), (state.ones, state.zeros))
    for (pair,) in _best(((ones + zeros) * ((ones == 0) | (zeros == 0))).sum(axis=0, dtype=np.uint8)):
        yield from _linked(state, *_choices(len(state.signals), 2)[pair].tolist())


def _with_a_new_gate(state: _List, cases: NDArray[np.uint64]) -> Iterator[_List]:
    """The new gate is set in those of its eight cases where a signal x, or one value of x, settles the function."""
    rows = [part & value for x in state.signals for part in (~x, x) for value in (state.ones, state.zeros)]
    counts = _count(cases, rows).reshape(len(state.signals), 2, 2, 8, -1)
    # For x clear and for x set, and for each value of the function: where it has no other, and its rows there.
    low, high = ([(counts[:, side, 1 - value] == 0, counts[:, side, value]) for value in (0, 1)] for side in (0, 1))
    ways = [*low, *high, *((a & b, m + n) for a, m in low for b, n in high)]
    scores = np.stack([(pure * found).sum(axis=1, dtype=np.uint8) for pure, found in ways])
    for way, x, triple in _best(scores):
        table = sum(1 << k for k in range(8) if ways[way][0][x, k, triple])
        a, b, c = _choices(len(state.signals), 3)[triple].tolist()
        signal = evaluate(table, state.signals[a], state.signals[b], state.signals[c])
        grown = state._replace(signals=(*state.signals, signal), gates=(*state.gates, (table, a, b, c)))
        yield from _linked(grown, x, len(state.signals))


def _finished(state: _List, cases: NDArray[np.uint64]) -> list[Gate] | None:
    ones, zeros = _count(cases, (state.ones, state.zeros))
    for triple in np.flatnonzero(((ones == 0) | (zeros == 0)).all(axis=0))[:1]:
        a, b, c = _choices(len(state.signals), 3)[triple].tolist()
        gates = [*state.gates, (sum(1 << k for k in range(8) if ones[k, triple]), a, b, c)]
        return gates + [(*link, len(state.signals) + k) for k, link in enumerate(reversed(state.links))]
    return None


def synthesise(inputs: Sequence[int], ones: int, zeros: int, most_gates: int) -> list[Gate] | None:
    """Gates whose last is 1 in the rows `ones` and 0 in `zeros`, or None if no more than `most_gates` were found to do.

    There are at least three inputs. Each gate appends one signal to them.
    """
    # By their number of gates. Of those that leave the same rows, one is enough.
    lists: list[dict[tuple[int, int], _List]] = [{} for _ in range(most_gates + 2)]
    lists[0][ones, zeros] = _List(ones, zeros, tuple(inputs))
    for size in range(most_gates):
        for rank, state in enumerate(sorted(lists[size].values(), key=_List.bits_left)[: 4 * _BEAM]):
            cases = _all_cases(_words(state.signals), 3)
            if gates := _finished(state, cases):
                return gates
            if rank < _BEAM:
                for cost, longer in enumerate((_with_known_signals(state), _with_a_new_gate(state, cases)), 1):
                    for each in longer:
                        lists[size + cost].setdefault((each.ones, each.zeros), each)
    return None
