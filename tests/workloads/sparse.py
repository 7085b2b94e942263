"""Launches the kernels of sparse matrices and their solvers, in the forms for a GPU and for a CPU."""

import numpy as np

from accel import sparse, xp
from accel.sparse import _product

FOLDERS = ["accel/sparse"]


def run():
    small = sparse.csr_array((np.float32([1, 4, 1, 3]), [1, 0, 0, 1], [0, 2, 4]))
    sparse.cg(small, small.diagonal(), maxiter=2)
    sparse.bicgstab(small, small.diagonal(), maxiter=1)
    x, out, carries = (xp.ones(shape, dtype=xp.float32) for shape in (500, 2, (1, 2)))
    short = _product.Entries(small.data, small.indices, small.indptr)
    _product.multiply_short_rows.over(2)(short, 2, x, out)
    _product.multiply_short_rows_serially.over(1, group=1)(short, 2, x, out)
    # The first row ends in the second tile.
    indices, indptr = xp.arange(500, dtype=xp.int32), xp.asarray([0, 490, 500], dtype=xp.int32)
    long, tiles = _product.Entries(x, indices, indptr), _product.Tiles(xp.empty(3, dtype=xp.int32), 7 * 64)
    _product.find_tiles.over(3)(indptr, tiles)
    for kernel, threads in (_product.multiply_tiles, 64), (_product.multiply_tiles_serially, 1):
        kernel.over(groups=2, group=threads)(long, tiles, x, out, carries)
        _product.add_carries.over((1, 2))(indptr, tiles, carries, out)
