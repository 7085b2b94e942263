"""Whole-array programs, as people write them. Each takes its namespace first, so one text serves every library.

The first ten give a new array. Ten more are in the manner of NPBench, and most of those update their arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


def haversine(xp: Any, lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    h = xp.sin((lat2 - lat1) / 2) ** 2 + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    return 2 * xp.atan2(xp.sqrt(h), xp.sqrt(1 - h))


def heat(xp: Any, u: Any) -> Any:
    c = u[1:-1, 1:-1, 1:-1]
    around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return c + 0.125 * (around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * c)


def limited_diffusion(xp: Any, u: Any, k: Any) -> Any:
    lap = 4 * u[1:-1, 1:-1] - (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    fx = lap[1:, 1:-1] - lap[:-1, 1:-1]
    fx = xp.where(fx * (u[2:-1, 2:-2] - u[1:-2, 2:-2]) > 0, 0.0, fx)
    fy = lap[1:-1, 1:] - lap[1:-1, :-1]
    fy = xp.where(fy * (u[2:-2, 2:-1] - u[2:-2, 1:-2]) > 0, 0.0, fy)
    return u[2:-2, 2:-2] - k[2:-2, 2:-2] * (fx[1:, :] - fx[:-1, :] + fy[:, 1:] - fy[:, :-1])


def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def standardise(xp: Any, x: Any) -> Any:
    d = x - xp.mean(x, axis=0, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=0, keepdims=True) + 1e-6)


def gravity(xp: Any, p: Any, m: Any) -> Any:
    d = p[None, :, :] - p[:, None, :]
    r2 = xp.sum(d * d, axis=-1) + 0.01
    return xp.sum(d * (m[None, :] / (r2 * xp.sqrt(r2)))[:, :, None], axis=1)


def nearest_centre(xp: Any, x: Any, c: Any) -> Any:
    return xp.min(xp.sum((x[:, None, :] - c[None, :, :]) ** 2, axis=-1), axis=1)


def life(xp: Any, board: Any) -> Any:
    rows = board + xp.roll(board, 1, axis=0) + xp.roll(board, -1, axis=0)
    n = rows + xp.roll(rows, 1, axis=1) + xp.roll(rows, -1, axis=1)
    return xp.astype((n == 3) | ((n == 4) & (board == 1)), xp.uint8)


def log_likelihood(xp: Any, x: Any, mu: Any, sigma: Any) -> Any:
    return xp.sum(-0.5 * ((x - mu) / (sigma + 0.5)) ** 2 - xp.log(sigma + 0.5))


def gray_scott(xp: Any, u: Any, v: Any) -> Any:
    def lap(a: Any) -> Any:
        return xp.roll(a, 1, axis=0) + xp.roll(a, -1, axis=0) + xp.roll(a, 1, axis=1) + xp.roll(a, -1, axis=1) - 4 * a

    for _ in range(10):
        uvv = u * v * v
        u, v = u + 0.16 * lap(u) - 0.1 * uvv + 0.035 * (1 - u), v + 0.08 * lap(v) + 0.1 * uvv - 0.1 * v
    return u + v


def jacobi(xp: Any, a: Any, b: Any) -> None:
    for _ in range(2):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def maxwell(xp: Any, ex: Any, ey: Any, hz: Any) -> None:
    for _ in range(2):
        ey[0, :] = 0.5
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def pressure(xp: Any, p: Any, b: Any) -> None:
    for _ in range(2):
        p[1:-1, 1:-1] = 0.25 * (p[1:-1, 2:] + p[1:-1, :-2] + p[2:, 1:-1] + p[:-2, 1:-1]) - 1e-3 * b[1:-1, 1:-1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0.0


def wave(xp: Any, u: Any, v: Any) -> None:
    c = u[1:-1, 1:-1, 1:-1]
    around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    v[1:-1, 1:-1, 1:-1] += 0.1 * (around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * c)
    u[...] += 0.1 * v[...]


def adam(xp: Any, w: Any, m: Any, v: Any, g: Any) -> None:
    m[...] = 0.9 * m[...] + 0.1 * g[...]
    v[...] = 0.999 * v[...] + 0.001 * g[...] ** 2
    w[...] -= 1e-3 * (m[...] / 0.9) / (xp.sqrt(v[...] / 0.999) + 1e-8)


def black_scholes(xp: Any, price: Any, strike: Any, years: Any) -> Any:
    def normal(d: Any) -> Any:
        k = 1 / (1 + 0.2316419 * xp.abs(d))
        series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
        tail = 0.39894228 * xp.exp(-0.5 * d * d) * series
        return xp.where(d > 0, 1 - tail, tail)

    s, x, t = price + 1, strike + 1, years + 0.5
    d = (xp.log(s / x) + 0.065 * t) / (0.3 * xp.sqrt(t))
    return s * normal(d) - x * xp.exp(-0.02 * t) * normal(d - 0.3 * xp.sqrt(t))


def layer_norm(xp: Any, x: Any, gain: Any, bias: Any) -> Any:
    d = x - xp.mean(x, axis=-1, keepdims=True)
    y = d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * gain + bias
    return 0.5 * y * (1 + xp.tanh(0.7978846 * (y + 0.044715 * y**3)))


def cluster(xp: Any, x: Any, c: Any) -> Any:
    return xp.argmin(xp.sum(xp.abs(x[:, None, :] - c[None, :, :]), axis=-1), axis=1)


def escape(xp: Any, a: Any, b: Any) -> Any:
    x, y, count = a, b, xp.zeros_like(a)
    for _ in range(12):
        inside = x * x + y * y < 4
        x, y = xp.where(inside, x * x - y * y + a - 1, x), xp.where(inside, 2 * x * y + b, y)
        count = xp.where(inside, count + 1, count)
    return count


def blur(xp: Any, image: Any, weights: Any) -> Any:
    rows, columns = image.shape
    return sum(
        weights[i : i + 1, j : j + 1] * image[i : rows - 4 + i, j : columns - 4 + j] for i in range(5) for j in range(5)
    )


Shapes = list[tuple[int, ...]]


class Program(NamedTuple):
    """Its inputs are float32 in [0, 1), except Life's board of 0 and 1."""

    function: Callable[..., Any]
    on_gpu: Shapes
    on_cpu: Shapes
    # How many of its first arguments it updates.
    updates: int = 0


FORMULAS = [
    Program(haversine, [(1 << 26,)] * 4, [(1 << 20,)] * 4),
    Program(heat, [(512, 512, 512)], [(128, 128, 256)]),
    Program(limited_diffusion, [(1028, 1028, 64)] * 2, [(196, 196, 64)] * 2),
    Program(softmax, [(32768, 4096)], [(512, 4096)]),
    Program(standardise, [(1 << 19, 256)], [(1 << 14, 256)]),
    Program(gravity, [(16384, 3), (16384,)], [(2048, 3), (2048,)]),
    Program(nearest_centre, [(1 << 20, 8), (64, 8)], [(1 << 15, 8), (64, 8)]),
    Program(life, [(16384, 16384)], [(2048, 2048)]),
    Program(log_likelihood, [(1 << 26,)] * 3, [(1 << 21,)] * 3),
    Program(gray_scott, [(256, 256)] * 2, [(256, 256)] * 2),
]
OTHERS = [
    Program(jacobi, [(8192, 8192)] * 2, [(1024, 1024)] * 2, updates=2),
    Program(maxwell, [(6000, 6000)] * 3, [(1000, 1000)] * 3, updates=3),
    Program(pressure, [(8192, 8192)] * 2, [(1024, 1024)] * 2, updates=1),
    Program(wave, [(400, 400, 400)] * 2, [(100, 100, 200)] * 2, updates=2),
    Program(adam, [(1 << 26,)] * 4, [(1 << 21,)] * 4, updates=3),
    Program(black_scholes, [(1 << 26,)] * 3, [(1 << 20,)] * 3),
    Program(layer_norm, [(1 << 17, 768), (768,), (768,)], [(2048, 768), (768,), (768,)]),
    Program(cluster, [(1 << 21, 3), (100, 3)], [(1 << 15, 3), (100, 3)]),
    Program(escape, [(1 << 26,)] * 2, [(1 << 20,)] * 2),
    Program(blur, [(8192, 8192), (5, 5)], [(1024, 1024), (5, 5)]),
]
