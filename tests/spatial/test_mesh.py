"""Mesh, against a test of every triangle in float64, and against shapes whose answers are known."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import accel
from accel import xp
from accel.spatial import Hit, Mesh
from accel.spatial._triangles import covers_origin

pytestmark = pytest.mark.slow(on=("jax", "opencl"))


@accel.function
def store(hit, out):
    out[0], out[1], out[2] = float(hit.found), hit.distance, hit.triangle
    out[3:6], out[6:9], out[9:12] = hit.barycentric, hit.point, hit.normal


@accel.kernel
def cast(mesh, origins, directions, reach: float, out):
    i = accel.global_id(0)
    store(mesh.ray(origins[i], directions[i], reach), out[i])


@accel.kernel
def approach(mesh, places, reach: float, out):
    i = accel.global_id(0)
    store(mesh.closest(places[i], max_distance=reach), out[i])


@accel.kernel
def classify(mesh, places, out):
    i = accel.global_id(0)
    out[i] = mesh.contains(places[i])


def hits(kernel, mesh, *arrays, reach=math.inf, dtype=np.float32):
    out = xp.zeros((len(arrays[0]), 12), dtype=dtype)
    kernel.over(len(out))(mesh, *(accel.asarray(np.array(each, dtype)) for each in arrays), reach, out)
    rows = out.to_numpy()
    return Hit(rows[:, 0] == 1, rows[:, 1], rows[:, 2].astype(int), *np.split(rows[:, 3:], 3, axis=1))


def inside(mesh, places):
    out = xp.zeros(len(places), dtype=xp.bool)
    classify.over(len(out))(mesh, accel.asarray(np.float32(places)), out)
    return out.to_numpy()


def first_hits(corners, origins, directions):
    """Möller and Trumbore's test."""
    a, b, c = np.moveaxis(corners.astype(float), 1, 0)
    way, start = (directions / np.linalg.norm(directions, axis=1, keepdims=True))[:, None], origins[:, None] - a
    p, q = np.cross(way, c - a), np.cross(start, b - a)
    with np.errstate(all="ignore"):
        u, v, t = np.array([np.vecdot(start, p), np.vecdot(way, q), np.vecdot(c - a, q)]) / np.vecdot(b - a, p)
        return np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0), t, np.inf).min(axis=1)


def least_distances(corners, places):
    """The least over each triangle's edges, and over its plane where the foot lies inside."""
    a, b, c = np.moveaxis(corners.astype(float) - places[:, None, None], 2, 0)
    normal, edges = np.cross(b - a, c - a), ((a, b), (b, c), (c, a))
    with np.errstate(all="ignore"):
        over = np.all([np.vecdot(np.cross(p, q), normal) > 0 for p, q in edges], axis=0)
        found = [np.where(over, abs(np.vecdot(a, normal)) / np.linalg.norm(normal, axis=2), np.inf)]
        for p, q in edges:
            share = np.nan_to_num(-np.vecdot(p, q - p) / np.vecdot(q - p, q - p)).clip(0, 1)
            found.append(np.linalg.norm(p + share[..., None] * (q - p), axis=2))
    return np.min(found, axis=(0, 2))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def soup(count):
    return normal(count, 1, 3, seed=1) + 0.5 * normal(count, 3, 3, seed=2)


def mesh_of(corners):
    return Mesh(corners.reshape(-1, 3), np.arange(3 * len(corners), dtype=np.int32).reshape(-1, 3))


def assert_as_every_triangle(mesh, corners, scale=1.0):
    dtype, origins, directions = corners.dtype, normal(200, 3, seed=3) * np.float32(scale), normal(200, 3, seed=4)
    directions[:60] = np.tile([*np.eye(3), *-np.eye(3)], (10, 1))
    close = {"rtol": 0, "atol": 300 * np.finfo(dtype).eps * scale}
    ray, near = hits(cast, mesh, origins, directions, dtype=dtype), hits(approach, mesh, origins, dtype=dtype)
    np.testing.assert_allclose(ray.distance, first_hits(corners, origins, directions.astype(float)), **close)
    np.testing.assert_allclose(near.distance, least_distances(corners, origins), **close)
    assert near.found.all() and np.array_equal(ray.found, ray.distance < np.inf)
    for hit in (ray, near):
        _, distance, triangle, weights, point, _ = (each[hit.found] for each in hit)
        np.testing.assert_allclose(np.einsum("nk,nkx->nx", weights, corners[triangle]), point, **close)
        np.testing.assert_allclose(np.linalg.norm(point - origins[hit.found], axis=1), distance, **close)
        assert (weights > -1e-5).all()
    return ray


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.slow)])
def test_a_random_soup(backend, dtype):
    if dtype == "f8" and not backend.device.supports("float64"):
        pytest.skip("no float64")
    corners = soup(150).astype(dtype)
    ray = assert_as_every_triangle(mesh_of(corners), corners)
    a, b, c = np.moveaxis(corners[ray.triangle[ray.found]], 1, 0)
    across = np.cross(b - a, c - a)
    assert 50 < ray.found.sum() < 200
    np.testing.assert_allclose(ray.normal[ray.found], across / np.linalg.norm(across, axis=1)[:, None], atol=1e-5)


def degenerate():
    corners = np.round(soup(150) * 64) / 64
    corners[:30, 1] = corners[:30, 0]
    corners[30:60] = corners[30:60, :1]
    corners[60:90, 2] = (corners[60:90, 0] + corners[60:90, 1]) / 2
    return corners


def deep():
    """Each bit of the keys splits off one triangle, and a ray can pass through all of their boxes."""
    centres = np.concatenate([np.eye(3) * 0.5**k for k in range(24)] + [np.zeros((78, 3))])
    sizes = np.where(np.arange(150) < 72, 2, 1e-20)[:, None, None]
    shapes = np.array([[-1, -1, -1], [1, 1, 0.3], [0.2, -1, 1]]) * np.sign(normal(150, 1, 3))
    return np.float32(centres[:, None] + sizes * shapes)


AWKWARD = {
    "degenerate": (degenerate(), 1),
    "duplicates": (np.tile(soup(3), (50, 1, 1)), 1),
    "deep": (deep(), 1),
    "an outlier": (np.concatenate([soup(149), 1e12 + soup(1)]), 1),
    "tiny": (soup(150) * np.float32(1e-12), 1e-12),
    "huge": (soup(150) * np.float32(1e15), 1e15),
}


@pytest.mark.slow(on=("numpy",))
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_triangles(backend, name):
    corners, scale = AWKWARD[name]
    assert_as_every_triangle(mesh_of(corners), corners, scale)


def test_the_deep_tree_is_deep(quick_backend):
    children = mesh_of(deep())._tree.nodes.to_numpy()[:, 12:14]
    level, depth = [0], 0
    while len(level):
        level, depth = children[level][children[level] >= 0], depth + 1
    assert depth > 64


@pytest.mark.slow(on=("numpy",))
@pytest.mark.parametrize("count", [1, 2, 3, 8, 9, 64, 600])
def test_every_size_of_tree(backend, count):
    assert_as_every_triangle(mesh_of(soup(count)), soup(count))


def ball():
    """150 triangles."""
    points = normal(77, 3)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points, ConvexHull(points)


@pytest.mark.parametrize("shift", [0, 1000])
def test_no_ray_slips_through_an_edge_or_a_vertex(backend, shift):
    points, hull = ball()
    corners = (points + np.float32(shift))[hull.simplices]
    shares = np.linspace(0, 1, 9, dtype=np.float32)[:, None, None, None]
    targets = (corners + shares * (np.roll(corners, 1, axis=1) - corners)).reshape(-1, 3)
    origins = np.float32(shift + 0.15 * normal(len(targets), 3))
    hit = hits(cast, mesh_of(corners), origins, targets - origins)
    np.testing.assert_allclose(hit.distance, np.linalg.norm(targets - origins, axis=1), atol=1e-5 + 1e-6 * shift)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_side_of_an_edge_is_exact(quick_backend, dtype):
    @accel.kernel
    def cover(corners, out):
        i = accel.global_id(0)
        out[i] = covers_origin(*[accel.vec(corners[i, k]) for k in range(3)], False)

    corners = np.random.default_rng(0).normal(size=(500, 3, 2)).astype(dtype)
    corners[:, 1] = corners[:, 0] * -abs(corners[:, 1, :1])
    out, expected = xp.zeros(500, dtype=xp.bool), []
    cover.over(500)(accel.asarray(corners), out)
    for triangle in corners.tolist():
        a, b, c = [[Fraction(x) for x in corner] for corner in triangle]
        sides = [p[0] * q[1] - p[1] * q[0] for p, q in ((a, b), (b, c), (c, a))]
        expected.append(min(sides) >= 0 or max(sides) <= 0)
    assert out.to_numpy().tolist() == expected


def test_inside_a_convex_hull(backend):
    points, hull = ball()
    places = np.concatenate([0.6 * normal(300, 3, seed=1), points * np.float32([1, 1, 0.5]), points - (0, 0, 3)])
    heights = (places @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
    clear = abs(heights) > 1e-5
    assert np.array_equal(inside(mesh_of(points[hull.simplices]), places)[clear], heights[clear] < 0)


def cubes(filled):
    """All six faces of each unit cube, facing outwards."""
    unit = np.array(list(itertools.product((0, 1), repeat=3)))
    faces = unit[ConvexHull(unit).simplices]
    inward = np.vecdot(np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0]), faces[:, 0] - 0.5) < 0
    faces[inward] = faces[inward, ::-1]
    return np.float32(np.argwhere(filled)[:, None, None] + faces).reshape(-1, 3, 3)


def test_inside_cubes_in_line_with_their_edges_and_with_repeated_faces(backend):
    filled = np.random.default_rng(0).random((3, 3, 3)) < 0.4
    corners = cubes(filled)
    corners = np.concatenate([corners, np.roll(corners[::3], 1, axis=1), corners[::5], corners[::7, [0, 0, 1]]])
    places = np.indices((9, 9, 9)).reshape(3, -1).T / 2 - 0.5
    around = [np.floor(places + step).astype(int) + 1 for step in itertools.product((-0.1, 0.1), repeat=3)]
    around = np.array([np.pad(filled, 1)[tuple(cell.T)] for cell in around])
    clear = around.all(axis=0) | ~around.any(axis=0)
    assert np.array_equal(inside(mesh_of(corners), places)[clear], around[0, clear])


@pytest.mark.parametrize("vertices", [0, 4])
def test_an_empty_mesh(backend, vertices):
    mesh, places = Mesh(normal(vertices, 3), np.zeros((0, 3), np.int32)), normal(200, 3)
    mesh.refit()
    for hit in (hits(cast, mesh, places, places), hits(approach, mesh, places)):
        assert not hit.found.any() and (hit.distance == np.inf).all() and (hit.triangle == -1).all()
    assert not inside(mesh, places).any()


def test_limits_and_queries_that_mean_nothing(quick_backend):
    mesh = mesh_of(cubes(np.ones((1, 1, 1))))
    origins = [[0.5, 0.5, 3], [0.5, 0.5, 3.5], [np.nan, 0, 0], [np.inf, 0, 0], [0.5, 0.5, 0.5], [0.5, 0.5, 0.5]]
    directions = [[0, 0, -1e-30]] * 4 + [[0, 0, 0], [np.nan, 0, 1]]
    assert hits(cast, mesh, origins, directions, reach=2).distance.tolist() == [2] + [np.inf] * 5
    assert hits(approach, mesh, origins, reach=2).distance.tolist() == [2, np.inf, np.inf, np.inf, 0.5, 0.5]
    assert not hits(approach, mesh, origins, reach=-2).found.any()
    assert inside(mesh, origins).tolist() == [False] * 4 + [True] * 2


def test_a_refit_follows_the_vertices_and_can_be_recorded(backend):
    vertices = accel.asarray(soup(150).reshape(-1, 3))
    mesh = Mesh(vertices, np.arange(450, dtype=np.int32).reshape(-1, 3))
    recording = accel.record(lambda: mesh.refit(check=False))
    moved = soup(150)[::-1].copy()
    vertices[...] = moved.reshape(-1, 3)
    recording.replay()
    assert_as_every_triangle(mesh, moved)


def test_a_refit_follows_host_data(quick_backend):
    corners = soup(150)
    mesh = mesh_of(corners)
    corners *= 0.5
    mesh.refit()
    assert_as_every_triangle(mesh, corners)


def test_a_triangle_whose_square_underflows_is_met(quick_backend):
    mesh, above = mesh_of(np.float32([[[-1e-20, -1e-20, 0], [1e-20, 0, 0], [0, 1e-20, 0]]])), [[0, 0, 1]]
    assert hits(cast, mesh, above, [[0, 0, -1]]).distance == hits(approach, mesh, above).distance == 1


def test_a_search_on_the_host_says_that_it_needs_a_kernel(quick_backend):
    mesh, places = mesh_of(soup(3)), normal(5, 3)
    for search, *arguments in (mesh.ray, places, places), (mesh.closest, places), (mesh.contains, places):
        with pytest.raises(accel.AccelError, match="only inside a kernel"):
            search(*arguments)


def test_a_bad_refit_changes_nothing_or_leaves_the_triangle_out(quick_backend):
    mesh, bad = mesh_of(soup(150)), soup(150).reshape(-1, 3)
    bad[448, 1] = np.nan
    with pytest.raises(accel.InputError, match="vertex 448"):
        mesh.refit(bad)
    assert_as_every_triangle(mesh, soup(150))
    mesh.refit(bad, check=False)
    assert_as_every_triangle(mesh, soup(150)[:-1])


@pytest.mark.parametrize(
    ("vertices", "triangles", "cause"),
    [
        *((np.float32([[0, 0, 0], [0, x, 0]]), [[0, 1, 1]], "vertex 1 is at") for x in (np.nan, -np.inf, 1e30)),
        *((normal(3, 3), [[0, 1, 2], [0, k, 2]], rf"triangle 1 is \[0, {k}, 2\]") for k in (-1, 3, 2**32)),
        (normal(3, 2), [[0, 1, 2]], "vertices must have the shape"),
        (normal(4, 3), [[0, 1, 2, 3]], "triangles must have the shape"),
        (normal(3, 3), [[0.0, 1, 2]], "must be integers"),
    ],
)
def test_bad_input_is_refused(quick_backend, vertices, triangles, cause):
    with pytest.raises(accel.InputError, match=cause):
        Mesh(vertices, triangles)
