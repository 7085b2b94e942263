"""The CUDA, OpenCL and plain C dialects of the C emitter, for backends to choose from.

- `preamble` starts every program, and defines the types i8 to u64, f32 and f64.
- `syntax` holds templates for declarations.
- `operations` holds a template for each IR operation, under "name.dtype" or else "name". One that is missing gets
  its portable definition. `{0}` is the first operand, `{type}` the result's type, `{attribute}` a constant of the
  operation; for an atomic, `{0}` is the element's address and `{space}` is global or shared.
- `helpers` are C functions, each of which is included where its name is used.
- `options` are the compiler's options for each math mode.
"""

from ._compiler.emit.dialects import c, cuda, opencl

__all__ = ["c", "cuda", "opencl"]
