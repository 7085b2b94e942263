"""A path tracer for matt surfaces under an even sky. It draws a knot, or any mesh that trimesh can read."""

import argparse
import math
import sys
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, vec, xp
from accel.spatial import Mesh

# A path goes on from this far above a surface, so that it does not hit that again. Scenes are a few units wide.
LIFT = 1e-4
MOST_BOUNCES = 200


class Scene(NamedTuple):
    mesh: Mesh
    # For each triangle, in red, green and blue: the share of light that it reflects, and the radiance that it emits.
    albedo: Array
    glow: Array
    sky: float


class Camera(NamedTuple):
    eye: Any
    # From the eye to the picture's top left corner, and from there along its two edges.
    corner: Any
    across: Any
    down: Any


@accel.function
def radiance(scene: Scene, origin: Any, direction: Any, rng: Any) -> Any:
    """One path's estimate of the light that comes back along a ray."""
    total, weight = vec(0.0, 0.0, 0.0), vec(1.0, 1.0, 1.0)
    for _ in range(MOST_BOUNCES):
        hit = scene.mesh.ray(origin, direction)
        if not hit.found:
            return total + weight * scene.sky
        total += weight * vec(scene.glow[hit.triangle])
        weight *= vec(scene.albedo[hit.triangle])
        # Russian roulette: dim paths end early, and those that go on count for more.
        survival = min(2 * max(weight), 1)
        if rng.uniform(accel.float32) >= survival:
            break
        weight /= survival
        normal = hit.normal if hit.normal.dot(direction) < 0 else -hit.normal
        # The normal plus a point on the unit sphere is distributed as Lambert's cosine law asks.
        z, angle = 2 * rng.uniform(accel.float32) - 1, 2 * math.pi * rng.uniform(accel.float32)
        ring = math.sqrt(1 - z * z)
        origin, direction = hit.point + LIFT * normal, normal + vec(ring * math.cos(angle), ring * math.sin(angle), z)
    return total


@accel.kernel(float=accel.float32)
def expose(scene: Scene, camera: Camera, sample: int, image: Array) -> None:
    row, column = accel.global_id()
    rng = accel.random.stream(0, row * image.shape[1] + column, sample)
    x, y = (column + rng.uniform(accel.float32)) / image.shape[1], (row + rng.uniform(accel.float32)) / image.shape[0]
    image[row, column] += radiance(scene, camera.eye, camera.corner + x * camera.across + y * camera.down, rng)


def render(scene: Scene, eye: Any, target: Any, width: float, shape: tuple[int, int], samples: int) -> Any:
    """`width` is the picture's, at a distance of 1 from the eye. Up is along y."""
    ahead = np.subtract(target, eye) / math.dist(target, eye)
    across = np.cross(ahead, (0, 1, 0))
    across *= width / np.linalg.norm(across)
    down = np.cross(ahead, across) * shape[0] / shape[1]
    camera = Camera(*(vec(np.float32(each)) for each in (eye, ahead - (across + down) / 2, across, down)))
    image = xp.zeros((*shape, 3), dtype=xp.float32)
    for sample in range(samples):
        expose.over(shape)(scene, camera, sample, image)
    return image.to_numpy() / samples


def scene_of(*parts: tuple[Any, Any, Any, Any], sky: float) -> Scene:
    """A part is its vertices, its triangles, its albedo and its glow."""
    corners = np.concatenate([np.float32(vertices)[triangles] for vertices, triangles, _, _ in parts])
    mesh = Mesh(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))
    albedo, glow = (np.concatenate([np.full((len(part[1]), 3), part[k]) for part in parts]) for k in (2, 3))
    return Scene(mesh, accel.asarray(albedo, xp.float32), accel.asarray(glow, xp.float32), sky)


def tube(points: Any) -> tuple[Any, Any]:
    """The surface through a grid of points that closes on itself both ways."""
    a = np.arange(points.size // 3).reshape(points.shape[:2])
    b, c, d = (np.roll(a, -1, axis) for axis in (0, 1, (0, 1)))
    return points.reshape(-1, 3), np.stack([a, b, c, c, b, d], axis=-1).reshape(-1, 3)


def knot(rings: int = 600) -> tuple[Any, Any]:
    t, angle = (np.linspace(0, 2 * math.pi, count, endpoint=False) for count in (rings, rings // 10))
    centres = np.column_stack([np.sin(t) + 2 * np.sin(2 * t), 2 * np.cos(2 * t) - np.cos(t), np.sin(3 * t)])
    along = np.roll(centres, -1, axis=0) - np.roll(centres, 1, axis=0)
    first = np.cross(along, (0, 0, 1))
    u, v = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, np.cross(along, first)))
    return tube(centres[:, None] + 0.55 * (np.cos(angle)[:, None] * u[:, None] + np.sin(angle)[:, None] * v[:, None]))


def square(centre: Any, half: float) -> tuple[Any, Any]:
    """The vertices and triangles of a horizontal square."""
    return centre + half * np.array([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]]), np.array([[0, 1, 2], [0, 2, 3]])


def read(path: str) -> tuple[Any, Any]:
    import trimesh

    model = trimesh.load_mesh(path)
    if not len(model.faces):
        raise accel.InputError(f"{path} has no triangles")
    return model.vertices, model.faces


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", nargs="?", help="a file such as bunny.ply; needs trimesh")
    parser.add_argument("--width", type=int, default=480)
    parser.add_argument("--samples", type=int, default=160)
    parser.add_argument("--plot", metavar="FILE", help="save the picture")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if options.mesh and not find_spec("trimesh"):
        sys.exit("Reading a mesh needs trimesh: run `pip install trimesh`")
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    if min(options.width, options.samples) < 1:
        parser.error("--width and --samples must be at least 1")
    vertices, triangles = read(options.mesh) if options.mesh else knot()
    # The model stands on the floor, and is 2 units large.
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    vertices = (vertices - np.where([True, False, True], (low + high) / 2, low)) * 2 / (high - low).max()
    model, floor = (vertices, triangles, (0.85, 0.35, 0.1), 0), (*square((0, 0, 0), 40), 0.7, 0)
    scene = scene_of(model, floor, (*square((-5, 6, 3), 5), 0, 2.2), sky=0.3)
    shape = max(options.width * 5 // 8, 1), options.width
    image = render(scene, (1.8, 3, 5), (0.15, 0.85, 0), 0.68, shape, options.samples)
    print(f"{len(triangles):,} triangles; the mean radiance is {image.mean():.3f}")
    if options.plot:
        from matplotlib.image import imsave

        imsave(options.plot, image.clip(0, 1) ** (1 / 2.2))


if __name__ == "__main__":
    main()
