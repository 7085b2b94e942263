"""A sparse product and conjugate gradients in SciPy, and in CuPy, whose product is cuSPARSE's."""

import scipy.sparse
import scipy.sparse.linalg


class WithSciPy:
    def __init__(self, matrix, x):
        self._a, self.x = matrix, x

    def product(self):
        return self._a @ self.x

    def cg(self, iterations):
        return scipy.sparse.linalg.cg(self._a, self.x, rtol=0, maxiter=iterations)[0]

    def sync(self):
        pass

    def on_host(self, array):
        return array


class WithCuPy:
    def __init__(self, matrix, x):
        import cupy
        import cupyx.scipy.sparse.linalg

        self._sparse, self.sync, self.on_host = cupyx.scipy.sparse, cupy.cuda.runtime.deviceSynchronize, cupy.asnumpy
        self._a, self.x = self._sparse.csr_matrix(scipy.sparse.csr_matrix(matrix)), cupy.asarray(x)

    def product(self):
        return self._a @ self.x

    def cg(self, iterations):
        # It is far from its default tolerance after so few.
        return self._sparse.linalg.cg(self._a, self.x, maxiter=iterations)[0]
