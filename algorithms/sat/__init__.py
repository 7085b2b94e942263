"""Decide a CNF formula or count its models, with the whole search on the device."""

from ._assignments import check
from ._formula import Formula
from ._readers import read
from ._solver import Result, count, solve

__all__ = ["Formula", "Result", "check", "count", "read", "solve"]
