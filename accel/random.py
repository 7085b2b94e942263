"""Random numbers inside kernels."""

from ._language.streams import Stream, stream

__all__ = ["Stream", "stream"]
