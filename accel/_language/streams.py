"""Random numbers inside kernels."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from .helpers import function
from .intrinsics import Const, multiply_high, philox, private

_uint32: Any = np.uint32
_uint64: Any = np.uint64
# After the four words of a block, the state holds how many of them are left, and the next block's number.
_LEFT, _BLOCK = 4, 5


@dataclasses.dataclass(frozen=True)
class Stream:
    """A sequence of random words. Drawing from it advances it, also inside a helper that it was passed to."""

    _key: Any
    _place: Any
    _state: Any

    @function
    def bits(self) -> Any:
        """The next word, as a uint32."""
        state = self._state
        if state[_LEFT] == 0:
            state[0], state[1], state[2], state[3] = philox((state[_BLOCK], *self._place), self._key)
            state[_LEFT] = 4
            state[_BLOCK] += 1
        word = state[0]
        # Moving the words down keeps every index constant, and so the state in registers.
        state[0], state[1], state[2] = state[1], state[2], state[3]
        state[_LEFT] -= 1
        return word

    @function
    def _long(self) -> Any:
        return _uint64(self.bits()) << 32 | self.bits()

    @function
    def integers(self, lo: int, hi: int) -> Any:
        """An integer from `lo` up to but not including `hi`, from two words. The bias is under (hi - lo) / 2**64."""
        assert lo < hi, "integers(lo, hi) needs lo < hi"
        offset = multiply_high(self._long(), _uint64(hi) - _uint64(lo))
        return (lo + hi).dtype.type(_uint64(lo) + offset)  # type: ignore[attr-defined]

    @function
    def uniform(self, dtype: Const[Any]) -> Any:
        """A float in the open interval (0, 1): an odd multiple of 2**-24 from one word, or of 2**-53 from two."""
        if np.finfo(dtype).bits == 32:
            return dtype(self.bits() >> 8 | 1) * 2.0**-24
        return dtype(self._long() >> 11 | 1) * 2.0**-53

    @function
    def normal(self, dtype: Const[Any]) -> Any:
        """A standard normal number, from two uniform ones by the Box-Muller transform."""
        return math.sqrt(-2 * math.log(self.uniform(dtype))) * math.cos(math.tau * self.uniform(dtype))


@function
def stream(seed: int, id: int, step: int = 0) -> Any:
    """The stream of a 64-bit seed, a 64-bit id such as a thread's or a particle's, and a 32-bit step.

    Its words are those of Philox4x32-10, block after block, under the key (low word of the seed, high word) and
    the counter (block, step, low word of the id, high word).
    """
    state = private(6, _uint32)
    state[_LEFT] = state[_BLOCK] = 0
    key = _uint32(seed), _uint32(_uint64(seed) >> 32)
    return Stream(key, (_uint32(step), _uint32(id), _uint32(_uint64(id) >> 32)), state)
