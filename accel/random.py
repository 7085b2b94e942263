"""Random numbers: streams inside kernels, and arrays by NumPy's interface."""

from ._language.streams import Stream, stream
from .xp._random import Generator, default_rng

__all__ = ["Generator", "Stream", "default_rng", "stream"]
