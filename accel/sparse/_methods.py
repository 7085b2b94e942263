"""Conjugate gradients and BiCGSTAB, as in Barrett and others, "Templates for the Solution of Linear Systems" (1994).

Each method takes the solution and its residual, and gives a function that queues one iteration.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import accel
from accel import Array, xp

from ._iteration import ALPHA, BETA, ITERATIONS, OMEGA, RHO, RHO_BREAKDOWN, STEP_BREAKDOWN, Iteration, State

# It writes its product with the first array into the second.
Operator = Callable[[Array, Array], None]


@accel.function
def _dot(i: Any, numbers: Any, unit: float, u: Array, v: Array) -> Any:
    return (xp.conj(u[i]) * v[i],)


@accel.function
def _set_alpha(state: State, denominator: Any) -> None:
    state.numbers[ALPHA] = state.numbers[RHO] / denominator
    state.require(xp.isfinite(state.numbers[ALPHA]) and xp.isfinite(denominator), STEP_BREAKDOWN)


@accel.function
def _set_rho(state: State, rho: Any) -> None:
    state.numbers[BETA] = rho / state.numbers[RHO] if state.progress[ITERATIONS] else rho.dtype.type(0)
    state.numbers[RHO] = rho
    state.require(rho != 0 and xp.isfinite(rho), RHO_BREAKDOWN)


@accel.function
def _end_iteration(state: State, squared: Any) -> None:
    state.progress[ITERATIONS] += 1
    state.judge(squared)


@accel.function
def _end_plain_iteration(state: State, squared: Any) -> None:
    """With no preconditioner, the residual's square is the next rho."""
    _end_iteration(state, squared)
    _set_rho(state, squared)


@accel.function
def _turn(i: Any, numbers: Any, unit: float, p: Array, z: Array) -> None:
    p[i] = z[i] + numbers[BETA] * p[i]


@accel.function
def _advance(i: Any, numbers: Any, unit: float, x: Array, r: Array, p: Array, q: Array) -> Any:
    step, left = numbers[ALPHA] * p[i], r[i] - numbers[ALPHA] * q[i]
    x[i] += step * unit
    r[i] = left
    return (xp.conj(left) * left,)


def conjugate_gradients(solve: Iteration, a: Operator, m: Operator | None, x: Array, r: Array) -> Callable[[], None]:
    p, q = xp.zeros_like(r), xp.empty_like(r)
    if m is None:
        solve.sweep_and_decide(_dot, _set_rho, r, r)

    def step() -> None:
        if m is not None:
            m(r, q)
            solve.sweep_and_decide(_dot, _set_rho, r, q)
        solve.sweep(_turn, p, r if m is None else q)
        a(p, q)
        solve.sweep_and_decide(_dot, _set_alpha, p, q)
        solve.sweep_and_decide(_advance, _end_plain_iteration if m is None else _end_iteration, x, r, p, q)

    return step


@accel.function
def _turn_stabilised(i: Any, numbers: Any, unit: float, p: Array, r: Array, v: Array) -> None:
    p[i] = r[i] + numbers[BETA] * (p[i] - numbers[OMEGA] * v[i])


@accel.function
def _judge(state: State, squared: Any) -> None:
    state.judge(squared)


@accel.function
def _project(i: Any, numbers: Any, unit: float, t: Array, r: Array) -> Any:
    return xp.conj(t[i]) * r[i], xp.conj(t[i]) * t[i]


@accel.function
def _set_omega(state: State, along: Any, squared: Any) -> None:
    state.numbers[OMEGA] = along / squared
    state.require(xp.isfinite(state.numbers[OMEGA]), STEP_BREAKDOWN)


@accel.function
def _stabilise(i: Any, numbers: Any, unit: float, x: Array, r: Array, t: Array, shadow: Array, s: Any) -> Any:
    """`s` is the preconditioned residual, or None if that is `r`."""
    step, left = numbers[OMEGA] * (r[i] if s is None else s[i]), r[i] - numbers[OMEGA] * t[i]
    x[i] += step * unit
    r[i] = left
    return xp.conj(left) * left, xp.conj(shadow[i]) * left


@accel.function
def _end_stabilised_iteration(state: State, squared: Any, rho: Any) -> None:
    _end_iteration(state, squared)
    _set_rho(state, rho)
    state.numbers[BETA] *= state.numbers[ALPHA] / state.numbers[OMEGA]
    state.require(xp.isfinite(state.numbers[BETA]), STEP_BREAKDOWN)


def stabilised_gradients(solve: Iteration, a: Operator, m: Operator | None, x: Array, r: Array) -> Callable[[], None]:
    p, v, t, shadow = xp.zeros_like(r), xp.zeros_like(r), xp.empty_like(r), xp.asarray(r, copy=True)
    conditioned = p if m is None else xp.empty_like(r)
    solve.sweep_and_decide(_dot, _set_rho, r, r)

    def step() -> None:
        solve.sweep(_turn_stabilised, p, r, v)
        if m is not None:
            m(p, conditioned)
        a(conditioned, v)
        solve.sweep_and_decide(_dot, _set_alpha, shadow, v)
        solve.sweep_and_decide(_advance, _judge, x, r, conditioned, v)
        if m is not None:
            m(r, conditioned)
        a(r if m is None else conditioned, t)
        solve.sweep_and_decide(_project, _set_omega, t, r, sums=2)
        s = None if m is None else conditioned
        solve.sweep_and_decide(_stabilise, _end_stabilised_iteration, x, r, t, shadow, s, sums=2)

    return step
