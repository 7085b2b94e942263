"""Turns a model into integer tables on a device."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import accel

from ._law import Chemistry, Law, Packing, Table
from ._model import Model
from ._share import Share

# With up to so many reactions, walking through them is quicker than summing over a site's pairs.
_FEW_REACTIONS = 4
_MOST_INLINE = 4
_MOST_DENSE_PAIRS = 1 << 21


def packing_of(model: Model) -> Packing:
    words = -(-model._slots * model._id_bits // 32)
    # Sites are moved by loads of one, two or four words, and ids are read four at a time.
    return Packing(model._id_bits, model._slots, words if model._id_bits == 8 and words <= 2 else -(-words // 4) * 4)


def _round_keys(seed: int) -> tuple[np.uint32, ...]:
    halves = (seed, 0x9E3779B9), (seed >> 32, 0xBB67AE85)
    return tuple(np.uint32((half + turn * step) % 2**32) for turn in range(10) for half, step in halves)


def _gate(weight: int) -> int:
    return min(-(-weight >> 16), 2**32 - 1)


class Tables:
    """With `inline`, small tables become kernel arguments: quicker, but each pattern of them compiles anew."""

    def __init__(
        self, model: Model, share: Share, backend: accel.Backend, seed: int, replicate: int, inline: bool
    ) -> None:
        self._model, self._backend, self._inline = model, backend, inline
        self.packing = packing_of(model)
        self.sure = [min(model._slots, capacity // max(model._sizes, default=1)) for capacity in model._capacities]
        hops = self._hops()
        self.fastest = int(hops.max())
        self.reacts = any(reaction.propensity for reaction in model._reactions)
        self.births = any(reaction.propensity and not reaction.reactants for reaction in model._reactions)
        chemistry = self._chemistry()
        self.may_saturate = _full_site(model, [int(gate) for gate in chemistry.gates]) >= 2**32 - 1
        # For the operations, which take plain arrays.
        self.sizes = self._array([0, *model._sizes], np.uint32)
        self.capacities = self._array(model._capacities, np.uint32)
        held_types = self._array(share.held_types(model), np.uint8)
        self.types = held_types[share.own]
        one_region = inline and len(model._regions) == 1
        self.law = Law(
            self.packing,
            _round_keys(seed),
            np.uint32(replicate),
            len(model._sizes) + 1,
            len(model._regions),
            Table((), True) if one_region else Table(held_types, False),
            self._table([*model._sizes[:1], *model._sizes], np.uint32),
            self._table(model._capacities, np.uint32),
            self._table(self.sure, np.int32),
            self._table(hops, np.uint32),
            np.uint32(self.fastest),
            chemistry,
            share.part,
        )

    def _array(self, values: ArrayLike, dtype: Any) -> accel.Array:
        return accel.asarray(np.asarray(values, dtype).ravel(), backend=self._backend)

    def _table(self, values: ArrayLike, dtype: Any) -> Table:
        flat = np.asarray(values, dtype).ravel()
        flat = flat if flat.size else np.zeros(1, dtype)
        if self._inline and (flat == flat[0]).all():
            return Table((flat[0],), True)
        return Table(tuple(flat) if self._inline and flat.size <= _MOST_INLINE else self._array(flat, dtype), False)

    def _hops(self) -> Any:
        model = self._model
        q = model._diffusion_matrix() * model._dt / (model._spacing * model._spacing)
        thresholds = np.minimum(np.floor(q * 2**32 + 0.5), 2**31)
        # What id 0 gets does not matter, and a copy of id 1 leaves a uniform table uniform.
        return np.concatenate([thresholds[:, :, :1] if model._sizes else np.zeros((*q.shape[:2], 1)), thresholds], 2)

    def _weights(self) -> list[list[int]]:
        model = self._model
        weights = [(model._weight(reaction.propensity), reaction.regions) for reaction in model._reactions]
        return [
            [weight if regions is None or region in regions else 0 for weight, regions in weights]
            for region in range(len(model._regions))
        ]

    def _sums(self, weights: Sequence[int], region: str) -> Counter[tuple[int, ...]]:
        """The total weight of each set of reactants in one region."""
        model = self._model
        sums: Counter[tuple[int, ...]] = Counter()
        for reaction, weight in zip(model._reactions, weights, strict=True):
            if len(reaction.reactants) <= model._slots:
                sums[reaction.reactants] += weight * (
                    2 if reaction.reactants[:1] == reaction.reactants[1:] != () else 1
                )
        if (worst := _full_site(model, _largest_by_order([sums]))) >= 2**63:
            fastest = model._reactions[weights.index(max(weights))].equation
            raise accel.InputError(
                f"the reactions of the region {region!r}, led by {fastest!r}, could fire {worst / 2**48:.3g} times a "
                f"step in a full site, and the limit is 32768. Choose a dt below {model._dt * 2**63 / worst:.3g} s"
            )
        return sums

    def _chemistry(self) -> Chemistry:
        model, table = self._model, self._table
        reactions, ids = model._reactions, len(model._sizes) + 1
        weights = self._weights()
        sums = [self._sums(row, region) for row, region in zip(weights, model._regions, strict=True)]
        single = [[row[(species,) if species else ()] for species in range(ids)] for row in sums]

        lost = [sorted((Counter(each.reactants) - each.products).elements()) for each in reactions]
        # One product more than a site has slots already blocks a reaction.
        made = [_first_ids(each.products - Counter(each.reactants), model._slots + 1) for each in reactions]
        sizes = [0, *model._sizes]
        growth = [sum(sizes[s] for s in new) - sum(sizes[s] for s in old) for new, old in zip(made, lost, strict=True)]
        reactants = np.array([(*each.reactants, 0, 0)[:2] for each in reactions], np.int32).reshape(-1, 2)
        consumed = np.array([(*each, 0, 0)[:2] for each in lost], np.int32).reshape(-1, 2)
        earliest, following = [len(reactions)] * ids, [0] * len(reactions)
        for number in reversed(range(len(reactions))):
            following[number], earliest[reactants[number, 0]] = earliest[reactants[number, 0]], number
        many = len(reactions) > _FEW_REACTIONS or not self._inline
        none, one, two = (np.uint64(_gate(weight)) for weight in _largest_by_order(sums))
        return Chemistry(
            reactions=len(reactions),
            weight=table(weights, np.uint64),
            first=table(reactants[:, 0], np.int32),
            second=table(reactants[:, 1], np.int32),
            first_lost=table(consumed[:, 0], np.int32),
            second_lost=table(consumed[:, 1], np.int32),
            made_start=table([0, *itertools.accumulate(map(len, made))], np.int32),
            made=table(list(itertools.chain.from_iterable(made)), np.int32),
            growth=table(growth, np.int64),
            linked=many,
            earliest=table(earliest, np.int32),
            following=table(following, np.int32),
            summed=many,
            single=table(single, np.uint64),
            lone_gate=table([[_gate(row[0]), *(_gate(row[0] + own) for own in row[1:])] for row in single], np.uint32),
            gates=(none, one, two),
            **self._pairs(sums, ids),
        )

    def _pairs(self, sums: list[Counter[tuple[int, ...]]], ids: int) -> dict[str, Any]:
        keys = sorted({pair for row in sums for key in row if len(key) == 2 for pair in (key, key[::-1])})
        weights = np.array([[row[tuple(sorted(key))] for key in keys] for row in sums], np.uint64)
        first, second = np.array(keys, np.int64).reshape(-1, 2).T
        sparse = len(sums) * ids * ids > _MOST_DENSE_PAIRS
        if not sparse:
            dense = np.zeros((len(sums), ids * ids), np.uint64)
            dense[:, first * ids + second] = weights
            weights = dense
        return {
            "pair": self._table(weights, np.uint64),
            "pairs": weights.shape[1],
            "sparse": sparse,
            "row": self._table(np.searchsorted(first, np.arange(ids + 1)), np.int32) if sparse else Table((), True),
            "partner": self._table(second, np.int32) if sparse else Table((), True),
        }


def _largest_by_order(sums: Sequence[Counter[tuple[int, ...]]]) -> list[int]:
    return [max((w for row in sums for key, w in row.items() if len(key) == order), default=0) for order in range(3)]


def _full_site(model: Model, by_order: Sequence[int]) -> int:
    none, one, two = by_order
    return none + model._slots * one + model._slots * (model._slots - 1) // 2 * two


def _first_ids(counts: Counter[int], most: int) -> list[int]:
    return list(itertools.islice(Counter(dict(sorted(counts.items()))).elements(), most))
