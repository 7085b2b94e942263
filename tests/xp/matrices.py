"""Matrices that are hard to factorise, and checks that hold a factorisation to LAPACK's residuals."""

import numpy as np
import scipy.linalg

import accel
from accel import xp

# How many times LAPACK's residual is allowed, where that counts as at least one eps.
MULTIPLE = 8
# In a matrix of ones all rounding errors are alike, and add up. A sum term by term suffers more than BLAS's in blocks.
MULTIPLE_FOR_ONES = 32


def normal(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def adjoint(a):
    return a.conj().mT


def wide(x):
    return np.asarray(x, np.promote_types(x.dtype, np.float64))


def with_spectrum(rows, columns, dtype, values, hermitian=False):
    precise = np.promote_types(dtype, np.float64)
    u, v = (np.linalg.qr(normal((side, len(values)), precise, seed)).Q for seed, side in enumerate((rows, columns)))
    return ((u * values) @ adjoint(u if hermitian else v)).astype(dtype)


def hard(rows, columns, dtype, singular=True, hermitian=False):
    """A stack of a plain matrix, an ill-conditioned one, a huge one and a tiny one; and three that lack rank."""
    least, facts = min(rows, columns), np.finfo(dtype)
    plain, graded = np.linspace(1, 2, least), np.geomspace(1, 100 * facts.eps, least)
    spectra = [plain, graded, plain * float(facts.max) ** 0.6, plain * float(facts.tiny) ** 0.6]
    stack = [with_spectrum(rows, columns, dtype, values, hermitian) for values in spectra]
    if singular:
        stack.append(with_spectrum(rows, columns, dtype, plain * (np.arange(least) % 2), hermitian))
        stack += [np.ones((rows, columns), dtype), np.zeros((rows, columns), dtype)]
    return np.stack(stack)


def size(x):
    return abs(x).max((-2, -1), initial=0)


def relative(difference, a):
    return size(difference) / np.where(size(a) == 0, 1, size(a))


def skewness(q):
    return size(adjoint(q) @ q - np.eye(q.shape[-1]))


def _cholesky(a, lower):
    assert not np.triu(lower, 1).any() and not np.diagonal(lower, 0, -2, -1).imag.any()
    return [relative(lower @ adjoint(lower) - a, a)]


def _solve(a, b, x):
    return [size(a @ x - b) / (size(a) * size(x))]


def _qr(a, q, r):
    assert not np.tril(r, -1).any()
    return [relative(q @ r - a, a), skewness(q)]


def _eigh(a, values, vectors):
    assert (np.diff(values) >= 0).all()
    return [relative((vectors * values[..., None, :]) @ adjoint(vectors) - a, a), skewness(vectors)]


def _svd(a, u, values, vh):
    assert (np.diff(values) <= 0).all() and (values >= 0).all()
    least = values.shape[-1]
    product = (u[..., :least] * values[..., None, :]) @ vh[..., :least, :]
    return [relative(product - a, a), skewness(u), skewness(adjoint(vh))]


def _by_lu(a, b):
    return [scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b)]


# SciPy's LAPACK works in the matrix's own precision, while NumPy's widens float32.
RESIDUALS = {
    "cholesky": (_cholesky, lambda a: [scipy.linalg.cholesky(a, lower=True)]),
    "solve": (_solve, _by_lu),
    "inv": (lambda a, x: _solve(a, np.eye(a.shape[-1]), x), lambda a: _by_lu(a, np.eye(len(a), dtype=a.dtype))),
    "qr": (_qr, lambda a, mode="reduced": scipy.linalg.qr(a, mode="full" if mode == "complete" else "economic")),
    "eigh": (_eigh, lambda a: scipy.linalg.eigh(a, driver="evd")),
    "svd": (_svd, scipy.linalg.svd),
}


def check(name, *stacks, **options):
    """Gives the worst residual as a multiple of LAPACK's worst: among the other matrices, and for those of ones."""
    residuals, lapack = RESIDUALS[name]
    found = getattr(xp.linalg, name)(*map(accel.asarray, stacks), **options)
    found = [x.to_numpy() for x in (found if isinstance(found, tuple) else [found])]
    each = [lapack(*matrices, **options) for matrices in zip(*stacks, strict=True)]
    expected = [np.stack(parts) for parts in zip(*each, strict=True)]
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    ours, theirs = (np.array(residuals(*map(wide, [*stacks, *results]))) for results in (found, expected))
    is_ones, multiples = (stacks[0] == 1).all((1, 2)), []
    for chosen, allowed in ((~is_ones, MULTIPLE), (is_ones, MULTIPLE_FOR_ONES)):
        floor = theirs[:, chosen].max(1, initial=np.finfo(stacks[0].dtype).eps)
        multiples.append((ours[:, chosen].max(1, initial=0) / floor).max())
        assert multiples[-1] <= allowed, f"{name} has the residuals {ours}, and LAPACK {theirs}"
    return multiples


def check_function(name, rows, columns, dtype, **options):
    """On the hard matrices that suit it. `columns` are those of the right side in `solve`."""
    if name in ("qr", "svd"):
        return check(name, hard(rows, columns, dtype), **options)
    a = hard(rows, rows, dtype, singular=name == "eigh", hermitian=name in ("cholesky", "eigh"))
    return check(name, a, *[normal((len(a), rows, columns), dtype)] * (name == "solve"))
