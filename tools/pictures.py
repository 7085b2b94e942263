"""Make the manual's pictures again: python tools/pictures.py [NAME ...]

Each shows what one of accel's commands or examples gave. It needs the extras images, plots and geometry.
"""

from __future__ import annotations

import argparse
import itertools
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
LARGEST = 1100, 640
# The examples whose pictures the manual shows.
EXAMPLES = (
    "heat_sink",
    "jelly_throw",
    "lennard_jones",
    "mpm",
    "path_tracer",
    "rigid_bodies",
    "shallow-water",
    "turbulence",
    "wave_inversion",
)


def accel(folder: Path, arguments: str, status: int = 0) -> Any:
    """Run a command in the folder, and return its JSON."""
    command = [sys.executable, "-m", "accel", *shlex.split(arguments), "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"accel {arguments} ended with status {done.returncode}\n{done.stderr}")
    return json.loads(done.stdout)


def life(folder: Path) -> None:
    gun = (folder / "gun.rle").read_text()
    (folder / "corner.rle").write_text(f"#CXRLE Pos=-46,-28\n{gun}")
    accel(folder, "life corner.rle --size 102x64 --edge dead --generations 195 --out picture.png")


def cells(folder: Path) -> None:
    accel(folder, "cells --model soma --steps 1000 --dtype float32 --plot picture.png")


def rdme(folder: Path) -> None:
    accel(folder, "rdme crowded-cell --plot picture.png")


def frechet(folder: Path) -> None:
    accel(folder, "frechet route.csv walk.csv --eps 1.4 --plot picture.png")


def closure(folder: Path) -> None:
    """A sparse graph whose edges join nearby nodes, and mostly lead forwards."""
    nodes, rng = 96, np.random.default_rng(3)
    starts = rng.integers(nodes, size=2 * nodes)
    pairs = np.column_stack([starts, starts + rng.integers(-4, 10, size=len(starts))])
    pairs = np.unique(pairs[(pairs[:, 1] >= 0) & (pairs[:, 1] < nodes) & (pairs[:, 0] != pairs[:, 1])], axis=0)
    header = f"%%MatrixMarket matrix coordinate pattern general\n{nodes} {nodes} {len(pairs)}"
    np.savetxt(folder / "edges.mtx", pairs + 1, "%d", header=header, comments="")
    accel(folder, "closure edges.mtx --out paths.mtx")
    figure = Figure(figsize=(8, 4.1), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("edges", "paths"), strict=True):
        entries = np.loadtxt(folder / f"{name}.mtx", int, comments="%", usecols=(0, 1))[1:] - 1
        matrix = np.zeros((nodes, nodes))
        matrix[tuple(entries.T)] = 1
        axes.imshow(matrix, ListedColormap(["white", COLOURS[0]]), interpolation="nearest")
        title = f"A graph of {len(entries)} edges" if name == "edges" else f"Its closure: {len(entries):,} entries"
        axes.set(title=title, xlabel="to node", ylabel="from node")
    figure.savefig(folder / "picture.png", dpi=120)


def sat(folder: Path) -> None:
    """A map in four colours. Variable 4 r + c + 1 says that region r has colour c."""
    frame = shapely.box(0, 0, 2, 1)
    centres = np.random.default_rng(1).random((70, 2)) * (2, 1)
    for _ in range(3):
        regions = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(centres), extend_to=frame)) & frame
        centres = shapely.get_coordinates(shapely.centroid(regions))
    regions = regions[centres[:, 0].argsort()]
    variables = np.arange(1, 4 * len(regions) + 1).reshape(-1, 4)
    clauses = variables.tolist()
    for a, b in itertools.combinations(range(len(regions)), 2):
        if regions[a].distance(regions[b]) < 1e-9:
            clauses += (-variables[[a, b]].T).tolist()
    lines = [f"p cnf {variables.size} {len(clauses)}", *(" ".join(map(str, [*clause, 0])) for clause in clauses)]
    (folder / "map.cnf").write_text("\n".join(lines))
    model = accel(folder, "sat map.cnf --first", status=10)["model"]
    figure = Figure(figsize=(7, 3.9), layout="constrained")
    axes = figure.subplots()
    for region, literals in zip(regions, np.reshape(model, (-1, 4)), strict=True):
        axes.fill(*region.exterior.xy, facecolor=COLOURS[np.argmax(literals > 0)], edgecolor="white", linewidth=1.5)
    title = f"Four colours for {len(regions)} regions: {variables.size} variables, {len(clauses)} clauses"
    axes.set(aspect="equal", xlim=(0, 2), ylim=(0, 1), title=title)
    axes.set_axis_off()
    figure.savefig(folder / "picture.png", dpi=120)


def example(name: str, folder: Path) -> None:
    script = DOCS.parent / "examples" / f"{name.replace('-', '_')}.py"
    subprocess.run([sys.executable, script, "--plot", "picture.png"], cwd=folder, check=True)


def main() -> None:
    makers: dict[str, Callable[[Path], None]] = {
        make.__name__: make for make in (life, cells, rdme, closure, frechet, sat)
    }
    makers |= {name: partial(example, name) for name in EXAMPLES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(makers)}; by default all")
    parser.add_argument("--into", type=Path, default=DOCS / "images", metavar="FOLDER")
    options = parser.parse_args()
    if unknown := set(options.names) - set(makers):
        parser.error(f"there is no picture {', '.join(unknown)}")
    for name in options.names or makers:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(shutil.copytree(DOCS / "samples", temporary, dirs_exist_ok=True))
            makers[name](folder)
            with Image.open(folder / "picture.png") as made:
                picture = made.convert("RGB")
        picture.thumbnail(LARGEST, Image.Resampling.LANCZOS)
        # A palette makes the file several times smaller.
        picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        picture.save(options.into / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
