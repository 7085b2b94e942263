"""Random programs on rows, small matrices and complex numbers. The same text, run by NumPy, is the oracle.

All values are small whole numbers, so that every backend must give the same ones, however it rounds.
"""

import functools
import types
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import accel

from .oracle import load
from .tape import Tape
from .text import Text

PROGRAM_BYTES = 400
_THREADS = 37
_ROW, _MATRIX = (3,), (3, 3)
_SHAPES = {"x": _ROW, "q": (4,), "F": _MATRIX, "h": (4,), "sums": (4,)}
_VIEWS = {
    _ROW: (
        "x[p]",
        "x[p, ::-1]",
        "q[p, :3]",
        "q[p, 1:]",
        "F[p, p % 3]",
        "F[p, :, 1]",
        "F[p].T[2]",
        "q[p, p % 2 : p % 2 + 3]",
    ),
    _MATRIX: ("F[p]", "F[p].T[:]", "F[p, ::-1]"),
}
# In the twin this is a copy. Where rows of different strides overlap, NumPy's own assignment reads what it has written.
_READ_FIRST = "<read first>"
# The refusals by which accel says that a local array would have to be shared.
_ALLOWED = ("may share its elements", "may be a view", "has yielded")
_HELPERS = """
@accel.function
def same(a):
    return a

@accel.function
def bumped(a, by):
    a[0] += by
    return a

@accel.function
def multiples(a, count):
    for k in range(count):
        yield a * k
"""


class _Writer:
    def __init__(self, data):
        self.tape = Tape(data)
        self.dtype = self.tape.pick(("float32", "float32", "float64", "complex64", "complex128", "int32"))
        self.half, self.is_strided = self.tape.pick((np.float16, ml_dtypes.bfloat16)), self.tape.one_in(3)
        self.names, self.statements_left = {"a": _ROW, "b": _ROW, "m": _MATRIX}, 9

    def small(self):
        return self.tape.pick(("2", "(-1)", "3", "(p % 3)", *("1j", "(1 - 2j)") * self.dtype.startswith("c")))

    def position(self):
        return self.tape.pick(("0", "1", "-1", "p % 3"))

    def place(self, shape):
        """Something that can be written to."""
        names = [name for name, own in self.names.items() if own == shape]
        parts = [f"m[{self.position()}]", "m[:, 0]", f"{names[0]}[::-1]"] if shape == _ROW else ["m.T"]
        return self.tape.pick(self.tape.pick((names, names, _VIEWS[shape], parts)))

    def bounded(self, shape, depth):
        """Of -1, 0 and 1, by which a product does not grow."""
        return f"xp.clip(xp.real({self.of(shape, depth)}), -1, 1)"

    def number(self, depth):
        row = functools.partial(self.of, _ROW, depth)
        forms = {
            self.small: 3,
            lambda: f"{row()}[{self.position()}]": 4,
            lambda: f"{self.of(_MATRIX, depth)}[{self.position()}, {self.position()}]": 2,
            lambda: f"xp.sum({row()})": 1,
            lambda: f"xp.max(xp.imag({row()}) + xp.real({row()}))": 1,
            lambda: f"({row()} @ {self.bounded(_ROW, depth)})": 1,
        }
        return self.tape.weighted(forms)()

    def factorised(self):
        square = f"({self.bounded(_MATRIX, 0)} * 1.0)"
        whole = self.tape.pick(
            (
                f"np.linalg.det({square})",
                f"np.linalg.det({square} + 5 * xp.eye(3)) * np.linalg.inv({square} + 5 * xp.eye(3))[0, 1]",
                f"xp.sum(np.linalg.eigh({square})[0] ** 2)",
                f"xp.sum(np.linalg.svd({square})[1] ** 2)",
                f"xp.sum(np.linalg.qr({square})[1] ** 2)",
            )
        )
        return f"x[p, {self.position()}] = round({whole})"

    def of(self, shape, depth):
        if depth <= 0:
            return self.place(shape)
        one, row = (functools.partial(self.of, each, depth - 1) for each in (shape, _ROW))
        forms = {
            lambda: self.place(shape): 2,
            lambda: f"({one()} {self.tape.pick('+-')} {self.tape.pick((one, row))()})": 5,
            lambda: f"({one()} * {self.small()})": 2,
            lambda: f"({one()} - {self.number(depth - 1)})": 2,
            lambda: f"({one()} * {self.bounded(shape, depth - 1)})": 1,
            lambda: f"({self.bounded(_MATRIX, depth - 1)} @ {one()})": 2,
            lambda: f"xp.where(xp.real({row()}) > 0, {one()}, {one()})": 1,
            lambda: f"({one()} if {self.condition()} else {one()})": 2,
            lambda: f"{self.tape.pick(('same', 'xp.conj', 'xp.flip', 'xp.negative', 'xp.zeros_like'))}({one()})": 2,
            lambda: f"{one()}.copy()": 1,
        }
        if shape == _ROW:
            forms[lambda: f"xp.concat([{row()}[2:], {row()}[:2]])"] = 1
            forms[lambda: "xp.astype(h[p, :3], x.dtype)"] = 1
            forms[lambda: f"np.linalg.cross({row()}, {self.bounded(_ROW, 0)})"] = 1
        else:
            forms[lambda: f"xp.stack([{row()}, {row()}, {row()}], axis={self.tape.below(2)})"] = 1
        return self.tape.weighted(forms)()

    def condition(self):
        return self.tape.pick(("p % 2", "p > 20", "x[p, 0].real > 0", "xp.any(a == b)"))

    def nested(self, depth, last=()):
        return [f"    {line}" for line in (*self.block(1 + self.tape.below(2), depth + 1), *last)]

    def statement(self, depth):
        name = self.tape.pick(list(self.names))
        shape, sign = self.names[name], self.tape.pick("+-")
        value = functools.partial(self.of, shape, 2)
        forms = {
            lambda: [f"{name} = {self.of(shape, self.tape.below(3))}"]: 5,
            lambda: [f"{name} {sign}= {value()}"]: 3,
            lambda: [f"{name}[{self.position()}] {self.tape.pick(('=', '+='))} {self.number(1)}"]: 3,
            lambda: [f"m[{self.position()}, 1:] = {_READ_FIRST}({self.of(_ROW, 1)}[:2])"]: 1,
            lambda: [
                f"{self.tape.pick(_VIEWS[shape])} {self.tape.pick(('=', '+=', '-='))} {_READ_FIRST}({value()})"
            ]: 5,
            lambda: [f"h[p, 1:] = xp.real({self.of(_ROW, 1)}) * 41"]: 1,
            lambda: ["a, b = b, a"]: 1,
            lambda: [f"{name} = bumped({self.of(shape, 1)}, {self.small()})"]: 1,
            lambda: [f"accel.atomic_add(sums, p % 2, xp.concat([{self.of(_ROW, 1)}, [1]]))"]: 1,
            lambda: [self.factorised()]: self.tape.one_in(3),
        }
        if depth < 2:
            leave = [f"if {self.condition()}:", f"    {self.tape.pick(('break', 'continue'))}"] * self.tape.below(2)
            forms[lambda: [f"if {self.condition()}:", *self.nested(depth)]] = 2
            forms[lambda: [f"if {self.condition()}:", *self.nested(depth), "else:", *self.nested(depth)]] = 2
            forms[lambda: ["for _ in range(p % 3):", *self.nested(depth, leave)]] = 3
            forms[lambda: [f"for {name} in multiples({self.of(shape, 1)}, p % 3):", *self.nested(depth, leave)]] = 1
        return self.tape.weighted(forms)()

    def block(self, count, depth=0):
        lines = []
        while count and (self.statements_left > 0 or not lines):
            count, self.statements_left = count - 1, self.statements_left - 1
            lines += self.statement(depth)
        return lines

    def source(self):
        starts = [
            f"{name} = {self.tape.pick(_VIEWS[shape])}{' * 2' * self.tape.below(2)}"
            for name, shape in self.names.items()
        ]
        body = self.block(self.statements_left)
        ends = [f"out[p, {k}] = {name}" for k, name in enumerate(self.names) if not self.tape.one_in(3)]
        head = f"{_HELPERS}\n@accel.kernel\ndef kernel({', '.join(_SHAPES)}, out):"
        return "\n    ".join([head, "p = accel.global_id(0)", *starts, *body, *ends]) + "\n"


@dataclass(frozen=True)
class RowCase:
    programs: tuple[bytes]
    prefers_strict = False

    @functools.cached_property
    def _written(self):
        return (writer := _Writer(self.programs[0])), writer.source()

    def source(self, strict):
        kernel, twin = (self._written[1].replace(_READ_FIRST, text) for text in ("", "np.copy"))
        return Text(f"\nimport numpy as np\nimport accel\nfrom accel import xp\n{kernel}", twin)

    def recipe(self):
        return repr(self.programs[0].hex())

    def _arrays(self):
        writer, draw = self._written[0], np.random.default_rng(list(self.programs[0][:16]))
        arrays = {}
        for name, shape in (_SHAPES | {"out": (3, 3, 3)}).items():
            real, imag = draw.integers(-4, 5, (2, _THREADS, *shape))
            dtype = np.dtype(writer.half if name == "h" else writer.dtype)
            arrays[name] = (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
        return arrays

    @functools.cached_property
    def _expected(self):
        arrays, plain = self._arrays(), types.SimpleNamespace(kernel=lambda f: f, function=lambda f: f)
        plain.atomic_add = lambda array, index, row: np.add(array[index], row, out=array[index])
        twin = load(self.source(False).twin, "<rows>", {"accel": plain, "np": np, "xp": np})["kernel"]
        for thread in range(_THREADS):
            plain.global_id = lambda axis, thread=thread: thread
            twin(**arrays)
        return arrays

    def _run(self, backend, launch):
        module = load(self.source(False).kernel, f"<rows {hash(self):x}>")
        arrays = {name: accel.asarray(array, backend=backend) for name, array in self._arrays().items()}
        if self._written[0].is_strided:
            arrays = {name: accel.xp.stack([array, array], axis=-1)[..., 1] for name, array in arrays.items()}
        launch(module["kernel"].over(_THREADS))(**arrays)
        return arrays

    def is_worth_running(self):
        """Not if its numbers grow too large to be exact, or if accel refuses it for a reason that it may."""
        if any(abs(array.astype(complex)).max() > 2**15 for array in self._expected.values()):
            return False
        try:
            self._run("numpy", lambda launch: launch.code)
        except Exception as error:
            return not any(reason in str(error) for reason in _ALLOWED)
        return True

    def problems(self, backend):
        for name, array in self._run(backend, lambda launch: launch).items():
            found, expected = array.to_numpy(), self._expected[name]
            for index in np.argwhere(found != expected)[:1].tolist():
                yield f"{name}{index} is {found[*index]}, but NumPy gives {expected[*index]}"
