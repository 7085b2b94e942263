"""Decide a CNF formula or count its models, with the search on the device."""

from ._api import Result, count, solve
from ._assignments import check
from ._formula import Formula
from ._readers import read

__all__ = ["Formula", "Result", "check", "count", "read", "solve"]
