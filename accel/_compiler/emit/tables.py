"""Fills in a dialect's tables of operations and of helper functions."""

from __future__ import annotations

# The kind of register in which a C type passes through inline PTX. Narrower integers pass as a u32, in an "r".
REGISTERS = {"i64": "l", "u64": "l", "f32": "f", "f64": "d"}


def carrier(type_: str) -> str:
    """The C type that fills that register."""
    return type_ if type_ in ("i32", *REGISTERS) else "u32"


def call_of(function: str, count: int) -> str:
    """The template that passes so many operands to a C function."""
    return f"{function}({', '.join(f'{{{k}}}' for k in range(count))})"


class Tables:
    """A dialect's `operations` and `helpers`, as they are filled in."""

    def __init__(self, qualifier: str, operations: dict[str, str]) -> None:
        self.qualifier, self.operations, self.helpers = qualifier, operations, dict[str, str]()

    def helper(self, operation: str | None, signature: str, body: str) -> None:
        """Define a C function, and spell an operation, if one is named, as a plain call of it."""
        name = signature.partition("(")[0].split()[-1]
        self.helpers[name] = f"{self.qualifier}{signature} {{{body if body[0].isspace() else f' {body} '}}}"
        if operation:
            self.operations[operation] = call_of(name, signature.count(",") + 1)

    def ptx(self, operation: str | None, signature: str, instruction: str, volatile: bool = False) -> None:
        """The same for a function round one PTX instruction, whose result is %0."""
        result, parameters = signature.split()[0], signature.partition("(")[2][:-1].split(", ")
        inputs = (f'"l"((u64){p[-1]})' if "*" in p else f'"{REGISTERS.get(p[:3], "r")}"({p[-1]})' for p in parameters)
        operands = f'"={REGISTERS.get(result, "r")}"(result) : {", ".join(inputs)}'
        statement = f'asm{" volatile" * volatile}("{instruction}" : {operands});'
        self.helper(operation, signature, f"\n    {carrier(result)} result;\n    {statement}\n    return result;\n")
