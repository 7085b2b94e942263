"""The steady temperature of a part that is heated from below and cooled by air, by linear finite elements.

The part is a heat sink, or any mesh of tetrahedra that meshio can read. Units are millimetres, watts and kelvins.
"""

import argparse
import itertools
import sys
from importlib.util import find_spec
from typing import Any

import numpy as np

import accel
from accel import Array, sparse, xp

# Of aluminium, in W/(mm K); and from a surface to air from a fan, in W/(mm² K).
CONDUCTIVITY, TRANSFER = 0.2, 1e-4


@accel.kernel
def conduct(points: Array, cells: Array, blocks: Array) -> None:
    """For each tetrahedron, the heat that leaves each corner for a kelvin at each."""
    cell = accel.global_id(0)
    edges = xp.stack([points[cells[cell, k]] - points[cells[cell, 0]] for k in range(1, 4)])
    slopes = np.linalg.inv(edges).T
    gradients = xp.concat([-xp.sum(slopes, axis=0, keepdims=True), slopes])
    blocks[cell] = CONDUCTIVITY * abs(np.linalg.det(edges)) / 6 * gradients @ gradients.T


def surface(cells: Any) -> Any:
    """The faces that only one tetrahedron has."""
    faces = np.sort(cells[:, list(itertools.combinations(range(4), 3))].reshape(-1, 3), axis=1)
    faces, counts = np.unique(faces, axis=0, return_counts=True)
    return faces[counts == 1]


def temperatures(points: Any, cells: Any, power: float) -> tuple[Any, float]:
    """Each point's rise above the air, and the power that the air takes. The heat enters by the faces of least z."""
    faces = surface(cells)
    a, b, c = np.moveaxis(points[faces], 1, 0)
    areas, heights = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, points[:, 2] - points[:, 2].min()
    heated = heights[faces].max(axis=1) <= 1e-6 * heights.max()
    if not heated.any():
        raise accel.InputError("the part has no flat face at its least z, through which to heat it")
    loads = np.bincount(faces[heated].ravel(), np.repeat(areas[heated], 3), len(points))
    # Each cooled face gives a third of its area to each corner.
    cooling = TRANSFER / 3 * np.bincount(faces[~heated].ravel(), np.repeat(areas[~heated], 3), len(points))

    blocks, nodes = xp.empty((len(cells), 4, 4)), accel.asarray(cells, xp.int32)
    conduct.over(len(cells))(accel.asarray(points, blocks.dtype), nodes, blocks)
    own = xp.arange(len(points), dtype=xp.int32)
    rows, columns = xp.broadcast_arrays(nodes[:, :, None], nodes[:, None, :])
    values, rows, columns = (
        xp.concat([xp.reshape(of_cells, (-1,)), of_points])
        for of_cells, of_points in ((blocks, accel.asarray(cooling, blocks.dtype)), (rows, own), (columns, own))
    )
    # Where cells share two points, their entries are summed.
    matrix = sparse.csr_array((values, (rows, columns)))
    diagonal = matrix.diagonal()
    heat = accel.asarray(power * loads / loads.sum(), blocks.dtype)
    rise, info = sparse.cg(matrix, heat, rtol=1e-7, M=lambda residual: residual / diagonal)
    if info:
        raise accel.InputError(f"the solve failed with the status {info}. Has a cell no volume?")
    return rise.to_numpy(), float(cooling @ rise.to_numpy())


def from_cubes(filled: Any, side: float) -> tuple[Any, Any]:
    """Points and tetrahedra. Each cube becomes six, one for each order of steps along its diagonal."""
    steps = np.array(list(itertools.permutations(np.eye(3, dtype=int))))
    corners = np.argwhere(filled)[:, None, None] + np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    points, cells = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    return side * points, cells.reshape(-1, 4)


def heat_sink(side: float) -> tuple[Any, Any]:
    """Six fins on a plate, on a block that is heated."""
    x, y, z = (np.indices([round(length / side) for length in (42, 32, 32)]) + 0.5) * side
    block = (abs(x - 13) < 5) & (abs(y - 6) < 6)
    return from_cubes(np.where(z < 2, block, (z < 6) | (x % 8 < 2)), side)


def read(path: str) -> tuple[Any, Any]:
    import meshio

    model = meshio.read(path)
    if not len(cells := model.get_cells_type("tetra")):
        raise accel.InputError(f"{path} has no linear tetrahedra")
    if others := sorted({block.type for block in model.cells if block.dim == 3} - {"tetra"}):
        raise accel.InputError(f"{path} also has cells that are not linear tetrahedra: {', '.join(others)}")
    # A point that no cell uses would have no equation.
    used, cells = np.unique(cells, return_inverse=True)
    return model.points[used], cells.reshape(-1, 4)


def plot(path: str, points: Any, cells: Any, rise: Any) -> None:
    from matplotlib.figure import Figure

    figure, faces = Figure(figsize=(7, 4.6), layout="constrained"), surface(cells)
    axes = figure.add_subplot(projection="3d", elev=22, azim=-72)
    drawn = axes.plot_trisurf(*points.T, triangles=faces, cmap="inferno", antialiased=False)
    drawn.set_array(rise[faces].mean(axis=1))
    drawn.autoscale()
    axes.set_box_aspect(np.ptp(points, axis=0), zoom=1.15)
    axes.set_axis_off()
    figure.colorbar(drawn, label="kelvins above the air", shrink=0.8)
    figure.savefig(path, dpi=110)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", nargs="?", help="a file such as part.msh, in millimetres; needs meshio")
    parser.add_argument("--power", type=float, default=30, help="in watts")
    parser.add_argument("--side", type=float, default=1, choices=(0.25, 0.5, 1, 2), help="of the heat sink's cells")
    parser.add_argument("--plot", metavar="FILE", help="draw the temperature")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if options.mesh and not find_spec("meshio"):
        sys.exit("Reading a mesh needs meshio: run `pip install meshio`")
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    points, cells = read(options.mesh) if options.mesh else heat_sink(options.side)
    rise, taken = temperatures(points, cells, options.power)
    print(f"{len(cells):,} cells; the hottest point is {rise.max():.2f} K above the air, which takes {taken:.2f} W")
    if options.plot:
        plot(options.plot, points, cells, rise)


if __name__ == "__main__":
    main()
