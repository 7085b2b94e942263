"""Rows and blocks of arrays as values, with NumPy's broadcasting and aliasing."""

import numpy as np
import pytest

import accel
from accel import xp
from tests.language.in_python import assert_as_python, by_accel, kernel

THREADS = 5


def arrays():
    draw = np.random.default_rng(0)
    shapes = {"x": (3,), "v": (3,), "q": (4,), "F": (3, 3), "wide": (300,)}
    rows = {name: draw.normal(size=(THREADS, *shape)).astype(np.float32) for name, shape in shapes.items()}
    return rows | {"g": np.float32([0, -9.8, 1]), "f": draw.normal(size=(9, THREADS)).astype(np.float32), "dt": 0.25}


ROWS = {
    "update": "x[p] += dt * (v[p] + g)",
    "assign": "x[p] = v[p]\nv[p] = 0\nF[p] = x[p]\nq[p, ...] = dt",
    "slices": "q[p, :3] -= x[p, ::-1]\nq[p, -1:] = 7\nx[p, 1:] = q[p, ::2]\nF[p, :2, 1:] *= v[p, 1:]",
    "overlap": "q[p, 1:] = q[p, :-1]\nF[p] = F[p].T\nx[p, :2] += x[p, 1:]\nF[p] += F[p, 0]",
    "a view writes": "r = x[p]\nr += g\nr[0] = 5\nc = F[p, :, 1]\nc *= r\nF[p].T[0, 2] = 9",
    "a view sees writes": "r = x[p]\nx[p, 0] = 4\nv[p] = r\nF[p, 0], F[p, 1] = F[p, 1], F[p, 0]",
    "a copy does not": "r = x[p].copy()\nx[p, 0] = 4\nr += 1\nv[p] = r",
    "new axes": "F[p] = x[p][:, None] * v[p][None] - F[p].mT",
    "a column": "f[:, p] = f[::-1, p] * xp.sum(f[:, p])",
    "run-time starts": "k = 3 * p\nx[p] = wide[p, k : k + 3] + wide[p, k + 4 : k + 1 : -1]\nwide[p, :2] = 1",
    "run-time positions": "x[p, p % 3] = F[p, :, 1][p % 3] + F[p].T[-1, p % 2]",
    "products": "x[p] = F[p] @ v[p]\nv[p] = v[p] @ F[p]\nq[p, 0] = x[p] @ v[p]\nF[p] @= F[p].T",
    "comparisons": "x[p] = (x[p] > 0) * v[p] + ~(x[p] == x[p, 0])\nv[p] = (v[p] != g) & (g <= 0)",
    "unary": "x[p] = -v[p] + abs(+x[p]) ** 2 - 2.0**v[p] % 0.5 + 1 // g[2]",
    "tuples": "x[p] = x[p] * (1, 2, 3) + accel.vec(v[p])\nF[p] = x[p], v[p], (1, 2, 3)\nv[p] = accel.vec(1, 2, 3) - g",
    "iteration": "a, b, c = x[p] * 2\nq[p] = a, b, c, sum(v[p]) + math.dist(x[p], v[p]) + max(q[p])",
    "a loop sees writes": "for k, c in enumerate(q[p]):\n    q[p, (k + 1) % 4] += c",
    "but a tuple is taken at once": "for k, c in enumerate(tuple(q[p])):\n    q[p, (k + 1) % 4] += c",
    "view or value": "r = x[p]\nif r[0] > 0:\n    r = -r\nx[p] = r\nv[p] += r",
    "a guarded view": "v[p] = x[p + 1] if p + 1 < len(x) else xp.zeros(3)",
    "rows of two arrays": "F[p, 0] = x[p] if p % 2 else v[p]",
    "rows by one name": "r = x[p]\nif p % 2:\n    r = v[p]\nfor k in range(p // 3):\n    r = q[k, 1:]\nF[p, 0] = r",
    "a view before a loop": "r = x[p]\nfor k in range(p):\n    r = r * 0.5 + v[k]\nF[p, 1] = r",
    "a view in a loop": "r = xp.zeros(3)\nfor k in range(p):\n    if v[k, 0] > r[0]:\n        r = v[k]\nx[p] = r",
    "private": "a = accel.private((2, 3), x.dtype)\na[:] = x[p]\na[p % 2] += v[p]\na *= 2\nx[p] = a[0] - a[1]",
}


@pytest.mark.parametrize("name", ROWS)
def test_rows_do_what_numpys_do(backend, tmp_path, name):
    assert_as_python(tmp_path, ROWS[name], THREADS, **arrays())


HELPERS = """
UP = accel.vec(0.0, 1.0, 0.0)
TURN = accel.mat(((0.0, -1.0, 0.0), (1.0, 0.0, 0.0), (0.0, 0.0, 1.0)))

@accel.function
def bounced(u):
    if u[1] < 0:
        u[1] *= -0.5
    return u

@accel.function
def same(u):
    return u

@accel.function
def origin():
    return xp.zeros(3)

@accel.function
def push(row, by):
    row += by

@accel.function
def steps(start, count):
    for k in range(count):
        step = start * k
        yield step

@accel.function
def twice():
    own = xp.zeros(3)
    yield own
    yield own

@accel.function
def bumped(a, p):
    for k in range(2):
        a[p] += 1
        yield k

@accel.function
def between(row, low, high):
    return xp.sum(row[low:high])

@accel.function
def counted(count):
    return xp.sum(xp.ones(count))

TURNS = TURN, TURN.T * 2
"""
LOCALS = {
    "items": "u = x[p] * 2\nu[1] -= dt\nu[0], u[2] = u[2], u[0]\nu[p % 3] += 1\nx[p] = u",
    "a vector's items": "u = accel.vec(x[p])\nu[1] -= dt\nu[p % 3] = 7\nx[p] = u",
    "a matrix": "m = accel.mat([[1.0, dt], [x[p, 0], 0]])\nm[1, 1] = 3\nm[0][1] += 1\nF[p, :2, 1:] = m @ m.T",
    "rows and columns": "m = F[p] + 0\nm[0] = m[1]\nm[:, 2] += x[p]\nm[p % 3, :2] = 5\nm += m.T\nF[p] = m",
    "open positions": "m = xp.eye(3)\nfor k in range(p):\n    m[k % 3, p % 2] += m[p % 3][k % 2] + x[k, 0]\nF[p] = m",
    "a sum": "total = xp.zeros(3)\nfor k in range(p):\n    total += x[k] * dt\nv[p] = total",
    "a vector or an array": "u = accel.vec(1.0, 2.0, 3.0) if p % 2 else x[p] * 2\nu[0] = 4\nv[p] = u",
    "a shared name that is not read": "a = x[p] * 2\nb = a\nb += 1\nx[p] = b",
    "a helper changes its argument": "u = x[p] * 2\nu = bounced(u)\nv[p] = u + bounced(v[p] * 1)",
    "a helper updates a row": "push(x[p], v[p])\npush(x[p], v[p])",
    "each call gives a new array": "a, b = origin(), origin()\na[0] = 1\nb[1] = 2\nx[p] = a + b",
    "globals": "x[p] = TURN @ x[p] + UP\nm = TURN.copy()\nm[0, 0] = 2\nF[p] = m * TURN[0, 1]",
    "yielded arrays": "for step in steps(v[p] * 1, p):\n    step *= 2\n    x[p] += step",
    "masks": "u = x[p] + accel.vec(0, 0, 1)\nx[p] = xp.where(~(u > 0), 1, 0) + ~xp.all(u > -99) + ~(u > 0)[0]",
    "a constant mask": "x[p] = ~xp.isnan(1.0), ~(x[p, 0] > 0), ~xp.any(xp.zeros(3))",
    "zeros stay floats": "c = xp.zeros(3)\nc[:] = xp.astype(x[p] * 1e5, xp.int32)\nc[0] = 0.5\nv[p] = c * c",
    "zeros widen": "c = xp.zeros(3)\nc += x[p] * 0\nc += np.float64(1 + 1e-9)\nv[p] = (c - 1) * 1e9",
    "a table of matrices": "F[p] = TURNS[p % 2] + (TURNS if p else TURNS[::-1])[0]",
    "a choice of rows": "F[p, 0] = (x[p], v[p])[p % 2]",
    "lists": "x[p] = np.concatenate((x[p, :2], [1.0])) + np.clip(v[p], a_min=[0, 0, 1], a_max=5) + v[p].dot([1, 2, 3])",
    "formulas of extents": "d = x.shape[1]\nq[p] = xp.ones(d + 1) + xp.arange(1.0, 3, 0.5)\nx[p, : d - 1] = 0",
    "a comprehension over a row": "x[p] = accel.vec([k * v[p, k] for k in range(len(v[p]))])",
    "code for each extent": "if x.shape[1] == 2:\n    x[p] = x[p] @ xp.ones((2, 2))\nelse:\n    x[p] = x[p] @ F[p]",
    "each call has its own length": "x[p, 0] = between(wide[p], p + 1, p + 3) - between(wide[p], p + 2, p + 9)",
    "and its own extent": "x[p, 0] = counted(x.shape[1] + 1) - counted(x.shape[1] + 5)",
    "the end of a long row": "x[p] = wide[p, -3:] + wide[p, -7:-1:2]",
    "NumPy's floats": "x[p] = np.fabs(xp.astype(x[p] * 1e5, xp.int32)) * np.rint(xp.astype(v[p] * 1e5, xp.int32))",
    "exchanging names": "a, b = x[p] * 1, v[p] * 1\nfor k in range(p):\n    a, b = b, a + b\nx[p] = a",
}


@pytest.mark.parametrize("name", LOCALS)
def test_local_arrays_do_what_numpys_do(backend, tmp_path, name):
    if "float64" in LOCALS[name] and not backend.device.supports("float64"):
        pytest.skip("no float64")
    assert_as_python(tmp_path, LOCALS[name], THREADS, HELPERS, **arrays())


SHARED, VIEWED = "share its elements", "may be a view"
REFUSED = [
    ("a = x[p] * 2\nb = a\nb[0] = 1\nx[p] = a", SHARED),
    ("a = accel.vec(1, 2, 3)\nb = a\nb[0] = 1\nx[p] = a", SHARED),
    ("m = F[p] * 2\nt = m.T\nm += 1\nF[p] = t", SHARED),
    ("m = F[p] * 2\nr = m[0]\nr[1] = 1\nF[p] = m", SHARED),
    ("m = F[p] * 2\npair = m, 1\nm[0] = 1\nF[p] = pair[0]", SHARED),
    ("a = x[p] * 2\nb = a if p else v[p] * 2\na[0] = 1\nx[p] = b", SHARED),
    ("a = x[p] * 2\nsame(a)\nb = same(a)\na[0] = 1\nx[p] = b", SHARED),
    ("a = x[p] * 2\nbounced(v[p] * 2)\nbounced(a)\nx[p] = a", SHARED),
    ("a = x[p] * 2\nx[p] = a + bounced(a)", "still in use"),
    ("a = x[p] * 2\nb = a\nfor k in range(p):\n    v[p] += b\n    a[0] += 1", SHARED),
    ("a, b = x[p] * 2, v[p] * 2\nfor k in range(p):\n    a[0] += 1\n    v[p] += b\n    b = a", SHARED),
    ("a, b = x[p] * 2, v[p] * 2\nfor k in range(p):\n    b = a\nb[0] = 1\nx[p] = a", SHARED),
    ("m = F[p] * 2\nm[0], m[1] = m[1], m[0]", "still in use"),
    ("a = x[p] * 2\nfor k, c in enumerate(a):\n    a[2] = c", "still in use"),
    ("a = x[p] * 2\nfor step in steps(a, p):\n    a[0] = 1", SHARED),
    ("a = UP\na[0] = 1", "may be a global"),
    ("m = TURN\nm += 1", "may be a global"),
    ("r = x[p] if p else x[p] * 2\nr += 1", VIEWED),
    ("r = x[p] if p else x[p] * 2\nx[p, 0] = 1\nv[p] = r", VIEWED),
    ("push(x[p], 1)\nr = x[p] if p else x[p] * 2\npush(x[p], 1)\nv[p] = r", VIEWED),
    ("r = x[p] * 2\nfor k in range(p):\n    x[k] = 0\n    v[p] += r\n    r = x[k]", VIEWED),
    ("u = accel.vec(1, 2, 3) if p else x[p] * 2\nu == u", "xp.equal"),
    ("x[p] + q[p]", r"\(3,\) and \(4,\) do not broadcast"),
    ("x[p] = F[p]", r"shape \(3, 3\)"),
    ("F[p] @ q[p]", "no matrix product"),
    ("wide[p] * 2", "1 to 256 elements"),
    ("wide[p, 297:]", "depends on the length"),
    ("r = xp.flip(x[p])\nx[p] = r\nv[p] = r", VIEWED),
    ("r = xp.zeros(3)\nfor k in bumped(x, p):\n    v[p] = r\n    r = x[p]", VIEWED),
    ("a = xp.ones(3)\nfor b in twice():\n    a[0] = 7\n    v[p] = b\n    a = b", "has yielded"),
    ("x[p : 2 * p]", "constant length"),
    ("g += 1", "Every thread"),
    ("min(x[p], v[p])", r"xp\.minimum"),
    ("math.floor(x[p])", r"xp\.floor"),
    ("if x[p] == v[p]: pass", r"xp\.any"),
    ("F[xp.astype(x[p], xp.int32)]", r"tuple\(indices\)"),
    ("total = 0.0\ntotal += x[p]", r"xp\.zeros"),
    ("(x[p] > 0) + (v[p] > 0)", "bools"),
    ("a = xp.zeros(3, dtype=xp.int32)\na += x[p]", "fraction would be lost"),
    ("a = x[p] * 2\na[3]", "out of range"),
]


@pytest.mark.parametrize(("body", "advice"), REFUSED)
def test_what_could_differ_from_numpy_is_refused(tmp_path, body, advice):
    with accel.use("numpy"), pytest.raises(accel.CompileError, match=advice):
        by_accel(tmp_path, body, THREADS, HELPERS, **arrays())


@pytest.mark.parametrize(
    "body",
    [
        "x[p + 1] += 1",
        "a = x[p] * 2\na[p] = 1",
        "v[p, 0] = (x[p] * 2)[p]",
        "v[p, 0] = q[p, :2][p]",
        "x[p] = q[p, p : p + 3]",
    ],
)
def test_an_index_out_of_range_is_a_fault(backend, tmp_path, body):
    with pytest.raises(accel.KernelFault, match="out of range"):
        by_accel(tmp_path, body, THREADS, **arrays())


def test_a_kernel_follows_the_extents_and_layouts_of_its_rows(backend, tmp_path):
    double = kernel(tmp_path, "out[p] = 2 * x[p] + xp.arange(x.shape[1])", ["x", "out"])
    for width, step in ((4, 1), (3, 1), (4, 2), (4, 1)):
        x, out = np.arange(7.0 * width * step, dtype=np.float32).reshape(7, -1), xp.zeros((7, width), dtype=xp.float32)
        double.over(7)(accel.asarray(x)[:, ::step], out)
        assert np.array_equal(out.to_numpy(), 2 * x[:, ::step] + np.arange(width))


def test_aligned_rows_move_in_wide_accesses(tmp_path):
    q = accel.asarray(np.ones((8, 4), np.float32), backend="numpy")
    code = kernel(tmp_path, "q[p] *= 2", ["q"]).over(8).code(q, language="cuda")
    assert "*(const float4*)" in code and "*(float4*)" in code
    assert "float4" not in kernel(tmp_path, "q[p] *= 2", ["q"]).over(8).code(q[:, ::-1], language="cuda")


def test_a_vector_keeps_its_own_rules(backend, tmp_path):
    body = """
    u = accel.vec(x[p])
    before = u
    u += 1
    v[p] = before + (u == accel.vec(x[p]) + 1) + (F[p] @ u).z + x[p].y + (x[p] * 2).x
    """
    given = arrays()
    x, turned = given["x"], (given["F"] @ (given["x"] + 1)[..., None])[..., 0]
    expected = x + 1 + (turned[:, 2] + x[:, 1] + 2 * x[:, 0])[:, None]
    np.testing.assert_allclose(by_accel(tmp_path, body, THREADS, **given)["v"], expected, atol=1e-5)


def test_a_matrix_is_an_argument_or_a_global_that_may_change(backend):
    turn = accel.mat([[0.0, -1.0], [1.0, 0.0]])

    @accel.kernel
    def apply(scale, x, out):
        p = accel.global_id(0)
        out[p] = scale @ turn @ x[p] + (scale @ x[p]).dtype.itemsize

    x, out = np.float32([[1, 2], [3, 4]]), xp.zeros((2, 2), dtype=xp.float32)
    for scale in (accel.mat([[2.0, 0], [0, 3]]), accel.mat([[5, 1], [0, 3]]), accel.mat([[5, 1]])):
        turn[0, 0] += 1
        apply.over(2)(scale, accel.asarray(x), out)
        assert np.array_equal(out.to_numpy(), np.broadcast_to(x @ np.asarray(scale @ turn).T + 4, (2, 2)))


@pytest.mark.parametrize("spoil", [lambda m: m[:0], lambda m: m.astype(object), lambda m: m.astype("U3")])
def test_a_matrix_without_numbers_is_refused(tmp_path, spoil):
    with pytest.raises(accel.LaunchError, match="is a matrix of"):
        by_accel(tmp_path, "x[p] = m[0, 0]", 1, x=np.zeros(1), m=spoil(accel.mat([[1, 2]])))


def test_each_call_of_a_helper_stores_its_own_half(backend, tmp_path):
    helpers = "@accel.function\ndef put(a, k, value):\n    a[k] = value"
    body = "put(out, p + 1, h[p])\nput(out, p + 2, h[p + 1] * 2)"
    assert_as_python(tmp_path, body, 1, helpers, h=np.float16([3, 5]), out=np.zeros(3, np.float16))


def test_a_row_sorts_downwards(backend, tmp_path):
    x = arrays()["q"]
    found = by_accel(tmp_path, "x[p] = xp.sort(x[p], descending=True)", THREADS, x=x)["x"]
    assert np.array_equal(found, -np.sort(-x))


def test_vectors_and_matrices_work_on_the_host():
    m, u = accel.mat([[1, 2], [3, 4]]), accel.vec(5, 6)
    assert (m @ u, u @ m, u @ u, m[0] + u) == (accel.vec(17, 39), accel.vec(23, 34), 61, accel.vec(6, 8))
    assert (u.x, u.y, (m.T * u).tolist(), m.sum()) == (5, 6, [[5, 18], [10, 24]], 10)
    assert (np.array([1, 2]) + u, ~(u > 5)) == (accel.vec(6, 8), accel.vec(True, False))
    with pytest.raises(ValueError, match="rows of numbers"):
        accel.mat([["a"]])


@pytest.mark.parametrize(("dtype", "width"), [("f4", 4), ("f4", 3), ("f4", 6), ("f8", 2), ("i4", 4), ("c8", 2)])
def test_an_atomic_takes_a_whole_row(backend, tmp_path, dtype, width):
    if dtype == "f8" and not backend.device.supports("float64"):
        pytest.skip("no float64")
    x = (np.arange(3000 * width).reshape(-1, width) % 7 * (1 + 2j if dtype == "c8" else 1)).astype(dtype)
    sums = by_accel(tmp_path, "accel.atomic_add(sums, p % 3, x[p])", 3000, x=x, sums=np.zeros((3, width), dtype))[
        "sums"
    ]
    assert np.array_equal(sums, x.reshape(-1, 3, width).sum(0))


def test_an_atomic_on_a_row_gives_the_old_row(backend, tmp_path):
    body = "out[p] = accel.atomic_add(rows, p, (1, 2, 3, 4))\naccel.atomic_max(rows, p, 9)"
    rows = np.arange(12, dtype=np.float32).reshape(3, 4)
    found = by_accel(tmp_path, body, 3, rows=rows, out=np.zeros_like(rows))
    assert np.array_equal(found["out"], rows)
    assert np.array_equal(found["rows"], np.maximum(rows + np.arange(1, 5), 9))


def test_hopper_adds_a_row_in_one_instruction(tmp_path):
    rows = accel.asarray(np.ones((8, 4), np.float32), backend="numpy")
    code = kernel(tmp_path, "accel.atomic_add(rows, 0, p)", ["rows"]).over(8).code(rows, language="cuda")
    assert "red.global.add.v4.f32" in code and "atomicAdd" not in code


def test_subgroups_take_rows(backend):
    @accel.kernel
    def share(x, out):
        p = accel.global_id(0)
        out[p] = accel.subgroup_sum(x[p]) + accel.shuffle(x[p], 3)

    x, out = np.arange(64, dtype=np.float32).reshape(32, 2), xp.zeros((32, 2), dtype=xp.float32)
    share.over(32, group=32)(accel.asarray(x), out)
    assert (out.to_numpy() == x.sum(0) + x[3]).all()


def test_print_shows_small_arrays_and_complex_numbers(quick_backend, tmp_path, capsys):
    by_accel(tmp_path, "print(x[p], xp.eye(2) * x[p, 0], x[p, 1] - 2j, 1j)", 1, x=np.float32([[1.5, 2]]))
    assert capsys.readouterr().out == "[1.5, 2.0] [[1.5, 0.0], [0.0, 1.5]] (2.0-2.0j) (0.0+1.0j)\n"
