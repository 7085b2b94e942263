"""Sparse matrices and iterative solvers, with SciPy's names."""

from ._matrix import csr_array
from ._solvers import bicgstab, cg

__all__ = ["bicgstab", "cg", "csr_array"]
