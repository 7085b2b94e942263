"""The IR's rules: scopes, labels and the types of every operation. A failure here is a fault in accel itself."""

from __future__ import annotations

from ..._base.dtypes import BOOL, INT32, UINT32
from ..._base.errors import AccelError
from .. import ir


class InvalidIR(AccelError):
    pass


# Operations whose operands and result have one dtype: how many operands, and the kinds of dtype allowed.
_HOMOGENEOUS: dict[str, tuple[int, str]] = {
    **dict.fromkeys(("add", "sub", "mul"), (2, "iuf")),
    **dict.fromkeys(("floordiv", "mod", "min", "max", "multiply_high", "multiply_words", "counter"), (2, "iu")),
    **dict.fromkeys(("and", "or", "xor"), (2, "biu")),
    **dict.fromkeys(("popcount", "leading_zeros", "trailing_zeros"), (1, "u")),
    **dict.fromkeys(("funnel_shift_left", "funnel_shift_right", "gate"), (3, "u")),
    **dict.fromkeys(("subgroup_sum", "subgroup_min", "subgroup_max"), (1, "iu")),
    **dict.fromkeys((*ir.THREAD_IDS, "group_id"), (0, "i")),
    **{name: (count, "f") for name, count in ir.FLOAT_FUNCTIONS.items()},
    "neg": (1, "iuf"),
    "not": (1, "biu"),
    "div": (2, "f"),
    "between": (3, "iu"),
    "shuffle": (2, "u"),
}


def _access_is_sound(op: ir.Op) -> bool:
    memory, width, operation = op.attribute
    indices, values = ir.split_access(op)
    expected = {"load": 0, "store": width, "atomic": {"load": 0, "compare_exchange": 2}.get(operation, 1)}[op.name]
    expected = len(values) if operation == "claim" else expected
    # An atomic may treat a float as its bits.
    same = op.dtype.itemsize == memory.dtype.itemsize if op.name == "atomic" else op.dtype == memory.dtype
    return (
        same
        and len(indices) == len(memory.shape)
        and all(index.dtype.kind in "iu" for index in indices)
        and [value.dtype for value in values] == [op.dtype] * expected
        and not (memory.space == "constant" and op.name != "load")
    )


def _is_sound(op: ir.Op) -> bool:
    types = [arg.dtype for arg in op.args]
    if op.name in _HOMOGENEOUS:
        arity, kinds = _HOMOGENEOUS[op.name]
        return op.dtype.kind in kinds and types == [op.dtype] * arity
    if op.name in ir.COMPARISONS:
        return op.dtype == BOOL and len(types) == 2 and types[0] == types[1]
    if op.name in ir.ACCESSES:
        return _access_is_sound(op)
    match op.name, types:
        case (("shl" | "shr"), [value, count]):
            return bool(op.dtype == value and value.kind in "iu" and count.kind in "iu")
        case "select", [condition, first, second]:
            return bool(condition == BOOL and op.dtype == first == second)
        case "cast", [source]:
            return bool(op.dtype != BOOL and op.dtype != source)
        case "bitcast", [source]:
            return op.dtype.itemsize == source.itemsize and {op.dtype.kind, source.kind} == {"f", "u"}
        case "item", [source]:
            whole = op.args[0]
            width = 0 if not isinstance(whole, ir.Op) else 4 if whole.name == "bit_matmul" else whole.attribute.width
            return bool(op.dtype == source and op.attribute < width)
        case "bit_matmul", _:
            return op.dtype == INT32 and types == [UINT32] * 6 + [INT32] * 4
        case "read", []:
            return bool(op.dtype == op.attribute.dtype)
        case "ballot", [flag]:
            return bool(flag == BOOL and op.dtype == UINT32)
        case "check", [flag, *_]:
            return bool(flag == BOOL)
        case (("barrier" | "subgroup_barrier"), []) | ("print", _):
            return True
    return False


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise InvalidIR(f"accel produced invalid IR ({problem}); please report this, with the kernel")


def _verify_op(op: ir.Op, visible: set[object]) -> None:
    if not _is_sound(op):
        _require(False, f"{op.name}{[str(arg.dtype) for arg in op.args]} -> {op.dtype} at line {op.where.line}")
    if op.name == "read":
        _require(op.attribute in visible, "a variable is read outside its scope")
    elif op.name in ir.ACCESSES:
        _require(op.attribute.memory in visible, "an unknown memory is accessed")


def _verify_body(body: ir.Body, outer: set[object]) -> None:
    visible = set(outer)
    for node in body:
        for value in ir.operands(node):
            _require(not isinstance(value, ir.Op) or value in visible, "a value is used outside its scope")
        match node:
            case ir.Op():
                _require(node not in visible, "an operation stands twice")
                _verify_op(node, visible)
                visible.add(node)
            case ir.Declare(variable):
                visible.add(variable)
            case ir.Assign(variable, value):
                _require(variable in visible, "a variable is assigned outside its scope")
                _require(variable.dtype == value.dtype, "a variable is given a value of another type")
            case ir.Jump(label):
                _require(label in visible and node is body[-1], "a jump is misplaced")
            case ir.If(condition, then, otherwise):
                _require(condition.dtype == BOOL, "a condition is not a bool")
                _verify_body(then, visible)
                _verify_body(otherwise, visible)
            case ir.Block(label, inner):
                _verify_body(inner, visible | {label})
            case ir.Loop(label, following, inner, counter):
                if counter:
                    _verify_op(counter, visible)
                _verify_body(inner, visible | {label, following, counter})


def verify(kernel: ir.Kernel) -> None:
    _verify_body(kernel.body, {kernel.label, *kernel.memories})
