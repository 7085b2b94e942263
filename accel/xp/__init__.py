"""The Python array API standard, on every backend. A `device` is a backend, or anything that names one."""

# ruff: noqa: F403
from . import _methods as _methods
from ._constants import *
from ._creation import *
from ._data_types import *
from ._elementwise import *
from ._linear_algebra import *
from ._manipulation import *
from ._searching import *
from ._sets import *
from ._statistics import *

__array_api_version__ = "2025.12"
