"""The two XML formats, SVG and Ipe. Coordinates are the drawing's own, after its transforms."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np

import accel

from .._extras import require
from ._curves import Points, checked_points
from ._shapes import Shape

# How far a flattened curve may be from the true one, as a part of the diagonal of its element's box.
FLATNESS = 1e-4
# With each copy that `use` makes.
MAX_SVG_ELEMENTS = 1_000_000
# Copies may make a drawing so many times as long, or else up to so many characters long.
MAX_SVG_GROWTH, _FREE_CHARACTERS = 100, 1 << 18
_MOST_PIECES = 1 << 12
# What these hold is drawn only through a reference, and is no curve of the drawing.
_NOT_DRAWN = {"marker", "mask", "pattern", "clipPath", "metadata", "image", "text", "foreignObject"}


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _shape(points: Any, closed: bool, name: str, what: str) -> Shape:
    points = checked_points(points, what)
    if closed and (points[0] != points[-1]).any():
        points = np.concatenate([points, points[:1]])
    return Shape(points, "outline" if closed else "open", name)


def _placed(points: Any, matrix: Any) -> Points:
    x, y = np.asarray(points, np.float64).T
    return np.column_stack([x * matrix.a + y * matrix.c + matrix.e, x * matrix.b + y * matrix.d + matrix.f])


def _flattened(segment: Any, matrix: Any, tolerance: float) -> list[Any]:
    """The vertices after the start of a Bézier curve or an arc. `tolerance` holds once `matrix` has placed them."""
    pieces = 4
    while True:
        points = np.asarray(segment.npoint(np.linspace(0, 1, 2 * pieces + 1)), np.float64)
        placed = _placed(points, matrix)
        sag = np.linalg.norm(placed[1::2] - (placed[:-1:2] + placed[2::2]) / 2, axis=1).max()
        if not sag > 0.75 * tolerance or pieces >= _MOST_PIECES:
            return [*points[2:-1:2].tolist(), tuple(segment.end)]
        # The sag falls with the square of the number of pieces.
        pieces = math.ceil(min(pieces * np.sqrt(sag / (0.7 * tolerance)), _MOST_PIECES))


def _tolerance(svg: Any, segments: list[Any], matrix: Any) -> float:
    """By the box of some points of the path, which lies within that of the whole."""
    points = [tuple(segment.end) for segment in segments]
    for segment in segments:
        if not isinstance(segment, svg.Move | svg.Linear):
            points += list(segment.npoint(np.linspace(0, 1, 9)))
    placed = _placed(points, matrix)
    # No number of pieces gets below the error of rounding.
    return max(FLATNESS * math.hypot(*np.ptp(placed, axis=0)), 1e-13 * math.hypot(*placed[0]))


def _subpaths(svg: Any, element: Any) -> Iterator[tuple[Points, bool]]:
    path = svg.Path(element)
    # The library keeps an arc's axes at right angles, so it cannot shear one. Only points are transformed.
    segments, matrix = path.segments(transformed=False), path.transform
    for segment in segments:
        if None in tuple(segment.end or [None]) or (segment.start is None and not isinstance(segment, svg.Move)):
            raise ValueError("a path must start with M, and have all its numbers")
    tolerance = _tolerance(svg, segments, matrix) if segments else 0
    points: list[Any] = []
    for segment in segments:
        if isinstance(segment, svg.Move | svg.Close):
            if len(points) > 1:
                yield _placed(points, matrix), isinstance(segment, svg.Close)
            points = [tuple(segment.end)]
        elif isinstance(segment, svg.Linear):
            points.append(tuple(segment.end))
        else:
            points += _flattened(segment, matrix, tolerance)
    if len(points) > 1:
        yield _placed(points, matrix), False


def _with_copies(root: ElementTree.Element, weigh: Callable[[ElementTree.Element], int]) -> float:
    """The weight of all elements, once each `use` has made its copy."""
    named = {element.get("id"): element for element in root.iter()}
    totals: dict[ElementTree.Element, float] = {}

    def total(element: ElementTree.Element) -> float:
        if element not in totals:
            # Meeting it again on the way down is a cycle.
            totals[element] = math.inf
            links = [value[1:] for key, value in element.items() if key.endswith("href") and _tag(element) == "use"]
            parts = [*element, *(named[link] for link in links if link in named)]
            totals[element] = float(weigh(element)) + sum(map(total, parts))
        return totals[element]

    return total(root)


def _characters(element: ElementTree.Element) -> int:
    return len(_tag(element)) + sum(len(key) + len(value) for key, value in element.items())


def _check_svg(root: ElementTree.Element) -> None:
    """Refuse what the library would pass over in silence, or would take for ever to expand."""
    if _with_copies(root, lambda _: 1) > MAX_SVG_ELEMENTS:
        raise accel.InputError(f"with its copies, the drawing has more than the limit of {MAX_SVG_ELEMENTS:,} elements")
    if _with_copies(root, _characters) > max(_FREE_CHARACTERS, MAX_SVG_GROWTH * sum(map(_characters, root.iter()))):
        raise accel.InputError(f"with its copies, the drawing is past the limit of {MAX_SVG_GROWTH} times its size")
    number = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
    for element in root.iter():
        tag = _tag(element)
        if tag in ("polyline", "polygon", "path"):
            text = element.get("d" if tag == "path" else "points", "")
            rest, count = re.subn(number, "", text)
            if rest.strip(" \t\r\n," + "MmLlHhVvZzCcSsQqTtAa" * (tag == "path")) or (tag != "path" and count % 2):
                raise accel.InputError(f"the {tag} {text[:40]!r} has a stray word or lacks a number")


def _read_svg(root: ElementTree.Element) -> list[Shape]:
    svg = require("svgelements", "reading SVG")
    for parent in root.iter():
        parent[:] = [child for child in parent if _tag(child) not in _NOT_DRAWN]
    _check_svg(root)
    # The page's size would scale the drawing to pixels.
    if box := root.attrib.pop("viewBox", "").replace(",", " ").split():
        root.attrib.update(zip(("width", "height"), box[2:], strict=False))
    try:
        document = svg.SVG.parse(io.BytesIO(ElementTree.tostring(root, "utf-8")), reify=False, on_error="raise")
        elements = [element for element in document.elements() if isinstance(element, svg.Shape)]
        # Coordinates that overflow are refused below.
        with np.errstate(all="ignore"):
            drawn = [(each.id or "", list(_subpaths(svg, each))) for each in elements]
    except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError) as error:
        raise accel.InputError(f"the SVG has a bad shape or transform ({error or 'a number is missing'})") from None
    return [
        _shape(points, closed, name and name + f" ({part})" * (len(parts) > 1), f"shape {name or number}")
        for number, (name, parts) in enumerate(drawn, 1)
        for part, (points, closed) in enumerate(parts, 1)
    ]


def _ipe_paths(parent: ElementTree.Element, outer: Points) -> Iterator[tuple[str, Points]]:
    """The text of each path, and the matrix that takes its rows (x, y, 1) to the page."""
    for element in parent:
        if element.tag in ("group", "path"):
            try:
                own = np.array(element.get("matrix", "1 0 0 1 0 0").split(), np.float64).reshape(3, 2)
            except ValueError:
                raise accel.InputError(f"the matrix {element.get('matrix', '')[:60]!r} is not six numbers") from None
            matrix = np.column_stack([own, [0, 0, 1]]) @ outer
            yield from _ipe_paths(element, matrix) if element.tag == "group" else [(element.text or "", matrix)]


def _ipe_subpaths(text: str, what: str) -> Iterator[tuple[list[list[float]], bool]]:
    points: list[list[float]] = []
    numbers: list[float] = []
    for word in text.split():
        if word not in ("m", "l", "h"):
            try:
                numbers.append(float(word))
            except ValueError:
                raise accel.InputError(f"{what} has the operator {word[:20]!r}; only m, l and h are straight") from None
            continue
        if len(numbers) != (0 if word == "h" else 2) or not (points or word == "m"):
            raise accel.InputError(f"{what} has a misplaced {word!r}: write `x y m`, then `x y l`, then perhaps `h`")
        if points and word != "l":
            yield points, word == "h"
            points = []
        if numbers:
            points.append([*numbers, 1])
        numbers = []
    if numbers:
        raise accel.InputError(f"{what} ends with numbers that have no operator")
    if points:
        yield points, False


def _read_ipe(root: ElementTree.Element) -> list[Shape]:
    with np.errstate(all="ignore"):
        paths = (path for page in root.findall("page") for path in _ipe_paths(page, np.eye(3)))
        return [
            _shape(np.array(points) @ matrix[:, :2], closed, "", f"path {number}")
            for number, (text, matrix) in enumerate(paths, 1)
            for points, closed in _ipe_subpaths(text, f"path {number}")
        ]


def read_drawing(data: bytes) -> tuple[list[Shape], str]:
    """The curves, and the format's name."""
    try:
        # ElementTree fetches neither a DTD nor an outside entity, and expat 2.4 bounds the growth of inner ones.
        root = ElementTree.fromstring(data)
    except ElementTree.ParseError as error:
        raise accel.InputError(
            f"this is not XML ({str(error).partition(': line')[0]})", line=error.position[0]
        ) from None
    except (ValueError, LookupError) as error:
        raise accel.InputError(f"cannot decode the XML ({error}); save it as UTF-8") from None
    if _tag(root) not in ("svg", "ipe"):
        raise accel.InputError(f"this XML is <{_tag(root)[:40]}>, but only GPX, KML, SVG and Ipe can be read")
    return (_read_svg if _tag(root) == "svg" else _read_ipe)(root), _tag(root)
