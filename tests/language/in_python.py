"""Runs the body of a kernel twice: on a backend, and as plain Python on NumPy's arrays, one thread after another."""

import runpy
import textwrap
import types

import numpy as np

import accel

_HEAD = "import cmath, math\nimport numpy as np\nimport accel\nfrom accel import xp\n\n"


def _source(body, names, helpers):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    head = f"@accel.kernel\ndef subject({', '.join(names)}):\n    p = accel.global_id(0)\n"
    return f"{_HEAD}{textwrap.dedent(helpers)}\n{head}{body}\n"


def kernel(folder, body, names, helpers=""):
    path = folder / f"subject{len(list(folder.iterdir()))}.py"
    path.write_text(_source(body, names, helpers))
    return runpy.run_path(str(path))["subject"]


def _atomic_add(array, index, value):
    old = np.array(array[index])[()]
    array[index] += value
    return old


def by_python(body, threads, helpers="", **arguments):
    """A vector is a NumPy array here, so a body must not tell the two apart."""
    copies = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    plain = types.SimpleNamespace(
        **{name: getattr(np, name) for name in ("int32", "int64", "float32", "float64", "complex64", "float16")},
        kernel=lambda function: function,
        function=lambda function: function,
        vec=lambda *items: np.array(items[0] if len(items) == 1 else items),
        mat=np.array,
        unroll=lambda items: items,
        private=np.zeros,
        atomic_add=_atomic_add,
    )
    names = {"accel": plain, "xp": np}
    exec(_source(body, arguments, helpers).replace("import accel\nfrom accel import xp\n", ""), names)
    with np.errstate(all="ignore"):
        for thread in range(threads):
            plain.global_id = lambda axis, thread=thread: thread
            names["subject"](**copies)
    return {name: value for name, value in copies.items() if type(value) is np.ndarray}


def by_accel(folder, body, threads, helpers="", **arguments):
    given = {name: accel.asarray(value) if type(value) is np.ndarray else value for name, value in arguments.items()}
    kernel(folder, body, arguments, helpers).over(threads)(*given.values())
    return {name: value.to_numpy() for name, value in given.items() if isinstance(value, accel.Array)}


def assert_as_python(folder, body, threads, helpers="", tolerance=1e-5, **arguments):
    expected = by_python(body, threads, helpers, **arguments)
    assert any(not np.array_equal(expected[name], arguments[name]) for name in expected), "the body changes nothing"
    for name, found in by_accel(folder, body, threads, helpers, **arguments).items():
        np.testing.assert_allclose(found, expected[name], rtol=tolerance, atol=tolerance, err_msg=name)
