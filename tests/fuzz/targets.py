"""The readers, by what they read. Each is called as the commands call it."""

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from unittest import mock

import numpy as np

import accel
from accel.algorithms import cells, rdme, sat
from accel.algorithms.cells import _paraview
from accel.algorithms.frechet import _readers as curves
from accel.algorithms.life import _macrocell, _patterns, _readers, _rules
from accel.algorithms.rdme import _journal, _lm_file, _lm_reader
from accel.algorithms.reachability import _formats

from . import edits, text, trees

_SEEDS = Path(__file__).parent / "seeds"
_REPAIRS = "; (taking|reading|keeping|dropping|using) "
_MAP_MODULES = "pyogrio", "pyproj", "shapely"
_MODEL_WARNINGS = "leaves out units|so starts with none|the lattice is used|fits in no site|can never fire"


@dataclasses.dataclass(frozen=True)
class Target:
    """`files` are patterns for the seeds, `warnings` matches the intended ones, and `needs` are modules."""

    files: Sequence[str]
    readers: Sequence[Callable[[Path], None]]
    warnings: str = ""
    needs: Sequence[str] = ()
    structured: bool = False

    @functools.cached_property
    def seeds(self):
        return [path.read_bytes() for pattern in self.files for path in sorted(_SEEDS.glob(pattern))]

    def prepare(self):
        """Libraries are loaded before memory is capped."""
        for module in self.needs:
            importlib.import_module(module)

    def mutate(self, rng, data):
        if edits.is_list(data):
            return edits.mutate(rng, data)
        donor = rng.choice([each for each in self.seeds if not edits.is_list(each)] or [data])
        changed = trees.mutate(rng, data, donor) if self.structured and rng.random() < 0.6 else None
        return text.mutate(rng, data, donor) if changed is None else changed


def read_pattern(path, ignore_rule=False):
    # A sound macrocell file of a few lines can hold more runs than the memory that is allowed here.
    with mock.patch.object(_macrocell, "MAX_RUNS", 1 << 16):
        pattern = _readers.read(path, ignore_rule)
    x, y, length = pattern.x, pattern.y, pattern.length
    assert (length > 0).all()
    assert ((y[1:] > y[:-1]) | ((y[1:] == y[:-1]) & (x[1:] >= (x + length)[:-1]))).all(), "runs overlap"
    assert not pattern.rule or _rules.parse_rule(str(pattern.rule.rule)).rule == pattern.rule.rule
    size = _patterns.choose_size(pattern, pattern.rule or _rules.parse_rule("Life"), None, None)
    if size[0] * size[1] < 1 << 20:
        assert sum(int(block.sum()) for *_, block in _patterns.place(pattern, *size)) == pattern.population


def read_formula(path, strict=False):
    formula = sat.read(path, strict=strict)
    assert all(0 < abs(literal) <= formula.variables for clause in formula for literal in clause)


def read_question(path):
    formula = sat.read(path)
    shown, weights, _ = formula._question
    assert all(0 < variable <= formula.variables for variable in shown or ())
    assert all(0 < abs(literal) <= formula.variables and -literal in weights for literal in weights or ())


def read_curves(path):
    for shape in curves.read(path).shapes:
        assert len(shape.points) and np.isfinite(shape.points).all()
        shape.name.encode()


def read_cells(path, **options):
    simulation = cells.Simulation.load(path, backend="numpy", **options)
    assert np.isfinite(simulation.positions).all() and (simulation.diameters > 0).all()


def read_graph(path, columns=None):
    graph = _formats.read(path, columns)
    edges = graph.edges()
    assert ((edges >= 0) & (edges < graph.shape)).all()
    assert graph.names is None or len({name.encode() for name in graph.names}) == graph.shape[0]


def read_model(path):
    if path.suffix == ".npz":
        return read_cells(path)
    lattice = {"shape": (4, 4, 4), "spacing": 1e-7, "dt": 1e-3, "diffusion": 1e-12}
    model = rdme.load_model(path, **lattice if b"<sbml" in path.read_bytes() else {})
    assert all(0 <= reaction.propensity < np.inf for reaction in model._reactions)


def read_regions(path):
    lattice = {"shape": (5, 5, 5), "spacing": 1, "dt": 0.5, "diffusion": 0.2}
    rdme.load_model(edits.STORED / "rdme/events.xml", regions=path, **lattice)


def read_shapefile_part(path):
    """The input stands for each of a Shapefile's other parts in turn."""
    for ending in (".shx", ".dbf", ".prj"):
        for part in _SEEDS.glob("maps/walks.[sdp]*"):
            path.with_name(part.name).write_bytes((path if part.suffix == ending else part).read_bytes())
        with contextlib.suppress(accel.InputError):
            read_curves(path.with_name("walks.shp"))


def resume_run(path):
    for reader in (_lm_reader.is_unfinished, _lm_reader.read_origin, _lm_reader.read_counts, _lm_reader.read_identity):
        _lm_file.read(path, reader)
    rdme.Simulation.load(path, backend="numpy")


def read_journal(path):
    run = path.with_suffix("")
    run.write_bytes(edits.original("rdme/killed.lm.gz"))
    _journal.recover(run)
    assert run.stat().st_size <= len(edits.original("rdme/killed.lm.gz"))


def read_series(path):
    _paraview.Series(path, 1.0)


TARGETS = {
    "life": Target(["life/*"], [read_pattern, functools.partial(read_pattern, ignore_rule=True)]),
    "macrocell": Target(["macrocell/*"], [read_pattern, functools.partial(read_pattern, ignore_rule=True)]),
    "dimacs": Target(["dimacs/*"], [read_formula, functools.partial(read_formula, strict=True)], _REPAIRS),
    "counting": Target(["counting/*", "dimacs/projected.cnf"], [read_question], _REPAIRS),
    "csv": Target(
        ["csv/*"],
        [read_curves, functools.partial(read_cells, dtype="float32"), read_cells],
        "columns are not used",
    ),
    "drawings": Target(
        ["drawings/*"],
        [read_curves],
        needs=["shapely.geometry", "svgelements", "scipy.special", "scipy.integrate"],
        structured=True,
    ),
    "models": Target(
        ["models/*", "../../stored/rdme/model.toml", "runs/*", "checkpoints/*"],
        [read_model],
        _MODEL_WARNINGS,
        ["libsbml"],
        structured=True,
    ),
    "gps": Target(["gps/*"], [read_curves], needs=_MAP_MODULES, structured=True),
    "maps": Target(["maps/*.shp", "maps/*.gpkg", "maps/*.kmz"], [read_curves], needs=_MAP_MODULES),
    "shapefile-parts": Target(["maps/*.shx", "maps/*.dbf", "maps/*.prj"], [read_shapefile_part], needs=_MAP_MODULES),
    "tracks": Target(["tracks/*"], [read_curves], needs=["shapely"]),
    "sbml": Target(["sbml/*", "../../stored/rdme/*.xml"], [read_model], _MODEL_WARNINGS, ["libsbml"], structured=True),
    "regions": Target(["regions/*"], [read_regions], _MODEL_WARNINGS, ["libsbml"], structured=True),
    "runs": Target(["runs/*"], [read_model, resume_run], _MODEL_WARNINGS),
    "checkpoints": Target(["checkpoints/*"], [read_cells]),
    "journal": Target(["journal/*"], [read_journal]),
    "market": Target(["market/*"], [read_graph]),
    "edges": Target(
        ["edges/*"], [functools.partial(read_graph, columns=each) for each in (None, ("2", "1"), ("boss", "name"))]
    ),
    "networks": Target(["networks/*"], [read_graph], needs=["networkx"], structured=True),
    "series": Target(["series/*"], [read_series], structured=True),
}
