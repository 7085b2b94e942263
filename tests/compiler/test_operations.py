"""The table of operations is complete, and its derivatives agree with its reference functions."""

import itertools
from types import NoneType

import numpy as np
import pytest

from accel._base.dtypes import BOOL, FLOAT32, FLOAT64, UINT16, UINT32
from accel._compiler import ir
from accel._compiler.ir.arithmetic import Arithmetic
from accel._compiler.ir.calculus import Derivative, Term

WITH_RULES = sorted(name for name, row in ir.OPERATIONS.items() if isinstance(row.derivative, Derivative))


def valid_ops(name, row):
    """Every way to apply an operation to at most three operands of a few dtypes."""
    for count in range(4):
        for dtype, *dtypes in itertools.product((FLOAT32, UINT32, UINT16, BOOL), repeat=count + 1):
            access = ir.Access(ir.Memory("m", "global", dtype, ()), operation="add")
            attribute = {ir.Access: access, ir.Variable: ir.Variable(dtype, "v"), int: 0}.get(row.attribute)
            operands = (ir.Builder().emit("read", each, attribute=ir.Variable(each, "v")) for each in dtypes)
            op = ir.Builder().emit(name, dtype, *operands, attribute=attribute)
            # These two signatures take their first operand for granted.
            if (count or name not in ("item", "check")) and row.signature(op):
                yield op


def lacking_a_derivative(table):
    return [
        name
        for name, row in table.items()
        if not row.derivative
        and any(value.dtype.kind == "f" for op in valid_ops(name, row) for value in (op, *op.args))
    ]


def test_every_operation_on_floats_has_a_derivative_or_says_why_not():
    assert lacking_a_derivative(ir.OPERATIONS) == []
    bare = {name: row._replace(derivative=None) for name, row in ir.OPERATIONS.items()}
    assert lacking_a_derivative(bare) == [name for name, row in ir.OPERATIONS.items() if row.derivative]


def test_there_is_a_rule_or_a_gap_for_each_operand():
    for name in WITH_RULES:
        row = ir.OPERATIONS[name]
        assert {len(op.args) for op in valid_ops(name, row)} == {len(row.derivative.rules)}, name


def evaluate(name, dtype, *args):
    """In the place of a builder's `emit`."""
    numbers = [np.asarray(getattr(arg, "value", arg))[()] for arg in args]
    op = ir.Builder().new_op(name, dtype)
    return ir.constant(ir.OPERATIONS[name].reference(Arithmetic(), op, *numbers), dtype)


def test_each_rule_agrees_with_differences_of_the_reference():
    checked = set()
    for name, point in itertools.product(WITH_RULES, [(0.4, 1.7), (1.6, -0.7), (-0.3, 2.0), (-2.3, -0.6)]):
        row = ir.OPERATIONS[name]
        if row.attribute is not NoneType or not row.reference:
            continue
        rules = row.derivative.rules
        args = [point[0] > 0, *point] if name == "select" else point[: len(rules)]
        for position, rule in enumerate(rules):
            moved = ([x + step if k == position else x for k, x in enumerate(args)] for step in (0, 1e-6, -1e-6))
            with np.errstate(all="ignore"):
                result, above, below = (evaluate(name, FLOAT64, *each).value for each in moved)
            if rule and np.isfinite([above, below]).all():
                terms = [Term(evaluate, ir.constant(x, np.result_type(x))) for x in (3.0, *args, result)]
                found = rule(terms[0], *(lambda term=term: term for term in terms[1:])).value.value
                assert found == pytest.approx(3 * (above - below) / 2e-6, rel=1e-6, abs=1e-8), (name, args, position)
                checked.add(name)
            elif not rule and (name, position) != ("select", 0):
                assert above == below, (name, args, position)
                if not any(rules):
                    checked.add(name)
    conversions = {name for name in WITH_RULES if name == "cast" or name.endswith("float16")}
    assert set(WITH_RULES) - checked == {*conversions, "with_derivative"}
