"""The IR's verifier, and what the analyses of variation and ranges find."""

import numpy as np
import pytest

import accel
from accel._compiler import ir
from accel._compiler.ir.verifier import InvalidIR, verify
from accel._compiler.lockstep import Schedule
from accel._compiler.passes.variation import Level, Variation

INT32, FLOAT32, BOOL = map(np.dtype, (np.int32, np.float32, bool))
ONE, HALF, TRUE = (ir.Constant(value.dtype, value) for value in (np.int32(1), np.float32(0.5), np.True_))


def op(name, dtype, *args, attribute=None):
    return ir.Op(name, dtype, args, attribute, ir.Location("test.py", 1, "", "test"), 0)


def bodies():
    """A broken body under each complaint, and a sound one made of the same parts."""
    two, variable, label = op("add", INT32, ONE, ONE), ir.Variable(INT32, "v"), ir.Label("block")
    memory = ir.Memory("m", "private", INT32, (ONE,))
    broken = {
        "add": [op("add", INT32, ONE, HALF)],
        "div": [op("div", INT32, ONE, ONE)],
        "select": [op("select", INT32, ONE, ONE, ONE)],
        "nonsense": [op("nonsense", INT32)],
        "load": [op("load", INT32, ONE, ONE, attribute=ir.Access(memory))],
        "unknown memory": [op("load", INT32, ONE, attribute=ir.Access(memory))],
        "used outside its scope": [ir.If(TRUE, [two], []), op("neg", INT32, two)],
        "stands twice": [two, two],
        "read outside its scope": [op("read", INT32, attribute=variable)],
        "assigned outside its scope": [ir.Assign(variable, ONE)],
        "another type": [ir.Declare(variable), ir.Assign(variable, HALF)],
        "jump is misplaced": [ir.Block(label, []), ir.Jump(label)],
        "not a bool": [ir.If(ONE, [], [])],
    }
    return broken, [two, ir.Declare(variable), ir.Block(label, [ir.Assign(variable, two), ir.Jump(label)])]


@pytest.mark.parametrize("complaint", bodies()[0])
def test_the_verifier_rejects_broken_ir(complaint):
    broken, sound = (
        ir.Kernel("test", ir.Builder().where, body, ir.Label("return"), (1,), INT32, "default", False)
        for body in (bodies()[0][complaint], bodies()[1])
    )
    verify(sound)
    with pytest.raises(InvalidIR, match=complaint):
        verify(broken)


def on_numpy(dtype):
    return accel.asarray(np.zeros(64, dtype), backend="numpy")


def test_variation_tells_uniform_from_affine_from_varying(monkeypatch):
    @accel.kernel
    def levels(n: int, x, out):
        i = accel.global_id(0)
        doubled, base, line, square, first, own = n * 2, accel.group_id(0) * n, i * n + 3, i * i, x[0], x[i]
        steady = parted = 0
        for _ in range(n):
            steady += 1
        for _ in range(n):
            if own > 0:
                break
            parted += 1
        out[i] = doubled + base + line + square + first + own + steady + parted

    x, programs = on_numpy(np.int32), []
    monkeypatch.setattr(x.backend, "compile", lambda program: programs.append(program) or Schedule.of(program))
    levels.over(64)(2, x, on_numpy(np.int32))
    kernel = programs[0]._ir
    variation = Variation(kernel)
    assert {op.hint: variation.of(op) for op in kernel.ops() if op.hint not in ("", "_")} == {
        **dict.fromkeys(("doubled", "first", "steady"), Level.UNIFORM),
        "base": Level.GROUP_UNIFORM,
        **dict.fromkeys(("i", "line"), Level.AFFINE),
        **dict.fromkeys(("square", "own", "parted"), Level.VARYING),
    }


@accel.kernel
def never_negative(x, words, out):
    i = accel.global_id(0)
    total = i // 3 + i % len(x) + (x[i] & 255) % 7 + max(x[i], 0) // 5
    for k in range(len(x)):
        total += k % 3
    out[i] = total + accel.int32(words[i] // words[0] + (words[i] << (i & 31)))


@accel.kernel
def maybe_negative(x, words, out):
    i = accel.global_id(0)
    out[i] = (i - 1) % len(x) + x[i] // x[0]


@pytest.mark.parametrize("language", ["cuda", "opencl"])
def test_only_operands_that_may_be_negative_cost_a_fix_up(language):
    arrays = on_numpy(np.int32), on_numpy(np.uint32), on_numpy(np.int32)
    spared, fixed = (kernel.over(64).code(*arrays, language=language) for kernel in (never_negative, maybe_negative))
    assert "accel_floordiv" not in spared
    assert "accel_mod" not in spared
    assert spared.count("& 31") == 1
    assert "accel_mod_positive_i32(" in fixed
    assert "accel_floordiv_i32(" in fixed
