"""Alan Hensel's names for the ways in which live neighbours can lie round a cell, up to rotation and reflection."""

from __future__ import annotations

# The neighbours go clockwise from the north. Each is a row and a column of the 3x3 block.
_RING = {"N": (0, 1), "NE": (0, 2), "E": (1, 2), "SE": (2, 2), "S": (2, 1), "SW": (2, 0), "W": (1, 0), "NW": (0, 0)}
# One example of each name. With more than four live neighbours, the letter is that of the dead ones.
_EXAMPLES = {
    0: {"": ""},
    1: {"c": "NW", "e": "N"},
    2: {"a": "NW N", "c": "NW NE", "e": "N W", "i": "W E", "k": "NW E", "n": "NE SW"},
    3: {
        **{"a": "NW N W", "c": "NW NE SW", "e": "N W E", "i": "NW N NE", "j": "N NE W"},
        **{"k": "N E SW", "n": "NW NE W", "q": "N NE SW", "r": "NW W E", "y": "NW E SW"},
    },
    4: {
        **{"a": "NW N NE W", "c": "NW NE SW SE", "e": "N W E S", "i": "NW NE W E", "j": "N W E SW"},
        **{"k": "NW N E SW", "n": "NW N NE SW", "q": "N NE E SW", "r": "NW N W E", "t": "NW W E SW"},
        **{"w": "N NE W SW", "y": "NW NE E SW", "z": "NE W E SW"},
    },
}

# The cell in row r and column c of a block is bit 3 * r + c of the block's number.
CENTRE = 1 << 4
# For each number of live neighbours, in alphabetical order. 0 and 8 have none.
LETTERS = tuple("".join(_EXAMPLES[min(count, 8 - count)]) for count in range(9))


def _names() -> dict[int, str]:
    names, bits = {}, [1 << 3 * row + column for row, column in _RING.values()]
    for count, examples in _EXAMPLES.items():
        for letter, example in examples.items():
            places = [list(_RING).index(neighbour) for neighbour in example.split()]
            for turn in range(0, 8, 2):
                for mirror in (1, -1):
                    block = sum(bits[(mirror * place + turn) % 8] for place in places)
                    names[block] = f"{count}{letter}"
                    if count < 4:
                        names[sum(bits) - block] = f"{8 - count}{letter}"
    return names


# Such as "2a", for the number of each block whose centre is dead.
NAMES = _names()
