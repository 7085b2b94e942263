"""Lets the layers below `accel.Array` recognise one."""


class ArrayMarker:
    """The base of `accel.Array`, and of nothing else."""

    __slots__ = ()
