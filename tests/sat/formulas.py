"""Formulas with known answers, and a count by brute force."""

import collections
import itertools
import math
import types
from fractions import Fraction

import numpy as np


def splitmix(state):
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def ksat(n, m, k, key):
    draws, clauses = splitmix(key), []
    for _ in range(m):
        clause = {}
        while len(clause) < k:
            draw = next(draws)
            variable = (draw >> 1) % n + 1
            clause.setdefault(variable, -variable if draw & 1 else variable)
        clauses.append(list(clause.values()))
    return clauses


def all_models(clauses, n):
    """As numbers in which variable 1 is the highest bit, in ascending order."""
    numbers = np.arange(2**n)
    for clause in clauses:
        satisfied = np.zeros(len(numbers), bool)
        for literal in clause:
            satisfied |= (numbers >> n - abs(literal) & 1) == (literal > 0)
        numbers = numbers[satisfied]
    return numbers


def bits(model):
    return "".join("01"[literal > 0] for literal in model)


def is_model(clauses, model):
    return [abs(literal) for literal in model] == list(range(1, len(model) + 1)) and all(
        not set(model).isdisjoint(clause) for clause in clauses
    )


def declared(clauses, n):
    """What PySAT's CNF looks like."""
    return types.SimpleNamespace(clauses=clauses, nv=n)


def random_formula(draws):
    """Literals may repeat or oppose each other in a clause, and variables may go unused."""
    n, longest = draws.randint(1, 14), draws.choice((2, 3, 3, 4, 7))
    shortest = draws.randint(1, longest)
    lengths = [draws.randint(shortest, longest) for _ in range(draws.randint(1, n * min(2**shortest, 12)))]
    return [[draws.randint(1, n) * draws.choice((1, -1)) for _ in range(length)] for length in lengths], n


def pigeons(holes):
    """One pigeon more than there are holes: unsatisfiable, and far too hard from about 14 holes on."""
    seats = np.arange(1, holes * (holes + 1) + 1).reshape(holes + 1, holes)
    return seats.tolist() + [[-a, -b] for hole in seats.T.tolist() for a, b in itertools.combinations(hole, 2)]


def dimacs(clauses, n):
    return "".join([f"p cnf {n} {len(clauses)}\n", *(f"{' '.join(map(str, clause))} 0\n" for clause in clauses)])


def brute_count(clauses, n, show=None, weights=None):
    """`weights` has both literals of a variable, or neither."""
    show, weights = sorted(range(1, n + 1) if show is None else show), weights or {}
    seen = np.unique(all_models(clauses, n) & sum(1 << n - v for v in show)).tolist()
    weighted = [v for v in show if v in weights]
    alike = collections.Counter(tuple(v if model >> n - v & 1 else -v for v in weighted) for model in seen)
    return sum(times * math.prod(map(weights.get, literals)) for literals, times in alike.items())


def random_question(draws):
    """Clauses in up to three blocks, perhaps with units; the number of variables; the shown ones; and the weights."""
    n, clauses = draws.randint(1, 18), []
    cuts = sorted([0, n, *draws.choices(range(n + 1), k=draws.randint(0, 2))])
    names = draws.sample(range(1, n + 1), n)
    for block in (names[start:end] for start, end in itertools.pairwise(cuts) if start < end):
        for _ in range(draws.randint(0, 3 * len(block))):
            length = draws.choices((1, 2, 3, 4, 6), (1, 6, 24, 8, 2))[0] + (len(block) < 4)
            clauses.append([draws.choice(block) * draws.choice((1, -1)) for _ in range(length)])
    show = draws.sample(names, draws.randint(0, n)) if draws.random() < 0.5 else None
    values = [Fraction(k, d) for k in (-3, 0, 1, 1, 2, 3, 5, 7) for d in (1, 2, 10)]
    weights = {sign * v: draws.choice(values) for v in draws.sample(names, draws.randint(0, n)) for sign in (1, -1)}
    return clauses, n, show, weights if draws.random() < 0.5 else None
