"""Launches the kernels behind accel.xp."""

import accel
from accel import xp
from accel.xp._kernels import products, small_matrices, triangles
from tests.xp.bare import Bare, all_arrays_large

FOLDERS = ["accel/xp", "accel/_copying.py"]


def run():
    with accel.use(Bare(accel.get_backend(), gpu=True)):
        x = xp.arange(301, dtype=xp.float32)
        table = xp.reshape(x[:12], (3, 4))
        table[xp.asarray([2, 0])] = xp.ones((2, 4), dtype=xp.float32)
        xp.argmax(x), xp.sum(table, axis=0), table @ (table.T + 1), xp.searchsorted(x, x[:4])
        xp.sort(table), x[x > 7]
        xp.nonzero(xp.asarray([True, False, True]))
        with all_arrays_large():
            x += x * 2
            table += table[0] + 1
        small_matrices.factorised("inv", [xp.eye(2, dtype=xp.float32)[None]], [((1, 2, 2), x.dtype)])
        # Wider than two panels, with a right side for the exchanges of rows.
        a = xp.eye(34, dtype=xp.float32)[::-1] + 0.01
        xp.linalg.cholesky(a @ a), xp.linalg.solve(a[:18, 16:], a[0, :18]), xp.linalg.qr(a[:11, :10])
        xp.linalg.eigh(a[:3, -3:]), xp.linalg.svdvals(a[:4, -3:])
        xp.fft.fft(x[:5]), xp.fft.rfft(x[:67]), xp.fft.ifft(xp.reshape(x[:288], (72, 4)), axis=0)
        tiles = products._padded(xp.reshape(x[:45], (1, 9, 5)))
        out = xp.empty((1, 5, 5), dtype=xp.float32)
        products.multiply_tiles.over(groups=(1, 1, 1), group=(1, 1, 256))(tiles, tiles, out, False, False)
        triangles.substitute_serially.over(groups=(1, 1), group=(1, 1))(
            8, xp.eye(5, dtype=xp.float32)[None], out, False
        )
