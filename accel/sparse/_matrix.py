"""A matrix in compressed sparse rows."""

from __future__ import annotations

import copy as copying
import dataclasses
import operator
from typing import Any, ClassVar, NoReturn

import numpy as np

import accel
from accel import Array, InputError, xp

from . import _assembly
from ._assembly import Shape, checked_shape, first_above
from ._product import Entries, Product


@accel.kernel
def find_diagonal(a: Entries, first_row: int, first_column: int, out: Array) -> None:
    i = accel.global_id(0)
    start, stop, column = a.indptr[first_row + i], a.indptr[first_row + i + 1], first_column + i
    k = first_above(a.indices, start, stop, column - 1)
    out[i] = a.data[k] if k < stop and a.indices[k] == column else out.dtype.type(0)


def _values(data: Any, axes: int, dtype: Any, backend: Any, copy: bool = False) -> Array:
    values = accel.asarray(data, dtype, backend, copy or None)
    if values.ndim != axes:
        raise InputError(
            f"the values must have {'one axis' if axes == 1 else 'two axes'}, not the shape {values.shape}"
        )
    if values.dtype.kind not in "iufc" or (values.dtype.kind == "f" and values.dtype.itemsize < 4):
        raise InputError(f"a sparse matrix cannot hold {values.dtype}. Pass dtype=, such as accel.float32.")
    return values


def _require_dense(x: object) -> None:
    if isinstance(x, csr_array) or hasattr(x, "tocsr"):
        raise TypeError("there is no product of two sparse matrices. Multiply them in SciPy, with to_scipy().")
    if not isinstance(x, Array):
        raise TypeError(f"a csr_array multiplies a dense accel.Array, not {type(x).__name__}. Use accel.asarray.")


@accel.custom_vjp
def _nonzero(dense: Array) -> tuple[Array, ...]:
    return xp.nonzero(dense)


def _refuse_dense(*_: Any) -> NoReturn:
    raise accel.GradientError(
        "A csr_array leaves out the zeros of a dense matrix, and their gradients would be lost with them. "
        "Make it from (data, (rows, columns))."
    )


_nonzero.defvjp(_refuse_dense, _refuse_dense)


def _assembled(source: Any, shape: Shape | None, dtype: Any, copy: bool, backend: Any) -> tuple[Entries, Shape]:
    """From any of the forms that SciPy's constructor takes."""
    if hasattr(source, "tocsr"):
        if len(source.shape) != 2:
            raise InputError(f"a matrix must have two axes, not the shape {source.shape}")
        source = source.tocsr()
    if hasattr(source, "indptr"):
        source, shape = (source.data, source.indices, source.indptr), checked_shape(source.shape)
    elif not isinstance(source, tuple):
        dense = _values(source, 2, dtype, backend)
        rows, columns = _nonzero(dense)
        return _assembly.from_triplets(dense[rows, columns], rows, columns, checked_shape(dense.shape))
    elif all(isinstance(item, int | float | np.number) for item in source):
        source, shape = ([], ([], [])), checked_shape(source)
    if len(source) != 3 and (len(source) != 2 or not hasattr(source[1], "__len__") or len(source[1]) != 2):
        raise InputError("a tuple must be (data, (rows, columns)), (data, indices, indptr) or a shape")
    data = _values(source[0], 1, dtype, backend, copy)
    first, second = (accel.asarray(each, backend=data.backend) for each in (source[1:] if source[2:] else source[1]))
    return (_assembly.from_rows if source[2:] else _assembly.from_triplets)(data, first, second, shape)


@dataclasses.dataclass(frozen=True, init=False, eq=False, repr=False)
class csr_array:
    """A sparse matrix on a device, which can also be a kernel's argument.

    It is made from a sparse matrix of SciPy's or accel's, a dense one, a shape, `(data, (rows, columns))` or
    `(data, indices, indptr)`. Each row's columns are put in order, and duplicates are summed. The values in `data`
    may be changed in place, but `indices` and `indptr` must not be.
    """

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    # The next two are not fields, so that kernels are not given them. A copy that is made field by field, such as
    # `accel.testing` makes, starts with these defaults.
    _product: ClassVar[Product | None] = None
    # The transpose's structure, and the place here of each of its values.
    _transposed: ClassVar[tuple[csr_array, Array] | None] = None

    # With this, NumPy's and accel's arrays pass `x @ matrix` on to `__rmatmul__`.
    __array_ufunc__ = None

    def __init__(
        self, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False, *, backend: Any = None
    ) -> None:
        given = None if shape is None else checked_shape(shape)
        entries, found = _assembled(arg1, given, dtype, copy, backend)
        if given not in (None, found):
            raise InputError(f"the matrix has the shape {found}, but shape= is {given}")
        self._hold(entries, found)

    def _hold(self, entries: Entries, shape: Shape) -> None:
        vars(self).update(entries._asdict(), shape=shape, _product=Product(entries), _transposed=None)

    @property
    def _entries(self) -> Entries:
        return Entries(self.data, self.indices, self.indptr)

    def _with_data(self, data: Array) -> csr_array:
        """A matrix with other values, which shares this one's structure."""
        changed = copying.copy(self)
        vars(changed)["data"] = data
        return changed

    def __repr__(self) -> str:
        if self.indptr is None:
            return f"<the gradient by a csr_array, whose data is {self.data!r}>"
        rows, columns = self.shape
        return f"<csr_array of {self.dtype}, {rows:,} by {columns:,} with {self.nnz:,} entries, on {self.backend.name}>"

    @property
    def dtype(self) -> Any:
        """That of the values."""
        return self.data.dtype

    @property
    def backend(self) -> accel.Backend:
        """Where its arrays are."""
        return self.data.backend

    @property
    def nnz(self) -> int:
        """The number of entries that are stored, even those that are zero."""
        return len(self.data)

    @accel.function
    def row(self, i: Any) -> Any:
        """In a kernel, yields `(column, value)` for each entry of row `i`, from left to right."""
        for k in range(max(self.indptr[i], 0), min(self.indptr[i + 1], len(self.data))):
            yield self.indices[k], self.data[k]

    def __matmul__(self, x: Array) -> Array:
        _require_dense(x)
        if x.ndim not in (1, 2) or len(x) != self.shape[1]:
            raise InputError(f"a matrix of the shape {self.shape} cannot multiply an array of the shape {x.shape}")
        dtype = xp.result_type(self.data, x)
        out = xp.empty((self.shape[0], *x.shape[1:]), dtype=dtype, device=self.backend)
        self._multiply(x, out)
        return out

    def _multiply(self, x: Array, out: Array) -> None:
        if (product := self._product) is None:
            product = vars(self)["_product"] = Product(self._entries)
        product(self._entries, x, out)

    def __rmatmul__(self, x: Array) -> Array:
        _require_dense(x)
        if x.ndim not in (1, 2) or x.shape[-1] != self.shape[0]:
            raise InputError(f"an array of the shape {x.shape} cannot multiply a matrix of the shape {self.shape}")
        return (self.T @ x.T).T if x.ndim == 2 else self.T @ x

    @property
    def T(self) -> csr_array:
        """The transpose, with a copy of the values as they are now. Only the first one sorts, and waits."""
        if self._transposed is None:
            shape, pattern = self.shape[::-1], copying.copy(self)
            keys, places = _assembly.sorted_keys(self.indices, _assembly.rows_of(self._entries), shape)
            pattern._hold(Entries(self.data, *_assembly.structure(keys, shape)), shape)
            vars(self)["_transposed"] = pattern, places
        pattern, places = vars(self)["_transposed"]
        result: csr_array = pattern._with_data(_assembly.taken(self.data, places))
        return result

    def diagonal(self, k: int = 0) -> Array:
        """The elements `[i, i + k]`."""
        row, column = max(-operator.index(k), 0), max(operator.index(k), 0)
        out = xp.empty(max(min(self.shape[0] - row, self.shape[1] - column), 0), dtype=self.dtype, device=self.backend)
        find_diagonal.over(len(out))(self._entries, row, column, out)
        return out

    def to_scipy(self) -> Any:
        """A copy, as a `scipy.sparse.csr_array`."""
        import scipy.sparse

        parts = tuple(array.to_numpy() for array in self._entries)
        return scipy.sparse.csr_array(parts, shape=self.shape)


def _refuse_new_parts(self: csr_array, name: str, value: object) -> None:
    """`a.data *= 2` changes the values and then assigns the same array, which a frozen dataclass would refuse."""
    if name != "data" or value is not self.data:
        raise dataclasses.FrozenInstanceError(
            f"cannot assign to {name!r} of a csr_array. Only its values can change, in place: a.data[...] = values"
        )


# A kernel takes only frozen dataclasses, and those cannot define this in their body.
csr_array.__setattr__ = _refuse_new_parts  # type: ignore[method-assign, assignment]
