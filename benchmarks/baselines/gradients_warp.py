"""Gradients by Warp's tape, as its users would write them: every step has arrays of its own."""

import warp as wp

from .mpm_warp import LAMBDA, MU, weights

wp.config.log_level = wp.LOG_WARNING
Field, Vectors = wp.array2d(dtype=float), wp.array(dtype=wp.vec3)
Matrices, Numbers, Nodes = wp.array(dtype=wp.mat33), wp.array(dtype=float), wp.array3d(dtype=wp.vec4)


@wp.kernel
def wave(before: Field, u: Field, c: Field, after: Field):
    i, j = wp.tid()
    if i > 0 and j > 0 and i < u.shape[0] - 1 and j < u.shape[1] - 1:
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        after[i, j] = 2.0 * u[i, j] - before[i, j] + c[i, j] * (around - 4.0 * u[i, j])


def wave_gradient(speed, start, steps, device):
    c, *fields = (wp.array(x, requires_grad=True, device=device) for x in (speed, *[start] * (steps + 2)))

    def run():
        # The backward pass itself zeroes the others.
        for array in (c, fields[0], fields[1]):
            array.grad.zero_()
        with wp.Tape() as tape:
            for t in range(steps):
                wp.launch(wave, c.shape, [fields[t], fields[t + 1], c, fields[t + 2]], device=device)
        tape.backward(grads={fields[-1]: fields[-1]})
        return c.grad

    return run


@wp.kernel
def attract(x: Vectors, out: Vectors):
    i = wp.tid()
    here = x[i]
    total = wp.vec3()
    for j in range(x.shape[0]):
        gap = x[j] - here
        squared = wp.dot(gap, gap) + 0.01
        total += gap * (1.0 / (squared * wp.sqrt(squared)))
    out[i] = total


def gravity_gradient(points, factors, device):
    x, given, out = (wp.array(a, dtype=wp.vec3, requires_grad=True, device=device) for a in (points, factors, points))

    def run():
        x.grad.zero_()
        with wp.Tape() as tape:
            wp.launch(attract, len(points), [x, out], device=device)
        tape.backward(grads={out: given})
        return x.grad

    return run


@wp.kernel
def to_grid(x: Vectors, v: Vectors, C: Matrices, F: Matrices, new_F: Matrices, grid: Nodes, dt: float):
    p = wp.tid()
    n = float(grid.shape[0])
    gradient = F[p] + dt * C[p] * F[p]
    new_F[p] = gradient
    U, s, _V = wp.svd3(gradient)
    J = s[0] * s[1] * s[2]
    principal = 0.3 * (2.0 * MU * wp.cw_mul(s - wp.vec3(1.0), s) + wp.vec3(LAMBDA * J * (J - 1.0)))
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
def on_grid(grid: Nodes, velocities: wp.array3d(dtype=wp.vec3), dt: float):
    i, j, k = wp.tid()
    here, node = grid[i, j, k], wp.vec3i(i, j, k)
    if here[3] > 0.0:
        v = wp.vec3(here[0], here[1], here[2]) / here[3] - wp.vec3(0.0, dt * 9.8, 0.0)
        free = wp.vec3(1.0)
        for a in range(3):
            if (node[a] < 3 and v[a] < 0.0) or (node[a] > grid.shape[0] - 4 and v[a] > 0.0):
                free[a] = 0.0
        velocities[i, j, k] = wp.cw_mul(v, free)


@wp.kernel
def to_particles(x: Vectors, grid: wp.array3d(dtype=wp.vec3), new_x: Vectors, v: Vectors, C: Matrices, dt: float):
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
                share = w[i, 0] * w[j, 1] * w[k, 2] * grid[corner[0] + i, corner[1] + j, corner[2] + k]
                velocity += share
                gradient += wp.outer(share, wp.vec3(float(i), float(j), float(k)) - f)
    new_x[p] = x[p] + dt * velocity
    v[p] = velocity
    C[p] = 4.0 * n * gradient


def jelly_gradient(fields, side, steps, dt, device):
    """Of half the sum of the squared velocities at the end, by those at the start."""
    options, dtypes = {"requires_grad": True, "device": device}, (wp.vec3, wp.vec3, wp.mat33, wp.mat33)
    states = [[wp.array(x, dtype=t, **options) for x, t in zip(fields, dtypes, strict=False)] for _ in range(steps + 1)]
    grids = [[wp.zeros((side,) * 3, dtype=dtype, **options) for dtype in (wp.vec4, wp.vec3)] for _ in range(steps)]

    def run():
        with wp.Tape() as tape:
            for old, new, (grid, velocities) in zip(states, states[1:], grids, strict=False):
                grid.zero_()
                wp.launch(to_grid, len(old[0]), [*old, new[3], grid, dt], device=device)
                wp.launch(on_grid, grid.shape, [grid, velocities, dt], device=device)
                wp.launch(to_particles, len(old[0]), [old[0], velocities, *new[:3], dt], device=device)
        for array in (*states[0], *(each for pair in grids for each in pair)):
            array.grad.zero_()
        tape.backward(grads={states[-1][1]: states[-1][1]})
        return states[0][1].grad

    return run
