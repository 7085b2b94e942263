"""Makes every loop count upwards in ones. Its trips are worked out unsigned, so that no bound can overflow."""

from __future__ import annotations

from ...._base.dtypes import INT32, INT64, unsigned
from ... import ir


class _Lowerer(ir.Builder):
    def __init__(self, lanes: bool) -> None:
        super().__init__()
        self._lanes = lanes

    def _trips(self, start: ir.Value, stop: ir.Value, step: ir.Value) -> ir.Value:
        dtype = unsigned(start.dtype)
        if isinstance(step, ir.Constant):
            low, high = (start, stop) if step.value > 0 else (stop, start)
            stride, runs = ir.constant(abs(int(step.value)), dtype), self.test("lt", low, high)
        else:
            up, bits = self.test("gt", step, 0), self.as_dtype(step, dtype)
            low, high = (
                self.emit("select", start.dtype, up, start, stop),
                self.emit("select", start.dtype, up, stop, start),
            )
            stride = self.emit("select", dtype, up, bits, self.emit("neg", dtype, bits))  # type: ignore[assignment]
            # A step of zero is a fault, after which the loop must not run.
            runs = self.test("and", self.test("lt", low, high), self.test("ne", step, 0))
        distance = self.emit("sub", dtype, self.as_dtype(high, dtype), self.as_dtype(low, dtype))
        count = self.emit("add", dtype, self.emit("floordiv", dtype, self.emit("sub", dtype, distance, 1), stride), 1)
        return self.emit("select", dtype, runs, count, 0)

    def statement(self, node: ir.Statement) -> None:
        old = node.counter if isinstance(node, ir.Loop) else None
        if isinstance(node, ir.Loop) and old and len(old.args) == 3:
            self.where, (start, stop, step) = old.where, old.args
            count = self._trips(start, stop, step)
            with self.into([]):
                node.counter = self.emit("counter", count.dtype, 0, count)
            # In 64 bits nothing wraps, so a C compiler can see that neighbouring lanes get neighbouring values.
            dtype = INT64 if self._lanes and old.dtype == INT32 else count.dtype
            with self.into([]) as head:
                covered = self.emit("mul", dtype, self.as_dtype(node.counter, dtype), self.as_dtype(step, dtype))
                value = self.emit("add", dtype, self.as_dtype(start, dtype), covered)
                covered.weak = value.weak = dtype == INT64
                old.name, old.args = "between", (self.as_dtype(value, old.dtype), start, stop)
            node.body[:0] = [*head, old]
        elif isinstance(node, ir.Loop) and old and old.attribute == ir.Mode.BACKWARDS:
            with self.into([]):
                node.counter = self.emit("counter", old.dtype, *old.args)
            with self.into([]) as head:
                left = self.emit("sub", old.dtype, self.emit("sub", old.dtype, old.args[1], 1), node.counter)
                value = self.emit("add", old.dtype, old.args[0], left)
            old.name, old.args, old.attribute = "between", (value, *old.args), None
            node.body[:0] = [*head, old]
        super().statement(node)


def lower_steps(kernel: ir.Kernel, lanes: bool) -> None:
    _Lowerer(lanes).rewrite(kernel.body)
