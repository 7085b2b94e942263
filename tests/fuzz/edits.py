"""Inputs for the binary formats: a file of tests/stored/, and a list of edits to it.

The first line is `edit PATH`. Each other line is JSON, such as `["set", "accel@step", -1]`. Such a list can be
mutated, shrunk and read, where random bytes would seldom get past a checksum.
"""

import contextlib
import functools
import gzip
import io
import json
import warnings
import zipfile
from pathlib import Path

import h5py
import numpy as np

from .trees import odd_value, places

STORED = Path(__file__).parents[1] / "stored"
_DTYPES = "? i1 u1 i2 >i4 u4 i8 u8 f2 f4 >f8 g c16 S4 U2 V4 M8[s] O i4,f4".split()  # noqa: SIM905
_LENGTHS = [0, 1, 2, 9, 64, 300, 1000, 10**5, 10**7, 10**9, 2**31, 2**40]
_FACTS = "accel_cells"


def is_list(data):
    return data.startswith(b"edit ")


@functools.cache
def original(name):
    data = (STORED / name).read_bytes()
    return gzip.decompress(data) if name.endswith(".gz") else data


def _changed(old, action, argument):
    if action == "cast":
        return np.asarray(old).astype(argument)
    if action == "reshape":
        return np.resize(old, argument)
    if action == "item":
        new = np.array(old)
        new.flat[argument[0] % new.size] = argument[1]
        return new
    return argument if action == "set" else np.full_like(old, argument)


class _Hdf5:
    """A name is a path, or a path and an attribute with @ between them."""

    def __init__(self, data):
        self._content = io.BytesIO(data)
        self._file = h5py.File(self._content, "r+")

    def names(self):
        paths = []
        self._file.visit(paths.append)
        return paths + [f"{path}@{key}" for path in paths for key in self._file[path].attrs]

    def edit(self, action, name, argument):
        if action == "axes":
            return self._change_axes(*argument)
        path, _, key = name.partition("@")
        holder, key = (self._file[path].attrs, key) if key else (self._file, path)
        old = holder.get(key)
        old = old[()] if isinstance(old, h5py.Dataset) else old
        holder.pop(key, None)
        if action == "declare":
            self._file.create_dataset(path, argument, old.dtype, chunks=True)
        elif action == "link":
            holder[key] = h5py.SoftLink(f"/{argument}") if argument else h5py.ExternalLink("absent.lm", "/")
        elif action == "empty":
            self._file.create_group(path) if argument else holder.__setitem__(key, h5py.Empty("f8"))
        elif action != "drop":
            holder[key] = _changed(old, action, argument)

    def _change_axes(self, old, new):
        """A size changes wherever it stands, so that the file agrees with itself. It then holds no values."""
        for name in self.names():
            path, _, key = name.partition("@")
            if key and np.array_equal(self._file[path].attrs[key], old):
                self._file[path].attrs[key] = new
            elif not key and old in (shape := getattr(self._file[path], "shape", ())):
                dtype = self._file.pop(path).dtype
                self._file.create_dataset(path, [new if n == old else n for n in shape], dtype, chunks=True)

    def finish(self):
        self._file.close()
        return self._content.getvalue()


class _Checkpoint:
    """A name is an array's, or the number of a place in the JSON, or the keys that lead there."""

    def __init__(self, data):
        self._entries = dict(np.load(io.BytesIO(data)))
        self._facts = json.loads(self._entries.pop(_FACTS).tobytes())
        self._packing = zipfile.ZIP_STORED

    def names(self):
        return [*self._entries, _FACTS, *range(len(list(places(self._facts))))]

    def edit(self, action, name, argument):
        if action == "link":
            self._packing = (zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)[len(str(argument)) % 3]
        elif not isinstance(name, str):
            if isinstance(name, int):
                holder, key = list(places(self._facts))[name]
            else:
                holder, key = functools.reduce(lambda value, key: value[key], name[:-1], self._facts), name[-1]
            holder.pop(key) if action == "drop" else holder.__setitem__(key, argument)
        elif action == "drop":
            del self._entries[name]
        elif action == "declare":
            header = {"descr": "<f8", "fortran_order": False, "shape": tuple(argument)}
            np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
            self._entries[name] = stream.getvalue()
        elif action == "empty":
            self._entries[name] = b"[" * 100_000 if argument else b""
        else:
            self._entries[name] = np.asarray(_changed(self._entries.get(name), action, argument))

    def finish(self):
        content, facts = io.BytesIO(), np.frombuffer(json.dumps(self._facts).encode(), np.uint8)
        with zipfile.ZipFile(content, "w") as archive:
            for name, value in ({_FACTS: facts} | self._entries).items():
                if not isinstance(value, bytes):
                    np.save(stream := io.BytesIO(), value)
                    value = stream.getvalue()
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), value, self._packing)
        return content.getvalue()


def _container(base):
    kind = _Checkpoint if base.endswith(".npz") else _Hdf5 if base.endswith(".lm.gz") else None
    return kind and kind(original(base))


@functools.cache
def _names(base):
    return container.names() if (container := _container(base)) else []


def _parse(data):
    first, *lines = data.decode().splitlines()
    return first.removeprefix("edit "), lines


def build(data):
    """The file's ending and its content. Bytes are changed last; an edit that cannot be made is left out."""
    base, lines = _parse(data)
    edits, content = [json.loads(line) for line in lines], original(base)
    if inner := [edit for edit in edits if edit[0] not in ("poke", "cut")]:
        container = _container(base)
        for edit in inner:
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
                container.edit(*edit)
        content = container.finish()
    for action, at, argument in edits:
        if action == "poke":
            new = bytes.fromhex(argument)
            content = content[:at] + new + content[at + len(new) :]
        elif action == "cut":
            content = content[:at]
    return Path(base.removesuffix(".gz")).suffix, content


@functools.cache
def _filled(base):
    """Most of an HDF5 file is zeros that nothing reads."""
    return np.flatnonzero(np.frombuffer(original(base), np.uint8)).tolist()


def _new_edit(rng, base):
    if not _names(base) or rng.random() < 0.2:
        at = rng.choice([rng.choice(_filled(base))] * 4 + [rng.choice(_filled(base)[:64])]) + rng.choice(
            [0, 0, 1, 3, 7]
        )
        return ["poke", at, rng.choice([rng.randbytes(1).hex(), "00", "ff", "ffffff7f"])] if at % 16 else ["cut", at, 0]
    name = rng.choice(_names(base))
    arguments = {
        "drop": None,
        "set": odd_value(rng),
        "item": [rng.randrange(2000), rng.choice([odd_value(rng), rng.randint(-1, 5)])],
        "fill": odd_value(rng),
        "cast": rng.choice(_DTYPES),
        "reshape": rng.choices(range(5), k=rng.randrange(4)),
        "declare": rng.choices(_LENGTHS + [2, 3] * 4, k=rng.randint(1, 3)),
        "axes": [rng.randint(1, 10), rng.choice(_LENGTHS)],
        "link": rng.choice([name, rng.choice(_names(base)), ""]),
        "empty": rng.random() < 0.5,
    }
    is_single = isinstance(name, int) or "@" in name
    action = "set" if is_single and rng.random() < 0.7 else rng.choice(list(arguments))
    return [action, name, arguments[action]]


def mutate(rng, data):
    base, lines = _parse(data)
    if lines and rng.random() < len(lines) / 4:
        lines.pop(rng.randrange(len(lines)))
    return "".join(f"{line}\n" for line in (f"edit {base}", *lines, json.dumps(_new_edit(rng, base)))).encode()
