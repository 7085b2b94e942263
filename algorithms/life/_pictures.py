"""Boards as PNG pictures and GIF animations: white cells on black. Pillow is optional, so it is imported late."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

import accel

from .._extras import require

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE = 16384
MAX_FRAMES = 5000
MAX_PIXELS = 1 << 31  # In all frames together.
MAGNIFIED_SIDE = 512

# Browsers slow a shorter delay down to 0.1 s, and GIF counts hundredths in 16 bits.
_MIN_DELAY, _MAX_DELAY = 0.02, 655.35
_PALETTE = (0, 0, 0, 255, 255, 255)
_GIF_TRAILER = b";"


def pillow(module: str = "Image") -> Any:
    return require(f"PIL.{module}", "a picture")


def check_picture(width: int, height: int) -> None:
    """Refuse a board that is too large for a picture."""
    if max(width, height) > MAX_SIDE:
        raise accel.InputError(
            f"a {width}x{height} board is too large for a picture: the limit is {MAX_SIDE} cells a side"
        )


def check_film(width: int, height: int, frames: int) -> None:
    """Refuse an animation that is too large."""
    check_picture(width, height)
    most = min(MAX_FRAMES, MAX_PIXELS // max(1, width * height))
    if frames > most:
        raise accel.InputError(
            f"an animation of a {width}x{height} board can have at most {most:,} frames, not {frames:,}: "
            "raise --every, or run fewer generations"
        )


def write_png(file: BinaryIO, cells: NDArray[np.uint8]) -> None:
    _picture(cells).save(file, "PNG")


def write_gif(file: BinaryIO, frames: Iterable[NDArray[np.uint8]], delay: float) -> None:
    """Write a looping animation that shows each frame for `delay` seconds."""
    gif = pillow("GifImagePlugin")
    milliseconds = 10 * round(100 * min(max(_MIN_DELAY, delay), _MAX_DELAY))
    # Frame by frame, because `save(save_all=True)` holds them all at a byte a pixel. It also merges equal frames,
    # and then fails when the delays of a long still life add up to more than 16 bits.
    started = False
    for cells in frames:
        picture = _picture(cells)
        if not started:
            file.writelines(gif.getheader(picture, info={"loop": 0})[0])
            started = True
        file.writelines(gif.getdata(picture, duration=milliseconds))
    if not started:
        raise accel.InputError("an animation needs at least one frame")
    file.write(_GIF_TRAILER)


class Film:
    """Collects the frames of an animation, at one bit a cell."""

    def __init__(self) -> None:
        self._frames: list[tuple[int, int, int, NDArray[np.uint8]]] = []
        # The left, top, right and bottom of all frames together.
        self._box = 2**127, 2**127, -(2**127), -(2**127)

    def __len__(self) -> int:
        return len(self._frames)

    def add(self, cells: NDArray[np.uint8], x: int = 0, y: int = 0) -> None:
        """Keep a copy of `cells`, whose top left is at (x, y). The film shows all that any frame covers."""
        (height, width), (left, top, right, bottom) = cells.shape, self._box
        box = min(left, x), min(top, y), max(right, x + width), max(bottom, y + height)
        check_film(box[2] - box[0], box[3] - box[1], len(self) + 1)
        self._box = box
        self._frames.append((x, y, width, np.packbits(cells, axis=1)))

    def write(self, file: BinaryIO, delay: float) -> None:
        left, top, right, bottom = self._box
        frames = (
            np.pad(np.unpackbits(bits, 1, width), ((y - top, bottom - y - len(bits)), (x - left, right - x - width)))
            for x, y, width, bits in self._frames
        )
        write_gif(file, frames, delay)


def _picture(cells: NDArray[np.uint8]) -> Image:
    images = pillow()
    height, width = cells.shape
    check_picture(width, height)
    picture: Image = images.fromarray((cells != 0).view(np.uint8))
    picture.putpalette(_PALETTE)
    factor = MAGNIFIED_SIDE // max(width, height)
    if factor > 1:
        return picture.resize((width * factor, height * factor), images.Resampling.NEAREST)
    return picture
