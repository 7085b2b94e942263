"""What a table's column holds, and in which unit, by the words in its name."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import accel


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


AXES = {"x": "x east easting", "y": "y north northing", "z": "z", "lon": "lon lng long longitude longitud"}
AXES |= {"lat": "lat latitude latitud"}
_ROLES = AXES | {"height": "height alt altitude ele elev elevation", "sequence": "seq sequence order"}
_ROLES |= {"time": "t time timestamp datetime frame step", "size": "size sizes d r rad"}
_ROLES |= {"diameter": "diameter diameters diam dia", "radius": "radius radii", "volume": "volume volumes vol"}
# These words leave the meaning of a name as it is. With one of the derived, it is no longer that of a coordinate.
_PLAIN = words("point pt pos position coord coordinate loc location center centre centroid cell shape gps utm in")
_DERIVED = words("velocity vel speed acc accel acceleration gyro mag force err error std sd sigma var accuracy delta")
_DERIVED |= words("diff displacement offset size scale min max score index name")
# In nanometres. A unit of volume stands for the side of its cube.
LENGTHS = {"nm": 1, "um": 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9, "km": 1e12, "inch": 254e5, "ft": 3048e5, "mi": 1609344e6}
LENGTHS |= {"fl": 1e3, "pl": 1e4}
_SPELLINGS = {"nano": "n", "micro": "u", "milli": "m", "centi": "c", "kilo": "k", "met(er|re)s?": "m", "un": "um"}
_SPELLINGS |= {"^in$|inches": "inch", "feet|foot": "ft", "miles?": "mi", "pixels?|pix": "px", "degrees?|°": "deg"}
_SPELLINGS |= {"radians?": "rad", r"cubic|\W|3$|(?<=^um)s": ""}
# These are units only at the end of a name, as `in` is not in `x_in_mm`.
_LAST_UNITS = words("inch deg rad s ms fg pg ng ug mg kg")
# Words that are written together with the next, as in XPOS, TRACKID and LAT1.
_GLUED = "|".join(
    [
        r"\b[xyz](?=(?:pos|position|coord|loc|[nucmk]m|px)\b)",
        r"\b(?:pos|coord|cell)(?=(?:[xyz]|type)\b)",
        r"\b[a-z]{3,}(?=id\b)(?<!centro)",
        r"\b(?:lat|lon|long|lng)(?=\d|dd\b|deg\b)",
        r"\w(?=latitude|longitude|diameter|radius|volume)",
        r"(?:latitude|longitude|diameter|radius|volume)(?!s\b)",
    ]
)


class Name(NamedTuple):
    words: frozenset[str]
    unit: str = ""

    def others(self, role: str) -> frozenset[str]:
        """The words that say whose it is, as `nose` does in `nose_x`."""
        return self.words - words(_ROLES.get(role, role) + " id name" * (role == "type")) - _PLAIN

    def rank(self, role: str) -> int:
        """0 if it is the role's own name, 1 with plain words, 2 with other words, and 3 if it is not this role."""
        own = words(_ROLES.get(role, role))
        if not self.words & own or "custom" in self.words or (role in AXES and self.words & _DERIVED):
            return 3
        return 0 if self.words <= own else 2 if self.others(role) else 1


def _unit(text: str) -> str:
    for pattern, short in _SPELLINGS.items():
        text = re.sub(pattern, short, text)
    return text


def parse(text: str) -> Name:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text[:200])).lower().replace("\u03bc", "u")
    stem, *bracket = re.split(r"[(\[](?![xyz][)\]])", text.replace("^", ""), maxsplit=1)
    found = re.sub(_GLUED, r"\g<0> ", re.sub(r"[\W_]", " ", stem)).split()
    for word in found[::-1] if len(found) > 1 else ():
        is_unit = word == found[-1] if _unit(word) in _LAST_UNITS else _unit(word) in (*LENGTHS, "px")
        if is_unit and not bracket:
            found.remove(word)
            bracket = [word]
    return Name(frozenset(found), _unit("".join(bracket).rstrip(")] ")))


def one_unit(units: Sequence[str], labels: Sequence[str]) -> tuple[str, list[float]]:
    """The first unit that is stated, and the factors that bring each to it. One without a unit has the others'."""
    first = next(filter(None, units), "")
    if set(units) <= {first, ""}:
        return first, [1.0] * len(units)
    if not set(units) <= LENGTHS.keys():
        listed = ", ".join(
            f"{label} is in {unit or 'no stated unit'}" for label, unit in zip(labels, units, strict=True)
        )
        raise accel.InputError(f"these units cannot be converted into one: {listed}")
    return first, [LENGTHS[unit] / LENGTHS[first] for unit in units]
