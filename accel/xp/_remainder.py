"""The part of `xp` that is imported when one of its names is first used, so that importing accel stays quick."""

# ruff: noqa: F403
from . import fft as fft
from . import linalg as linalg
from ._einsum import *
from ._missing_values import *
from ._numpy.arithmetic import cumprod as cumprod
from ._numpy.arithmetic import cumsum as cumsum
from ._numpy.shapes import transpose as transpose
from ._padding import *
from ._quantiles import *
from ._sets import *
from ._type_limits import *
