"""`BitMatrix`, its product, and its transitive closure."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

from .._memory import require_room
from . import _products, _words
from ._checks import checked_dense, checked_edges, checked_pairs, checked_shape, size_text
from ._closure import check_closure, close


class BitMatrix:
    """A Boolean matrix on a device, one bit an entry; or a stack of such matrices, all of one size.

    Operations are queued. Only those that return host values, and `closure`, wait for the device.
    """

    __slots__ = ("_columns", "_origin", "_words")
    # So that NumPy leaves `array @ matrix` to this class, and does not take a matrix for a scalar.
    __array_ufunc__ = None

    _words: Array
    _columns: int
    # For a part of a stack, that stack and the index.
    _origin: tuple[BitMatrix, int | slice] | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a BitMatrix with from_dense, from_edges, from_sparse, from_words, zeros or empty")

    @classmethod
    def _over(cls, words: Array, columns: int) -> BitMatrix:
        matrix = object.__new__(cls)
        matrix._words, matrix._columns, matrix._origin = words, columns, None
        return matrix

    @classmethod
    def empty(cls, shape: Sequence[int], backend: Any = None) -> BitMatrix:
        """Uninitialised memory, for `out=` or for a kernel that writes every one of `words`."""
        *outer, columns = shape = checked_shape(shape)
        device, words = accel.get_backend(backend), (*outer, _words.row_words(columns))
        require_room(device, f"A bit matrix of {size_text(shape)}", [4 * math.prod(words)])
        return cls._over(xp.empty(words, dtype=xp.uint32, device=device), columns)

    @classmethod
    def zeros(cls, shape: Sequence[int], backend: Any = None) -> BitMatrix:
        """A matrix of (rows, columns), or a stack of (items, rows, columns), with no true entry."""
        matrix = cls.empty(shape, backend)
        matrix._words[...] = 0
        return matrix

    @classmethod
    def from_words(cls, words: Array, columns: int) -> BitMatrix:
        """A matrix over the same memory as a contiguous array that is laid out like `words`."""
        if not isinstance(words, Array) or words.dtype != xp.uint32 or words.ndim not in (2, 3):
            raise accel.InputError("the words must be a uint32 accel array with two or three axes")
        *_, columns = checked_shape((*words.shape[:-1], columns))
        if words.shape[-1] != (needed := _words.row_words(columns)):
            raise accel.InputError(f"a row of {columns} columns has {needed} words, not {words.shape[-1]}")
        try:
            xp.reshape(words, (words.size,), copy=False)
        except ValueError:
            raise accel.InputError("the words must be contiguous") from None
        return cls._over(words, columns)

    @classmethod
    def from_dense(cls, a: Any, backend: Any = None) -> BitMatrix:
        """From an array with two axes, or three for a stack. Whatever is not zero is true."""
        if isinstance(a, Array):
            a = accel.asarray(a, backend=backend)
            matrix = cls.empty(a.shape, a.backend)
            _words.pack_dense.over(matrix._stack.shape)(a if a.ndim == 3 else a[None], matrix._stack)
            return matrix
        dense = checked_dense(a)
        matrix = cls.empty(dense.shape, backend)
        matrix._words[...] = _words.pack(dense)
        return matrix

    @classmethod
    def from_edges(cls, edges: Any, shape: int | Sequence[int] | None = None, backend: Any = None) -> BitMatrix:
        """From (row, column) pairs, which may repeat. The default shape is the least square that holds them."""
        listed, shape = checked_edges(edges, shape)
        matrix = cls.zeros(shape, backend)
        _words.set_entries.over(len(listed))(accel.asarray(listed, backend=matrix.backend), matrix._words)
        return matrix

    @classmethod
    def from_sparse(cls, a: Any, backend: Any = None) -> BitMatrix:
        """From a SciPy sparse matrix or array. A stored zero is false."""
        if not hasattr(a, "tocoo") or len(a.shape) != 2:
            raise accel.InputError(f"a SciPy sparse matrix with two axes is needed, but this is a {type(a).__name__}")
        entries = a.tocoo(copy=True)
        entries.sum_duplicates()
        return cls.from_edges(np.stack([entries.row, entries.col], 1)[entries.data != 0], a.shape, backend)

    @property
    def shape(self) -> tuple[int, ...]:
        """Either (rows, columns) or (items, rows, columns)."""
        return (*self._words.shape[:-1], self._columns)

    @property
    def backend(self) -> accel.Backend:
        """The backend that holds the words."""
        return self._words.backend

    @property
    def words(self) -> Array:
        """The uint32 storage. Column c is bit c % 32 of word c // 32, and zeros pad a row to a multiple of 4 words."""
        return self._words

    @property
    def _stack(self) -> Array:
        return self._words if self._words.ndim == 3 else xp.reshape(self._words, (1, *self._words.shape))

    @property
    def _flat(self) -> Array:
        return xp.reshape(self._words, (self._words.size,))

    def to_dense(self) -> NDArray[np.bool_]:
        """Wait, and give the entries as a NumPy array of bools."""
        return _words.unpack(self._words.to_numpy(), self._columns)

    def to_edges(self) -> NDArray[np.intp]:
        """The indices of the true entries, in order, as `numpy.argwhere` would give them."""
        return _words.entries(self._words.to_numpy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a BitMatrix reaches NumPy as a copy")
        return np.asarray(self.to_dense(), dtype)

    def count(self) -> int:
        """The number of true entries."""
        return _words.count(self._words)

    def first_diagonal(self) -> Array:
        """The least i with entry [i, i] true, or -1, as an int32 array on the device: one number for each item."""
        stack = self._stack
        first = xp.full(len(stack), 2**32 - 1, dtype=xp.uint32, device=self.backend)
        _words.find_diagonal.over((len(stack), min(self.shape[-2:])))(stack, first)
        return xp.reshape(first.view(xp.int32), self.shape[:-2])

    def copy(self) -> BitMatrix:
        """The same entries in new memory."""
        return self._over(accel.asarray(self._words, copy=True), self._columns)

    def to_device(self, backend: Any) -> BitMatrix:
        """This matrix on another backend; over the same memory, if it is there already."""
        return self._over(self._words.to_device(backend), self._columns)

    def transpose(self) -> BitMatrix:
        """A new matrix; in a stack, each item is transposed."""
        *items, rows, columns = self.shape
        result = self.empty((*items, columns, rows), self.backend)
        out = result._stack
        _words.transpose.over((len(out), out.shape[2], -(-columns // 32)))(self._stack, out)
        return result

    @property
    def T(self) -> BitMatrix:
        """The same as `transpose()`: a new matrix, not a view."""
        return self.transpose()

    def closure(self, *, reflexive: bool = False) -> BitMatrix:
        """Entry [i, j] says whether a path of one step or more leads from i to j; if `reflexive`, of none or more."""
        check_closure(self.shape, self.backend, copies=2)
        paths = self.copy()
        close(paths._stack, reflexive)
        return paths

    def __len__(self) -> int:
        return len(self._words)

    def __getitem__(self, key: int | slice) -> BitMatrix:
        """An item of a stack, or a run of items, over the same memory."""
        if self._words.ndim != 3:
            raise TypeError("only a stack of matrices can be indexed: read entries from to_dense()")
        if isinstance(key, slice) and key.step not in (None, 1):
            raise IndexError("a slice of a stack cannot have a step")
        part = self._over(self._words[key if isinstance(key, slice) else operator.index(key)], self._columns)
        part._origin = self, key
        return part

    def __setitem__(self, key: int | slice, value: BitMatrix) -> None:
        target = self[key]
        target._check_like(value, "assign")
        # `stack[i] &= other` ends by assigning the part to itself.
        if value._origin != target._origin:
            target._words[...] = value._words

    def __matmul__(self, other: BitMatrix) -> BitMatrix:
        return matmul(self, other) if isinstance(other, BitMatrix) else NotImplemented

    def __and__(self, other: BitMatrix) -> BitMatrix:
        return self._join(other, union=False) if isinstance(other, BitMatrix) else NotImplemented

    def __or__(self, other: BitMatrix) -> BitMatrix:
        return self._join(other, union=True) if isinstance(other, BitMatrix) else NotImplemented

    def __iand__(self, other: BitMatrix) -> BitMatrix:
        return self._join_in_place(other, union=False) if isinstance(other, BitMatrix) else NotImplemented

    def __ior__(self, other: BitMatrix) -> BitMatrix:
        return self._join_in_place(other, union=True) if isinstance(other, BitMatrix) else NotImplemented

    def _join(self, other: BitMatrix, union: bool) -> BitMatrix:
        self._check_like(other, "join")
        result = self.empty(self.shape, self.backend)
        _words.join.over(self._words.size)(union, self._flat, other._flat, result._flat)
        return result

    def _join_in_place(self, other: BitMatrix, union: bool) -> BitMatrix:
        self._check_like(other, "join")
        if other is not self:
            _words.join_into.over(self._words.size)(union, other._flat, self._flat)
        return self

    def _check_like(self, other: BitMatrix, verb: str) -> None:
        _check_together(self, other)
        if self.shape != other.shape:
            raise accel.InputError(f"cannot {verb} matrices of {size_text(self.shape)} and {size_text(other.shape)}")

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickles are kept, so they name only what is public.
        return BitMatrix.from_words, (self._words, self._columns)

    def __repr__(self) -> str:
        return f"BitMatrix(shape={self.shape}, backend='{self.backend.name}')"


BitMatrix.__module__ = __name__.rpartition(".")[0]


def _check_together(*matrices: BitMatrix) -> None:
    for matrix in matrices:
        if not isinstance(matrix, BitMatrix):
            raise TypeError(f"a BitMatrix is needed, not a {type(matrix).__name__}: make one with BitMatrix.from_dense")
        if matrix.backend is not matrices[0].backend:
            raise accel.InputError(
                f"one matrix is on {matrices[0].backend.name} and another on {matrix.backend.name}: "
                "move one with .to_device(...)"
            )


def matmul(
    a: BitMatrix, b: BitMatrix, *, triangular: bool = False, pairs: Any = None, out: BitMatrix | None = None
) -> BitMatrix:
    """The Boolean product: entry [i, j] is true if, for some k, both a[i, k] and b[k, j] are.

    Stacks multiply item by item, and a single matrix multiplies every item. With `pairs`, item p of the result is
    `a[pairs[p, 0]] @ b[pairs[p, 1]]`, and a negative index stands for a matrix of zeros. With `triangular`, entries
    below the diagonal count as false. `out` must not overlap `a` or `b`.
    """
    _check_together(a, b, *([] if out is None else [out]))
    (*left, rows, inner), (*right, depth, columns) = a.shape, b.shape
    if inner != depth or (pairs is None and left and right and left != right):
        raise accel.InputError(f"cannot multiply matrices of {size_text(a.shape)} and {size_text(b.shape)}")
    if triangular and not rows == inner == columns:
        raise accel.InputError(f"triangular matrices are square, not {size_text(a.shape)} and {size_text(b.shape)}")
    first, second = a._stack, b._stack
    if pairs is not None:
        pairs = checked_pairs(pairs, len(first), len(second), a.backend)
    shape = (*(left or right if pairs is None else [len(pairs)]), rows, columns)
    if out is None:
        out = BitMatrix.empty(shape, a.backend)
    elif out.shape != shape:
        raise accel.InputError(f"the product is {size_text(shape)}, but `out` is {size_text(out.shape)}")
    if first.size and second.size and out._words.size:
        _products.multiply(first, second, pairs, bool(triangular), out._stack)
    else:
        out._words[...] = 0
    return out
