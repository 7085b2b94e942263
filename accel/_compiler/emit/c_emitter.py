"""IR to C, in any dialect.

A group is always one-dimensional in C, and its ids come from a flat thread index. So no axis of a group has a limit
of its own, and 32 consecutive threads are a warp.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from ..._base.dtypes import INT32, unsigned
from ..._base.programs import Dialect
from .. import ir
from ..passes import lanes
from . import hazards
from .c_expressions import Speller, c_type, storage_type

# CUDA refuses more shared memory than this unless the launch supplies it.
_MOST_STATIC_SHARED = 48 * 1024
_LONGEST_INLINED = 70


class Emitted(NamedTuple):
    name: str
    source: str
    parameters: list[ir.Memory | ir.Input]
    dynamic_shared: int


def _identifier(hint: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", hint.lower()).strip("_").lstrip("0123456789_")[:40] or "v"


def _bare(text: str) -> str:
    """Without the brackets that enclose all of it."""
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if 0 < position == len(text) - 1 and text[0] == "(" else text
    return text


def _vector_calls(kernel: ir.Kernel, dialect: Dialect) -> set[ir.Op]:
    """The calls of mathematical functions that go to the dialect's versions for vectors.

    That is every call of a function that some vectorised loop has, so that edges round as the interior does.
    """
    loops = [loop for loop in ir.loops(kernel.body) if loop.independent]
    calls = {(op.name, op.dtype) for op in ir.ops(loops) if op.name in ir.FLOAT_FUNCTIONS}
    offered = {call for call in calls if kernel.math != "strict" and dialect._template(f"vector_{call[0]}", call[1])}
    return {op for op in kernel.ops() if (op.name, op.dtype) in offered} if offered else set()


class _Emitter:
    def __init__(self, kernel: ir.Kernel, dialect: Dialect) -> None:
        self._kernel, self._dialect, self._syntax = kernel, dialect, dialect.syntax
        self._spell = Speller(kernel, dialect)
        self._index = c_type(kernel.index_dtype)
        self._texts: dict[object, str] = {}
        self._taken: Counter[str] = Counter()
        self._inputs: list[ir.Input] = []
        self._launch_inputs: dict[tuple[str, int], ir.Input] = {}
        self._uses = Counter(value for node in ir.walk(kernel.body) for value in ir.operands(node))
        self._tables_of_bits: set[ir.Memory] = set()
        self._wrappers = hazards.wrappers(kernel, dialect)
        self._vector_calls = _vector_calls(kernel, dialect)
        self._lines: list[str] = []
        self._depth = 1

    def emit(self) -> Emitted:
        kernel = self._kernel
        buffers = [memory for memory in kernel.memories if memory.space == "global"]
        tables = [self._table(memory) for memory in kernel.memories if memory.space == "constant"]
        dynamic_shared = self._declare_memories()
        self._body(kernel.body)
        written = ir.written(kernel.body)
        has_barrier = any(op.name.endswith("barrier") for op in kernel.ops())
        parameters = []
        for memory in buffers:
            # A compiler may keep a restricted element in a register across a barrier, and miss another thread's store.
            restrict = "" if memory in written and has_barrier else f" {self._syntax['restrict']}"
            pointer = f"{self._syntax['global']}{'const ' * (memory not in written)}{storage_type(memory.dtype)}*"
            parameters.append(f"{pointer}{restrict} {self._texts[memory]}")
        parameters += [f"{storage_type(value.dtype)} {self._texts[value]}" for value in self._inputs]
        parameters += filter(None, [self._syntax.get("more_parameters")])
        name = f"{_identifier(kernel.name)}_kernel"
        threads, budget = math.prod(kernel.group), self._syntax.get("budget", "") if kernel.registers else ""
        budget = budget.format(threads=threads, registers=kernel.registers)
        head = self._syntax["kernel"].format(threads=threads, budget=budget)
        if kernel.uses_subgroups and "subgroups" in self._syntax:
            head = f"{self._syntax['subgroups']}\n{head}"
        listed = ",".join(f"\n    {parameter}" for parameter in parameters) or "void"
        parts = [
            self._dialect.preamble + (self._syntax.get("strict", "") if kernel.math == "strict" else ""),
            *self._spell.helpers.values(),
            *tables,
            "\n".join([f"{head} {name}({listed})", "{", *self._lines, "}\n"]),
        ]
        return Emitted(name, "\n".join(parts), [*buffers, *self._inputs], dynamic_shared)

    def _name(self, item: object, hint: str) -> str:
        """The number at the end keeps a name clear of C's keywords, and of every other name."""
        stem = _identifier(hint)
        name = self._texts[item] = f"{stem}_{self._taken[stem]}"
        self._taken[stem] += 1
        return name

    def _line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def _text(self, value: ir.Value) -> str:
        if isinstance(value, ir.Constant):
            return self._spell.constant(value.value, value.dtype)
        if isinstance(value, ir.Input) and value.key in self._kernel.known:
            return self._spell.literal(self._kernel.known[value.key], value.dtype)
        if isinstance(value, ir.Input) and value not in self._texts:
            self._inputs.append(value)
            self._name(value, value.name)
        return self._texts[value]

    def _table(self, memory: ir.Memory) -> str:
        data = memory.data
        if data.dtype.kind == "f" and not np.isfinite(data).all():
            # No dialect has a literal for an infinity or NaN.
            self._tables_of_bits.add(memory)
            data = data.view(unsigned(data.dtype))
        values = ", ".join(_bare(self._spell.literal(value, data.dtype)) for value in data)
        name = self._name(memory, memory.name)
        return self._syntax["table"].format(type=storage_type(data.dtype), name=name, size=len(data), values=values)

    def _declare_memories(self) -> int:
        dynamic = ir.shared_bytes(self._kernel) > _MOST_STATIC_SHARED and "dynamic_shared" in self._syntax
        if dynamic:
            self._line(self._syntax["dynamic_shared"].format(name="accel_shared"))
        used = 0
        for memory in self._kernel.memories:
            if memory.space == "constant":
                continue
            type_, name = storage_type(memory.dtype), self._name(memory, memory.name)
            if memory.space == "private":
                self._line(f"{'volatile ' * memory.is_volatile}{type_} {name}[{memory.size}];")
            elif memory.space == "shared" and dynamic:
                self._line(f"{type_}* {name} = ({type_}*)(accel_shared + {used});")
                used += memory.padded_bytes
            elif memory.space == "shared":
                self._line(self._syntax["shared_array"].format(type=type_, name=name, size=memory.size))
        return used

    def _nested(self, head: str, body: ir.Body) -> None:
        self._line(f"{head} {{".lstrip())
        self._depth += 1
        self._body(body)
        self._depth -= 1
        self._line("}")

    def _body(self, body: ir.Body) -> None:
        used_here = {value for node in body if not isinstance(node, ir.Loop) for value in ir.operands(node)}
        for node in body:
            match node:
                case ir.Op(name="sin" | "cos") if node in self._texts or self._sine_and_cosine(node, body):
                    pass
                case ir.Op():
                    self._op(node, self._uses[node] == 1 and node in used_here)
                case ir.Declare(variable):
                    self._line(f"{c_type(variable.dtype)} {self._name(variable, variable.hint)};")
                case ir.Assign(variable, value):
                    self._line(f"{self._texts[variable]} = {_bare(self._text(value))};")
                case ir.Jump(label):
                    self._line(f"goto {self._texts[label]};" if label.kind == "block" else f"{label.kind};")
                case ir.If(condition, then, otherwise):
                    if then:
                        self._nested(f"if ({_bare(self._text(condition))})", then)
                    if otherwise:
                        self._nested("else" if then else f"if (!{self._text(condition)})", otherwise)
                case ir.Block(label, inner):
                    name = self._name(label, "end")
                    self._nested("", inner)
                    self._line(f"{name}:;")
                case ir.Loop():
                    self._nested(self._loop_head(node), node.body)

    def _sine_and_cosine(self, op: ir.Op, body: ir.Body) -> bool:
        """Work out both at once, if both are wanted: most of the cost is in reducing the angle."""
        later = (node for node in body[body.index(op) :] if isinstance(node, ir.Op) and node.args == op.args)
        pair = {node.name: node for node in reversed(list(later)) if node not in self._texts}
        if not {"sin", "cos"} <= pair.keys() or not self._dialect._template("sincos", op.dtype):
            return False
        names = [self._name(pair[name], pair[name].hint or name) for name in ("sin", "cos")]
        self._line(f"{c_type(op.dtype)} {', '.join(names)};")
        self._line(f"{self._spell.call('sincos', op.dtype, self._text(op.args[0]), *names)};")
        return True

    def _loop_head(self, loop: ir.Loop) -> str:
        if loop.unroll and "unroll" in self._syntax:
            self._line(self._syntax["unroll"].format(count=loop.unroll))
        if loop.independent:
            self._line(self._syntax["independent"])
        if not loop.counter:
            return "for (;;)"
        start, stop = map(self._text, loop.counter.args)
        name = self._name(loop.counter, loop.counter.hint or "trip")
        return f"for ({c_type(loop.counter.dtype)} {name} = {start}; {name} < {stop}; {name}++)"

    def _op(self, op: ir.Op, used_once_here: bool) -> None:
        type_, movable = c_type(op.dtype), False
        if op.name == "check":
            return
        if op.name in ir.ACCESSES:
            text, type_ = self._access(op)
        elif op.name in ("bit_matmul", "multiply_words"):
            text = self._spell.operation(op, *map(self._text, op.args))
            type_ = self._syntax["vector.int32"].format(width=4) if op.name == "bit_matmul" else "u64"
        elif op in self._vector_calls:
            text = self._spell.call(f"vector_{op.name}", op.dtype, *map(self._text, op.args))
        elif op.name == "read":
            text = self._texts[op.attribute]
        elif op.name in ir.THREAD_IDS or op.name == "group_id":
            text = self._thread_id(op.name, op.attribute)
        else:
            text, movable = self._spell.operation(op, *map(self._text, op.args)), op.name not in ir.COLLECTIVES
        if wrapper := self._wrappers.get(op):
            text = self._spell.call(wrapper, op.dtype, _bare(text))
        if not self._uses[op]:
            if op.name in ir.COLLECTIVES or ir.writes(op):
                self._line(f"{text};")
        elif movable and used_once_here and not op.hint and len(text) <= _LONGEST_INLINED:
            self._texts[op] = text
        else:
            self._line(f"const {type_} {self._name(op, op.hint)} = {_bare(text)};")

    def _of_launch(self, role: Literal["first_group", "group", "shift"], axis: int) -> str:
        new = ir.Input(self._kernel.index_dtype, role, axis=axis, name=f"{role}{axis}")
        return self._text(self._launch_inputs.setdefault((role, axis), new))

    def _thread_id(self, name: str, axis: int) -> str:
        group, fitted = self._kernel.group, self._kernel.widest_group
        if name == "global_id":
            size = self._of_launch("group", axis) if fitted else group[axis]
            return f"({self._thread_id('group_id', axis)} * {size} + {self._thread_id('local_id', axis)})"
        if name == "group_id" and self._kernel.known.get(("groups", 0, axis)) == 1:
            return f"({self._index})0"
        if name == "group_id":
            text = f"({self._index}){self._dialect.operations[f'group_id.{len(group) - 1 - axis}']}"
            if self._dialect.lanes or (axis == len(group) - 1 and self._kernel.index_dtype == INT32):
                return text
            # A grid past the device's limits is launched in pieces.
            return f"({self._of_launch('first_group', axis)} + {text})"
        text = f"(u32){self._dialect.operations['local_index']}"
        if name == "local_id" and fitted:
            text += f" >> {self._of_launch('shift', axis)}" if axis < len(group) - 1 else ""
            text += f" & ({self._of_launch('group', axis)} - 1)" if axis else ""
        elif name == "local_id":
            if group[axis] == 1:
                return f"({self._index})0"
            text += f" / {math.prod(group[axis + 1 :])}u" * (math.prod(group[axis + 1 :]) > 1)
            text += f" % {group[axis]}u" * (math.prod(group[:axis]) > 1)
        return f"({self._index})({text})"

    def _position(self, memory: ir.Memory, indices: tuple[ir.Value, ...]) -> str:
        """Where an element is, as text that can stand in a sum."""
        index_dtype = self._kernel.index_dtype
        texts = [self._text(i) if i.dtype == index_dtype else f"({self._index}){self._text(i)}" for i in indices]
        if not texts:
            return "0"
        if memory.strides is not None:
            return " + ".join(f"{text} * {self._text(step)}" for text, step in zip(texts, memory.strides, strict=True))
        position = texts[0]
        for text, extent in zip(texts[1:], memory.shape[1:], strict=True):
            position = f"({position} * {self._text(extent)} + {text})"
        return position

    def _access(self, op: ir.Op) -> tuple[str, str]:
        """The C for a load, store or atomic, and the type of its result."""
        memory, width, operation = op.attribute
        indices, operands = ir.split_access(op)
        position = self._position(memory, indices)
        if memory.offset and not self._dialect.offset_buffers:
            # Added to the pointer instead, it would cost 64-bit arithmetic in every access.
            position = f"{self._text(memory.offset)} + {position}"
        element = f"{self._texts[memory]}[{_bare(position)}]"
        values, type_ = [self._text(value) for value in operands], c_type(op.dtype)
        space = self._syntax.get(memory.space, "")
        volatile = op.name == "load" and memory.has_volatile_loads
        if operation == "load" and memory.leaf == ir.FAULTS and "poll" in self._dialect.operations:
            return self._spell.call("poll", op.dtype, f"&{element}"), type_
        if width > 1 and operation:
            return self._spell.call(f"atomic_{operation}_{width}", op.dtype, f"&{element}", *values), type_
        if width > 1:
            type_ = self._syntax[f"vector.{op.dtype.name}"].format(width=width)
            element = f"*({'volatile ' * volatile}{space}{'const ' * (not values)}{type_}*)&{element}"
            values = values and [self._syntax["make_vector"].format(type=type_, values=", ".join(values))]
        elif volatile or operation in ("load", "store"):
            element = f"*(volatile {space}{storage_type(op.dtype)}*)&{element}"
        elif operation:
            address = f"&{element}" if op.dtype == memory.dtype else f"({space}{type_}*)&{element}"
            return self._spell.call(f"atomic_{operation}", op.dtype, address, *values, space=memory.space), type_
        elif memory in self._tables_of_bits:
            element = self._spell.call("bitcast", op.dtype, element)
        return (f"{element} = {_bare(values[0])}" if values else element), type_


def emit(kernel: ir.Kernel, dialect: Dialect) -> Emitted:
    return _Emitter(lanes.for_one_group(kernel) if dialect.lanes else kernel, dialect).emit()
