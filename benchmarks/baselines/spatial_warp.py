"""Rays, closest points and a density on Warp's Mesh and HashGrid, as its users would write them."""

import warp as wp

wp.config.log_level = wp.LOG_WARNING
wp.config.enable_backward = False


@wp.kernel
def cast(mesh: wp.uint64, image: wp.array2d(dtype=float)):
    row, column = wp.tid()
    pixel = 1.0 / float(image.shape[0])
    way = wp.vec3((float(column) + 0.5) * pixel - 0.5, -0.05 - (float(row) + 0.5) * pixel, -1.0)
    hit = wp.mesh_query_ray(mesh, wp.vec3(0.0, 1.9, 3.2), wp.normalize(way), 1e6)
    image[row, column] = wp.where(hit.result, hit.t, 0.0)


@wp.kernel
def approach(mesh: wp.uint64, probes: wp.array(dtype=wp.vec3), distances: wp.array(dtype=float)):
    i = wp.tid()
    hit = wp.mesh_query_point_no_sign(mesh, probes[i], 1e6)
    distances[i] = wp.length(wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v) - probes[i])


@wp.kernel
def weigh(grid: wp.uint64, points: wp.array(dtype=wp.vec3), densities: wp.array(dtype=float)):
    i = wp.hash_grid_point_id(grid, wp.tid())
    here, total = points[i], float(0.0)  # noqa: UP018 (Warp takes a bare literal for a constant)
    for j in wp.hash_grid_query(grid, here, 1.0):
        weight = wp.max(1.0 - wp.length_sq(points[j] - here), 0.0)
        total += weight * weight * weight
    densities[i] = total


def device(on_gpu):
    """None if Warp has no such device."""
    return ("cuda" if wp.is_cuda_available() else None) if on_gpu else "cpu"


class Surface:
    def __init__(self, vertices, triangles, pixels, probes, device):
        self._arrays = wp.array(vertices, dtype=wp.vec3, device=device), wp.array(triangles.ravel(), device=device)
        self._probes, self._device = wp.array(probes, dtype=wp.vec3, device=device), device
        self.image, self.distances = wp.zeros((pixels, pixels), device=device), wp.zeros(len(probes), device=device)
        self.sync = wp.synchronize

    def build(self):
        # Warp has lbvh only on a GPU.
        self._mesh = wp.Mesh(*self._arrays, bvh_constructor="sah" if self._device == "cpu" else "lbvh")

    def refit(self):
        self._mesh.refit()

    def rays(self):
        wp.launch(cast, self.image.shape, [self._mesh.id, self.image], device=self._device)

    def closest(self):
        wp.launch(approach, len(self._probes), [self._mesh.id, self._probes, self.distances], device=self._device)

    def results(self):
        return self.image.numpy(), self.distances.numpy()


class Cloud:
    def __init__(self, points, device):
        self._points, self._device = wp.array(points, dtype=wp.vec3, device=device), device
        self._grid, self._densities = wp.HashGrid(128, 128, 128, device=device), wp.zeros(len(points), device=device)
        self.sync = wp.synchronize

    def build(self):
        self._grid.build(self._points, 1.0)

    def density(self):
        wp.launch(weigh, len(self._points), [self._grid.id, self._points, self._densities], device=self._device)

    def result(self):
        return self._densities.numpy()
