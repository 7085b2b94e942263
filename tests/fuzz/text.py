"""Mutations of any text format: its numbers, words and lines, and then its encoding and compression."""

import bz2
import gzip
import lzma
import re
import zlib

LONGEST = 1 << 17

INTEGERS = [0, 1, 2, 3, -1, 64, 65, 255, 256, 1000, 1024, 65536, 10**6, 10**9, 10**12 - 1, 10**12, 10**18, 10**400]
INTEGERS += [sign * (2**bits + step) for bits in (24, 31, 32, 53, 63, 64) for step in (-1, 0) for sign in (1, -1)]
FLOATS = [0.0, -0.0, 0.5, -1.5, 1e-30, 1e30, 1e-46, 1e39, 1e99, 1e154, 1e200, 1e-200, 1.7e308, -1.7e308, 5e-324]
FLOATS += [float("inf"), float("-inf"), float("nan")]
NUMBERS = [
    *map(repr, INTEGERS + FLOATS),
    *"+1 --1 - . 1. .5 1e 1e999 1e-999 00 0x10 1_000 1,5 1,234 1.234,5 1'000 NaN INF 1j 1/2 50% 2mm".split(),  # noqa: SIM905
    *("\u0663", "\uff11\uff12", "\u00b2", "\u22121", "\U0001d7d8", "9" * 5000, "0" * 5000 + "1", "0x" + "f" * 5000),
]
CHARACTERS = [
    *"\0\t\n\r\v\f\x1a\x1c\x7f \"'\\#%&,;:<>=()[]{}$!*+-./",
    *"\x85\xa0\xe9\u0130\u2028\ufeff\ufffd\U0001f600",
]

_NUMBER = re.compile(rb"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")
_WORD = re.compile(rb"[A-Za-z_][\w-]*")
_TOKEN = re.compile(rb"[\w.+-]+|[ \t]+|.", re.DOTALL)
_LINE = re.compile(rb".*\n|.+")
_BRACKETS = re.compile(rb"(\w*\s?[(\[{])([^()\[\]{}]*)([)\]}])")


def _span(rng, data, pattern):
    return rng.choice([match.span() for match in pattern.finditer(data, 0, 8192)] or [(0, 0)])


def _piece(rng, data, pattern):
    return data[slice(*_span(rng, data, pattern))]


def _change(rng, data, pattern, change):
    start, end = _span(rng, data, pattern)
    return data[:start] + change(data[start:end]) + data[end:]


def odd_number(rng, data, donor):
    return _change(rng, data, _NUMBER, lambda _: rng.choice(NUMBERS).encode())


def near_number(rng, data, donor):
    return _change(rng, data, _NUMBER, lambda _: b"%d" % rng.randint(-2, 12))


def every_such_token(rng, data, donor):
    """Keeps a file consistent, where a name or a size stands in several places."""
    pattern, new = rng.choice([(_NUMBER, rng.choice(NUMBERS).encode()), (_WORD, _piece(rng, donor, _WORD))])
    old = _piece(rng, data, pattern)
    return pattern.sub(lambda match: new if match[0] == old else match[0], data[:8192]) + data[8192:]


def odd_character(rng, data, donor):
    return _change(rng, data, _TOKEN, lambda old: rng.choice([old, b""]) + rng.choice(CHARACTERS).encode())


def borrow(rng, data, donor):
    pattern = rng.choice([_WORD, _TOKEN, _LINE])
    return _change(rng, data, pattern, lambda old: rng.choice([old, b""]) + _piece(rng, donor, pattern))


def drop_or_double(rng, data, donor):
    return _change(rng, data, rng.choice([_TOKEN, _LINE]), lambda old: old * rng.choice([0, 0, 2]))


def damage(rng, data, donor):
    at = rng.randint(0, len(data))
    return data[:at] + rng.choice([b"", rng.randbytes(1) + data[at + 1 :], rng.randbytes(3) + data[at:]])


def stretch(rng, data, donor):
    """Shows up work that grows faster than the file."""
    at, end = _span(rng, data, rng.choice([_TOKEN, _TOKEN, _LINE]))
    piece = rng.choice([data[at:end], data[at:end], data[at : end + rng.randint(1, 4)], b" "]) or b" "
    return data[:at] + piece * (rng.choice([300, 3000, 100_000]) // len(piece)) + data[at:]


def nest(rng, data, donor):
    found = rng.choice([None, *_BRACKETS.finditer(data, 0, 8192)])
    if found is None:
        return data
    depth = rng.choice([2, 3, 40, 400, 5000])
    return data[: found.start()] + found[1] * depth + found[2] + found[3] * depth + data[found.end() :]


def xz_with_a_huge_window(data):
    packed = lzma.compress(data, preset=0)
    header = packed[12:16] + b"\x28" + packed[17:20]
    return packed[:12] + header + zlib.crc32(header).to_bytes(4, "little") + packed[24:]


def save_otherwise(rng, data, donor):
    text = data.decode(errors="replace")
    ways = [
        lambda: text.encode(rng.choice(["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]), "replace"),
        lambda: data.replace(b"\n", rng.choice([b"\r\n", b"\r", b"\n\n", b" "])),
        lambda: data.replace(rng.choice([b",", b" ", b"."]), rng.choice([b";", b"\t", b",", b" "])),
        lambda: rng.choice([data.upper(), data.lower()]),
        lambda: gzip.compress(data, 1, mtime=0) * rng.randint(1, 2),
        lambda: bz2.compress(data, 1),
        lambda: lzma.compress(data, preset=0),
        lambda: xz_with_a_huge_window(data),
    ]
    return rng.choice(ways)()


_WEIGHTS = {odd_number: 16, near_number: 8, every_such_token: 4, odd_character: 8, borrow: 12, drop_or_double: 8}
_WEIGHTS |= {damage: 4, save_otherwise: 3, nest: 0.5, stretch: 1}


def mutate(rng, data, donor):
    """`donor` is another file of the kind, which supplies words and lines."""
    (mutation,) = rng.choices(list(_WEIGHTS), _WEIGHTS.values())
    return mutation(rng, data, donor)[:LONGEST]
