"""The standard's linear algebra extension, and NumPy's `lstsq`. The last two axes of an array are its matrices."""

from numpy.linalg import LinAlgError

from .._linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from ._derived import lstsq, matrix_norm, matrix_power, matrix_rank, pinv
from ._factorisations import cholesky, det, eig, eigh, eigvals, eigvalsh, inv, qr, slogdet, solve, svd, svdvals
from ._vectors import cross, diagonal, outer, trace, vector_norm

__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet",
    "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip
