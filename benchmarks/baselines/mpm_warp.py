"""examples/mpm.py in Warp, as its users would write it."""

import warp as wp

wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"enable_backward": False})

MU, LAMBDA = wp.constant(400.0), wp.constant(280.0)


@wp.func
def weights(f: wp.vec3):
    a, b, c = wp.vec3(1.5) - f, f - wp.vec3(1.0), f - wp.vec3(0.5)
    return wp.matrix_from_rows(0.5 * wp.cw_mul(a, a), wp.vec3(0.75) - wp.cw_mul(b, b), 0.5 * wp.cw_mul(c, c))


@wp.kernel
def to_grid(
    x: wp.array(dtype=wp.vec3),
    v: wp.array(dtype=wp.vec3),
    C: wp.array(dtype=wp.mat33),
    F: wp.array(dtype=wp.mat33),
    packing: wp.array(dtype=float),
    grid: wp.array3d(dtype=wp.vec4),
    dt: float,
):
    p = wp.tid()
    n, stiffness = float(grid.shape[0]), float(0.3)  # noqa: UP018 (Warp's way to make a variable)
    gradient = F[p] + dt * C[p] * F[p]
    U, s, V = wp.svd3(gradient)
    if packing[p] > 0.0:
        elastic = wp.max(wp.min(s, wp.vec3(1.0045)), wp.vec3(0.975))
        packed = packing[p] * s[0] * s[1] * s[2] / (elastic[0] * elastic[1] * elastic[2])
        packing[p] = packed
        s = elastic
        gradient = U * wp.diag(s) * wp.transpose(V)
        stiffness = wp.clamp(wp.exp(10.0 * (1.0 - packed)), 0.1, 5.0)
    F[p] = gradient
    J = s[0] * s[1] * s[2]
    principal = stiffness * (2.0 * MU * wp.cw_mul(s - wp.vec3(1.0), s) + wp.vec3(LAMBDA * J * (J - 1.0)))
    affine = C[p] / n - 4.0 * n * dt * U * wp.diag(principal) * wp.transpose(U)
    place, velocity = x[p] * n, v[p]
    corner = wp.vec3i(int(place[0] - 0.5), int(place[1] - 0.5), int(place[2] - 0.5))
    f = place - wp.vec3(corner)
    w = weights(f)
    for i in range(3):
        for j in range(3):
            for k in range(3):
                u = velocity + affine * (wp.vec3(float(i), float(j), float(k)) - f)
                share = w[i, 0] * w[j, 1] * w[k, 2] * wp.vec4(u[0], u[1], u[2], 1.0)
                wp.atomic_add(grid, corner[0] + i, corner[1] + j, corner[2] + k, share)


@wp.kernel
def on_grid(grid: wp.array3d(dtype=wp.vec4), dt: float, gravity: float):
    i, j, k = wp.tid()
    here, node = grid[i, j, k], wp.vec3i(i, j, k)
    if here[3] > 0.0:
        v = wp.vec3(here[0], here[1], here[2]) / here[3] - wp.vec3(0.0, dt * gravity, 0.0)
        for a in range(3):
            if (node[a] < 3 and v[a] < 0.0) or (node[a] > grid.shape[0] - 4 and v[a] > 0.0):
                v[a] = 0.0
        grid[i, j, k] = wp.vec4(v[0], v[1], v[2], here[3])


@wp.kernel
def to_particles(
    x: wp.array(dtype=wp.vec3),
    v: wp.array(dtype=wp.vec3),
    C: wp.array(dtype=wp.mat33),
    grid: wp.array3d(dtype=wp.vec4),
    dt: float,
):
    p = wp.tid()
    n = float(grid.shape[0])
    place = x[p] * n
    corner = wp.vec3i(int(place[0] - 0.5), int(place[1] - 0.5), int(place[2] - 0.5))
    f = place - wp.vec3(corner)
    w = weights(f)
    velocity, gradient = wp.vec3(), wp.mat33()
    for i in range(3):
        for j in range(3):
            for k in range(3):
                here = grid[corner[0] + i, corner[1] + j, corner[2] + k]
                share = w[i, 0] * w[j, 1] * w[k, 2] * wp.vec3(here[0], here[1], here[2])
                velocity += share
                gradient += wp.outer(share, wp.vec3(float(i), float(j), float(k)) - f)
    x[p] = x[p] + dt * velocity
    v[p] = velocity
    C[p] = 4.0 * n * gradient


class Simulation:
    def __init__(self, fields, side, device):
        dtypes = wp.vec3, wp.vec3, wp.mat33, wp.mat33, float
        self.fields = [wp.array(data, dtype=dtype, device=device) for data, dtype in zip(fields, dtypes, strict=True)]
        self._grid, self._device = wp.zeros((side,) * 3, dtype=wp.vec4, device=device), device

    def step(self, dt, gravity=9.8):
        count, grid, device = len(self.fields[0]), self._grid, self._device
        grid.zero_()
        wp.launch(to_grid, count, [*self.fields, grid, dt], device=device)
        wp.launch(on_grid, grid.shape, [grid, dt, gravity], device=device)
        wp.launch(to_particles, count, [*self.fields[:3], grid, dt], device=device)

    def synchronize(self):
        wp.synchronize_device(self._device)
