"""Death, removal and uptake, and the ids of the cells that are left."""

import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel.algorithms import cells
from accel.algorithms.cells import _checks


def apart(count):
    """So far from one another that no force acts."""
    return 50.0 * np.indices((count, 1, 1)).reshape(3, -1).T[::-1]


@accel.kernel
def by_fate(c: cells.Cells) -> None:
    i = accel.global_id(0)
    if i < c.size:
        c.fields.seen[i] = c.id[i]
        if c.fields.fate[i] & 1:
            c.divide(i)
        if c.fields.fate[i] & 2:
            c.remove(i)


@pytest.mark.slow(on=("jax", "opencl"))
def test_removal_and_division_follow_a_plain_list(backend):
    rng, count = np.random.default_rng(0), 240
    tissue = cells.Simulation(apart(count), 1, repulsion=0, attraction=0)
    for name, values in (("fate", 0), ("seen", 0), ("founder", np.arange(count))):
        tissue.add_field(name, values, dtype=np.int32)
    tissue.add_kernel(by_fate)
    founders, next_id = {k: k for k in range(count)}, count
    # The first step also outgrows the columns.
    for _ in range(4):
        tissue.fields["fate"] = fates = rng.choice(4, len(tissue), p=(0.3, 0.4, 0.2, 0.1))
        seen = {}
        for cell, fate in zip(list(founders), fates, strict=True):
            seen[cell] = cell
            if fate & 2:
                del founders[cell]
            elif fate & 1:
                founders[next_id], seen[next_id], next_id = founders[cell], cell, next_id + 1
        tissue.step()
        assert tissue.ids.tolist() == list(founders)
        assert tissue.fields["founder"].tolist() == list(founders.values())
        assert tissue.fields["seen"].tolist() == [seen[cell] for cell in founders]
        assert_allclose(tissue.positions, apart(count)[list(founders.values())], atol=1)


def test_a_removed_cell_pushes_no_more(quick_backend):
    three, two = (cells.Simulation([(0, 0, 0), (0, 8, 0), (5, 4, 0)][:n], 10, types=[0, 0, 1][:n]) for n in (3, 2))
    three.add_death(type=1)
    for each in (three, two):
        each.step(2)
    assert_array_equal(three.positions, two.positions)


def test_cells_die_at_their_rate_and_each_rule_draws_apart(quick_backend):
    tissue = cells.Simulation(apart(4000), dt=0.5)
    tissue.add_death(0.2)
    tissue.add_death(0.2, becomes=1)
    tissue.step(6)
    share = math.exp(-0.2 * 3)
    for found, chance in ((len(tissue), share), ((tissue.types == 0).sum(), share**2)):
        assert abs(found - 4000 * chance) < 4 * math.sqrt(4000 * chance * (1 - chance))


@pytest.mark.slow(on=("jax", "opencl"))
def test_uptake_starves_a_crowded_voxel(backend):
    places = [(10, 10, 10), (20, 20, 20), (30, 30, 30), (70, 10, 10), (70, 70, 70)]
    tissue = cells.Simulation(places, types=[0, 0, 0, 0, 1], bounds="closed", dt=0.5)
    tissue.add_substance("food", resolution=2)
    tissue.substances["food"] = 8
    tissue.add_uptake("food", 50**3, type=0)
    tissue.add_death(substance="food", below=2)
    tissue.step()
    expected = np.full((2, 2, 2), 8.0)
    expected[:, 0, 0] *= np.exp([-1.5, -0.5])
    assert_allclose(tissue.substances["food"], expected, rtol=1e-5)
    assert len(tissue) == 5
    tissue.step()
    assert tissue.ids.tolist() == [3, 4]


def test_ids_from_a_file_outlive_their_cells_and_a_checkpoint(quick_backend, tmp_path):
    (tmp_path / "cells.csv").write_text("id,x,y,z,diameter\n7,0,0,0,9\n20,50,0,0,9\n31,99,0,0,9\n")
    tissue = cells.Simulation.load(tmp_path / "cells.csv", dt=0.1)
    tissue.remove([31, 7])
    tissue.add_growth(threshold=5, rate=300)
    tissue.step()
    tissue.add_death(0.5)
    assert tissue.ids.tolist() == [20, 32]
    tissue.save(tmp_path / "cells.npz")
    again = cells.Simulation.load(tmp_path / "cells.npz")
    for each in (tissue, again):
        each.step(12)
    assert 4 < len(tissue) < tissue.ids[-1] - 30
    assert_array_equal(again.ids, tissue.ids)
    assert_array_equal(again.positions, tissue.positions)
    with pytest.raises(accel.InputError, match=f"cell {tissue.ids[1]}: the mass"):
        tissue.mass = np.arange(len(tissue)) != 1


@pytest.mark.parametrize("name", ["none.npz", "none.csv", "none.vtu"])
def test_all_may_die(quick_backend, tmp_path, name):
    tissue = cells.Simulation(apart(3))
    tissue.add_death(type=0)
    tissue.step(3)
    tissue.save(path := Path(tmp_path, name))
    assert (len(tissue), tissue.steps, tissue.positions.shape) == (0, 3, (0, 3))
    assert name == "none.vtu" or len(cells.Simulation.load(path)) == 0


def test_bad_rules_and_ids_are_refused(quick_backend, monkeypatch):
    tissue = cells.Simulation(apart(2), 9, bounds="closed")
    tissue.add_substance("food")
    for call, words in (
        (lambda: tissue.add_death(), "every cell would die"),
        (lambda: tissue.add_death(-1), "rate must be at least 0"),
        (lambda: tissue.add_death(substance="food"), "go together"),
        (lambda: tissue.add_death(substance="air", below=1), "no substance 'air'"),
        (lambda: tissue.add_death(1, becomes=-1), "becomes must be"),
        (lambda: tissue.add_uptake("food", -1), "rate must be at least 0"),
        (lambda: tissue.remove([0, 2]), "no cell has the id 2"),
        (lambda: tissue.remove([True, False]), "for a mask"),
    ):
        with pytest.raises(accel.InputError, match=words):
            call()
    assert len(tissue) == 2
    monkeypatch.setattr(_checks, "MAX_IDS", 3)
    tissue.add_growth(threshold=5)
    with pytest.raises(accel.InputError, match="more cells have lived"):
        tissue.step()


@pytest.mark.slow
def test_the_spheroid_starves_at_its_centre(quick_backend):
    ball = cells.model("spheroid")
    first = len(ball)
    ball.step(800)
    radii, dead = np.linalg.norm(ball.positions - 200, axis=1), ball.types == 1
    rim = np.percentile(radii, 95)
    assert len(ball) > 5 * first and ball.ids[-1] >= len(ball)
    assert dead[radii < 0.4 * rim].mean() > 0.9 and dead[radii > 0.9 * rim].mean() < 0.05
    assert ball.substances["oxygen"][9:11, 9:11, 9:11].max() < 0.4


@pytest.mark.parametrize(
    ("text", "columns", "diameter"),
    [
        ("x,y\n1,2\n3,4\n", None, 1),
        ("1,2\n3,4\n", None, 1),
        ("X (mm);Y (mm);Radius (µm)\n1;2;500,5\n3;4;500,5\n", None, 1.001),
        (f"Area (µm²),X (mm),Y (mm)\n{math.pi * 1e6},1,2\n{math.pi * 1e6},3,4\n", None, 2),
        (f"area_um2,x_mm,y_mm\n{math.pi * 1e6},1,2\n{math.pi * 1e6},3,4\n", "area=area_um2", 2),
        ("u,v\n1,2\n3,4\n", "u,v", 1),
    ],
)
def test_a_table_of_x_and_y_lies_in_a_plane(quick_backend, tmp_path, text, columns, diameter):
    (tmp_path / "flat.csv").write_text(text, encoding="utf-8")
    tissue = cells.Simulation.load(tmp_path / "flat.csv", columns=columns)
    assert tissue.positions.tolist() == [[1, 2, 0], [3, 4, 0]]
    assert_allclose(tissue.diameters, diameter)


@pytest.mark.parametrize("name", ["depth", "Slice", "nucleus_z"])
def test_a_column_that_may_be_z_is_not_dropped(quick_backend, tmp_path, name):
    (path := tmp_path / "flat.csv").write_text(f"x,y,{name}\n1,2,5\n3,4,6\n")
    with pytest.raises(accel.InputError, match=f"{name}' may give it.*z=none"):
        cells.Simulation.load(path)
    assert cells.Simulation.load(path, columns=f"z={name}").positions[:, 2].tolist() == [5, 6]
    with pytest.warns(UserWarning, match="not used"):
        assert not cells.Simulation.load(path, columns="z=none").positions[:, 2].any()


def test_dead_cells_beside_named_types_are_read_back(quick_backend, tmp_path):
    (path := tmp_path / "tissue.csv").write_text("x,y,type\n0,0,stroma\n50,0,tumour\n")
    tissue = cells.Simulation.load(path)
    tissue.add_death(type=1, becomes=2)
    tissue.step()
    tissue.save(path)
    assert cells.Simulation.load(path).type_names == ("stroma", "type 2")
