"""The Python array API standard, on every backend. A `device` is a backend, or anything that names one."""

# ruff: noqa: F403
import typing as _typing

from .._base import dtypes as _dtypes
from . import _methods as _methods
from . import fft as fft
from . import linalg as linalg
from ._constants import *
from ._creation import *
from ._data_types import *
from ._einsum import *
from ._elementwise import *
from ._linear_algebra import *
from ._manipulation import *
from ._missing_values import *
from ._numpy.advice import advice as _advice
from ._numpy.arithmetic import cumprod as cumprod
from ._numpy.arithmetic import cumsum as cumsum
from ._numpy.shapes import transpose as transpose
from ._padding import *
from ._quantiles import *
from ._searching import *
from ._sets import *
from ._statistics import *

__array_api_version__ = "2025.12"


def __getattr__(name: str) -> _typing.Any:
    if name == "bfloat16":
        return globals().setdefault(name, _dtypes.bfloat16())
    raise AttributeError(f"module 'accel.xp' has no attribute {name!r}{_advice(name, globals())}")
