"""Launches the kernels of the bit matrices."""

import numpy as np

import accel
from accel.algorithms.reachability import BitMatrix, _products, _russians, _tensor

FOLDERS = ["algorithms/reachability"]


def run():
    square = BitMatrix.from_dense(accel.asarray(np.eye(5, k=1, dtype=bool)))
    (square & BitMatrix.from_edges([(0, 1), (0, 2)], 5).T).closure(reflexive=True).first_diagonal()
    square |= square.T
    # A cycle, a level that is wide enough for a task to each row, and a narrow one above it.
    BitMatrix.from_edges([(0, 1), (1, 0), (20, 2), *((k, 0) for k in range(2, 20))]).closure()
    # Two words of the inner axis, so that a table is built again while other threads may still be reading it.
    a, b, out = (BitMatrix.from_dense(np.ones((1, *shape))).words for shape in ((3, 33), (33, 5), (3, 5)))
    operands = _products.Operands(a, b, accel.asarray([[0, 0]], accel.int32), False)
    _products.multiply_plainly(operands, out)
    _russians.multiply_in_groups(operands, out, rows=1)
    _russians.multiply_in_lanes(operands, out)
    _tensor.multiply(operands, out, _tensor.Layout(down=1, across=1, ahead=0))
