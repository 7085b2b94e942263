"""The point grid and the mesh, beside Warp's."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np

import accel
from accel import Array, spatial, xp

from ._measure import Bench, Share, Target, check, check_close, for_backend

OF_CUPY = [Share(0.8, 0.95, of="cupy")]


@accel.kernel(float=accel.float32)
def cast(mesh: spatial.Mesh, image: Array) -> None:
    row, column = accel.global_id()
    pixel = 1 / len(image)
    hit = mesh.ray((0.0, 1.9, 3.2), ((column + 0.5) * pixel - 0.5, -0.05 - (row + 0.5) * pixel, -1.0))
    image[row, column] = hit.distance if hit.found else 0


@accel.kernel
def approach(mesh: spatial.Mesh, probes: Array, distances: Array) -> None:
    i = accel.global_id(0)
    distances[i] = mesh.closest(probes[i]).distance


@accel.kernel
def weigh(grid: spatial.PointGrid, points: Array, densities: Array) -> None:
    i, total = grid.order[accel.global_id(0)], 0.0
    for _, gap in grid.near(points[i]):
        total += (1 - gap.dot(gap)) ** 3
    densities[i] = total


class Surface:
    def __init__(self, vertices: Any, triangles: Any, pixels: int, probes: Any, name: str) -> None:
        *self._arrays, self._probes = (accel.asarray(each, backend=name) for each in (vertices, triangles, probes))
        self.image = xp.zeros((pixels, pixels), dtype=xp.float32, device=name)
        self.distances, self.sync = xp.zeros_like(self._probes[:, 0]), self.image.backend.synchronize

    def build(self) -> None:
        self._mesh = spatial.Mesh(*self._arrays)

    def refit(self) -> None:
        self._mesh.refit(check=False)

    def rays(self) -> None:
        cast.over(self.image.shape)(self._mesh, self.image)

    def closest(self) -> None:
        approach.over(len(self._probes))(self._mesh, self._probes, self.distances)

    def results(self) -> tuple[Any, Any]:
        return self.image.to_numpy(), self.distances.to_numpy()


class Cloud:
    def __init__(self, points: Any, name: str) -> None:
        self._points = accel.asarray(points, backend=name)
        self._grid, self._densities = spatial.PointGrid(self._points, 1.0), xp.zeros_like(self._points[:, 0])
        self.build, self.sync, self.result = (
            self._grid.rebuild,
            self._points.backend.synchronize,
            self._densities.to_numpy,
        )

    def density(self) -> None:
        weigh.over(len(self._points))(self._grid, self._points, self._densities)


def torus(rings: int) -> tuple[Any, Any]:
    """A rippled one, of `rings` squared triangles."""
    u, v = np.meshgrid(*(np.arange(count) * 2 * np.pi / count for count in (rings, rings // 2)), indexing="ij")
    tube = 0.35 + 0.04 * np.sin(8 * u)
    vertices = np.stack([(1 + tube * np.cos(v)) * np.cos(u), tube * np.sin(v), (1 + tube * np.cos(v)) * np.sin(u)], -1)
    a = np.arange(u.size, dtype=np.int32).reshape(u.shape)
    b, c, d = (np.roll(a, -1, axis) for axis in (0, 1, (0, 1)))
    return np.float32(vertices.reshape(-1, 3)), np.stack([np.stack([a, c, b], -1), np.stack([b, c, d], -1)]).reshape(
        -1, 3
    )


def uniform(count: int) -> Any:
    return np.random.default_rng(0).random((count, 3), np.float32)


def warp_for(bench: Bench) -> tuple[Any, str | None]:
    """The peer's module and its device, which is of the first backend's kind."""
    if importlib.util.find_spec("warp"):
        from .baselines import spatial_warp

        if device := spatial_warp.device(accel.get_backend(bench.backends[0]).device.supports("gpu")):
            return spatial_warp, device
    bench.skip("Warp's figures", "needs Warp (warp-lang) on this device")
    return None, None


def targets(name: str, on_gpu: Share | None, on_cpu: Share | None = None, long: bool = True) -> Sequence[Target]:
    """Work of many short launches, which is not `long`, has no target on the other backends."""
    if name == "cpu":
        return [on_cpu] if on_cpu else []
    return for_backend(name, [on_gpu] if on_gpu else [], OF_CUPY * long)


def _meshes(bench: Bench, rings: int, pixels: int, probes: int) -> None:
    vertices, triangles = torus(rings)
    inputs, (warp, device), first = (vertices, triangles, pixels, 3 * uniform(probes) - 1.5), warp_for(bench), None
    # No point of the surface is farther than this from a vertex.
    edge, nearest = 10 / rings, [np.linalg.norm(vertices - probe, axis=1).min() for probe in inputs[3][:20]]
    for who in ["Warp"] * bool(warp) + bench.backends:
        each = warp.Surface(*inputs, device) if who == "Warp" else Surface(*inputs, who)
        each.build(), each.refit(), each.rays(), each.closest()
        image, distances = each.results()
        first = first or (image, distances)
        check_close(distances[:20], nearest, f"a distance on {who}", atol=edge)
        # Warp leaves slivers out, and a ray that grazes the outline may go either way.
        check(np.mean(abs(distances - first[1]) > edge / 10) < 1e-3, f"the distances on {who} differ")
        check(image.any() and np.mean(abs(image - first[0]) > 1e-3) < 1e-3, f"the depths on {who} differ")
        for work, call, goals in (
            (f"a mesh of {len(triangles):,} triangles: building", each.build, [Share(0.7, 1.2), None, False]),
            ("refitting", each.refit, [None, None, False]),
            (f"{pixels}² rays", each.rays, [Share(0.9, 1.5), Share(1.5, 4)]),
            (f"{probes:,} closest points", each.closest, [Share(0.9, 1.5)]),
        ):
            bench.time(work, who, call, each.sync, runs=5, baseline="Warp", targets=targets(who, *goals))


def _grids(bench: Bench, count: int) -> None:
    # A point has 32 neighbours within a radius of 1.
    points, (warp, device), first = uniform(count) * (count * 4.19 / 32) ** (1 / 3), warp_for(bench), None
    expected = [(np.maximum(1 - ((points - point) ** 2).sum(axis=1), 0) ** 3).sum() for point in points[:5]]
    for who in ["Warp"] * bool(warp) + bench.backends:
        each = warp.Cloud(points, device) if who == "Warp" else Cloud(points, who)

        def both(each: Any = each) -> None:
            each.build(), each.density()

        both()
        first = each.result() if first is None else first
        check_close(each.result()[:5], expected, f"a density on {who}", atol=1e-3)
        check_close(each.result(), first, f"a density on {who}", atol=1e-3)
        work, goals = f"a grid of {count:,} points: building and the density", targets(who, Share(1.2, 2.5))
        bench.time(work, who, both, each.sync, runs=5, baseline="Warp", targets=goals)
        bench.time("building the grid alone", who, each.build, each.sync, runs=5, baseline="Warp")


def run(bench: Bench) -> None:
    _grids(bench, bench.size(1 << 22, 1000))
    _meshes(bench, *bench.size((1000, 2048, 1 << 18), (40, 32, 64)))


def on_cpu(bench: Bench) -> None:
    """The same mesh, with fewer questions."""
    _grids(bench, bench.size(1 << 17, 1000))
    _meshes(bench, *bench.size((1000, 1024, 1 << 11), (40, 32, 64)))
