"""The IR as text: what a backend that runs it directly shows as a kernel's code."""

from __future__ import annotations

from collections.abc import Iterator

from .. import ir
from ..passes.variation import Variation


def listing(kernel: ir.Kernel) -> str:
    variation = Variation(kernel)
    numbers: dict[object, int] = {}

    def name(item: object) -> str:
        if isinstance(item, ir.Constant):
            return str(item.value)
        if isinstance(item, ir.Input | ir.Memory):
            return item.name
        hint = item.kind if isinstance(item, ir.Label) else getattr(item, "hint", "")
        return f"{hint or 'v'}_{numbers.setdefault(item, len(numbers))}"

    def operation(op: ir.Op) -> str:
        words = [name(arg) for arg in op.args]
        if isinstance(op.attribute, ir.Access):
            memory, width, kind = op.attribute
            words[:0] = filter(None, [kind, memory.name, f"width={width}" * (width > 1)])
        elif op.attribute is not None:
            words.append(name(op.attribute) if op.name == "read" else repr(op.attribute))
        call = f"{op.name}({', '.join(words)})"
        if op.name in ("store", "check", "barrier", "subgroup_barrier"):
            return f"{call}  # line {op.where.line}"
        return f"{name(op)}: {op.dtype} = {call}  # line {op.where.line}, {variation.of(op).name.lower()}"

    def lines(body: ir.Body, indent: str) -> Iterator[str]:
        for node in body:
            heads: list[str] = []
            match node:
                case ir.Op():
                    yield indent + operation(node)
                case ir.Declare(variable):
                    yield f"{indent}variable {name(variable)}: {variable.dtype}"
                case ir.Assign(variable, value):
                    yield f"{indent}{name(variable)} := {name(value)}"
                case ir.Jump(label):
                    yield f"{indent}jump {name(label)}"
                case ir.If(condition):
                    heads = [f"if {name(condition)}:", *(["else:"] if node.otherwise else [])]
                case ir.Block(label):
                    heads = [f"block {name(label)}:"]
                case ir.Loop(label, following, _, counter):
                    heads = [f"loop {name(label)}, {name(following)}: {operation(counter) if counter else ''}".rstrip()]
            for head, inner in zip(heads, ir.bodies(node), strict=False):
                yield indent + head
                yield from lines(inner, indent + "    ")

    memories = [f"    {m.space} {m.name}: {m.dtype}[{', '.join(map(name, m.shape))}]" for m in kernel.memories]
    return "\n".join(
        [f"kernel {kernel.name}, in groups of {kernel.group}:", *memories, *lines(kernel.body, "    "), ""]
    )
