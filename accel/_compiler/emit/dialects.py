"""The spellings of CUDA, OpenCL and plain C. `accel.dialects` explains each table."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from ..._base.programs import Dialect
from ..ir import FLOAT_FUNCTIONS

_WORDS = ("int32", "uint32")
_LONGS = ("int64", "uint64")
_EVERY_LANE = "0xffffffffu"
# C types, the type in which they pass through inline PTX, and its kind of register.
_CARRIERS = (
    (("bool", "i8", "u8", "i16", "u16", "i32", "u32"), "u32", "r"),
    (("i64", "u64"), "u64", "l"),
    (("f32",), "f32", "f"),
    (("f64",), "f64", "d"),
)


def _typedefs(long: str) -> str:
    signed = {8: "signed char", 16: "short", 32: "int", 64: long}
    lines = (
        f"typedef {c} i{bits}; typedef unsigned {c.removeprefix('signed ')} u{bits};\n" for bits, c in signed.items()
    )
    return "".join(lines) + "typedef float f32;\n"


def _calls(suffix: str, dtype: str) -> dict[str, str]:
    return {
        f"{name}.{dtype}": f"{name}{suffix}({', '.join(f'{{{k}}}' for k in range(count))})"
        for name, count in FLOAT_FUNCTIONS.items()
    }


def _vectors(long: str) -> dict[str, str]:
    names = {"8": "char", "16": "short", "32": "int", "64": long}
    integers = {f"vector.{sign}int{bits}": f"{sign}{c}{{width}}" for bits, c in names.items() for sign in ("", "u")}
    return integers | {"vector.float32": "float{width}", "vector.float64": "double{width}"}


def _ptx(signature: str, instruction: str, *inputs: str, result: str = "r", volatile: bool = False) -> str:
    """A C function round one PTX instruction, whose result is %0."""
    head = f"{signature} {{\n    {signature.split()[0]} result;\n"
    statement = f'asm{" volatile" * volatile}("{instruction}" : "={result}"(result) : {", ".join(inputs)});'
    return f"{head}    {statement}\n    return result;\n}}"


_BIT_MATMUL = """int4 accel_bit_matmul(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, i32 c0, i32 c1, i32 c2, i32 c3) {
    asm volatile("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
    int4 result = {c0, c1, c2, c3};
    return result;
}"""


def _ptx_operations(capability: int) -> dict[str, str]:
    """For CUDA and NVIDIA's OpenCL alike."""
    operations = {
        "gate": "accel_gate{attribute}({0}, {1}, {2})",
        "multiply_words": "accel_multiply_words({0}, {1})",
        "wrap.int8": "accel_wrap_i8((u32){0})",
        "wrap.int16": "accel_wrap_i16((u32){0})",
        "negate.int32": "accel_negate_i32({0})",
        "written_load": "accel_opaque_{type}({0})",
        "tested_gate": "accel_copy_word({0})",
        "chained_extreme": "accel_apart_{type}({0})",
        "from_float16": "accel_from_f16({0})",
        "to_float16": "accel_to_f16({0})",
    }
    if capability >= 80:
        operations["to_bfloat16"] = "accel_to_bf16({0})"
    # Ampere, Ada and Hopper. For Blackwell the assembler imitates it, with eight 8-bit products.
    if 80 <= capability < 100:
        operations["bit_matmul"] = f"accel_bit_matmul({', '.join(f'{{{k}}}' for k in range(10))})"
    return operations


def _ptx_helpers(qualifier: str) -> dict[str, str]:
    inputs = '"r"(a)', '"r"(b)', '"r"(c)'
    # A truth table must be an immediate, so each has its own function.
    helpers = {
        f"accel_gate{n}": _ptx(f"u32 accel_gate{n}(u32 a, u32 b, u32 c)", f"lop3.b32 %0, %1, %2, %3, {n};", *inputs)
        for n in range(256)
    }
    # The assembler crashes at a branch on whether a lop3 gives 0. It sees through a mov, but not through this.
    helpers["accel_copy_word"] = _ptx("u32 accel_copy_word(u32 a)", "prmt.b32 %0, %1, 0, 0x3210;", inputs[0])
    # From plain C, CUDA 13.0 often makes two instructions of this.
    helpers["accel_multiply_words"] = _ptx(
        "u64 accel_multiply_words(u32 a, u32 b)", "mul.wide.u32 %0, %1, %2;", *inputs[:2], result="l"
    )
    # CUDA 13.0 negates an int16 of -32768 to +32768. Extending the sign out of its sight keeps the work in 32 bits.
    helpers["accel_wrap_i16"] = _ptx("i32 accel_wrap_i16(u32 a)", "prmt.b32 %0, %1, 0, 0x9910;", inputs[0])
    # It negates an int8 as the top half of an int16, and so does the same to -128.
    helpers["accel_wrap_i8"] = _ptx("i32 accel_wrap_i8(u32 a)", "prmt.b32 %0, %1, 0, 0x8880;", inputs[0])
    # It also loses a negation when it joins two integer minima or maxima, but does not take ~a + 1 for one.
    negation = "{ .reg .b32 t; lop3.b32 t, %1, 0, 0, 15; add.s32 %0, t, 1; }"
    helpers["accel_negate_i32"] = _ptx("i32 accel_negate_i32(i32 a)", negation, inputs[0])
    # It finds negations of its own too, as in `a - (a + b)`, so the two must not be joined at all.
    for type_ in ("i32", "u32"):
        name = f"accel_apart_{type_}"
        helpers[name] = _ptx(f"{type_} {name}({type_} a)", "prmt.b32 %0, %1, 0, 0x3210;", inputs[0])
    # And it makes one load of `a[i] if c else b[j]`, through the cache that sees no stores if either is never written.
    for types, carrier, register in _CARRIERS:
        for type_ in types:
            copy = f'{carrier} b = a; asm("" : "+{register}"(b)); return ({type_})b;'
            helpers[f"accel_opaque_{type_}"] = f"{type_} accel_opaque_{type_}({type_} a) {{ {copy} }}"
    helpers["accel_bit_matmul"] = _BIT_MATMUL
    widening = "{ .reg .b16 h; cvt.u16.u32 h, %1; cvt.f32.f16 %0, h; }"
    helpers["accel_from_f16"] = _ptx("f32 accel_from_f16(u32 a)", widening, inputs[0], result="f")
    for half in ("f16", "bf16"):
        narrowing = f"{{ .reg .b16 h; cvt.rn.{half}.f32 h, %1; cvt.u32.u16 %0, h; }}"
        helpers[f"accel_to_{half}"] = _ptx(f"u32 accel_to_{half}(f32 a)", narrowing, '"f"(a)')
    return {name: qualifier + text for name, text in helpers.items()}


def _row_additions(dtype: str, *widths: int) -> dict[str, str]:
    """Atomics that add to several adjacent elements of an argument, and give no result."""
    return {
        f"atomic_add_{n}.{dtype}": f"accel_add_{n}_{{type}}({', '.join(f'{{{k}}}' for k in range(n + 1))})"
        for n in widths
    }


def _ptx_row_addition(qualifier: str, space: str, width: int) -> str:
    names, places = "abcd"[:width], ", ".join(f"%{k + 1}" for k in range(width))
    head = f"{qualifier}void accel_add_{width}_f32({space}f32* row, {', '.join(f'f32 {name}' for name in names)})"
    inputs = ", ".join(['"l"((u64)row)', *(f'"f"({name})' for name in names)])
    return f'{head} {{\n    asm volatile("red.global.add.v{width}.f32 [%0], {{{places}}};" :: {inputs} : "memory");\n}}'


def with_row_atomics(dialect: Dialect, capability: int, version: tuple[int, ...]) -> Dialect:
    """For CUDA and NVIDIA's OpenCL, with this version of CUDA. Hopper has them, from 12.1 on."""
    if capability < 90 or version < (12, 1):
        return dialect
    qualifier, space = dialect.syntax["helper"], dialect.syntax["global"]
    return dataclasses.replace(
        dialect,
        operations={**dialect.operations, **_row_additions("float32", 2, 4)},
        helpers={**dialect.helpers, **{f"accel_add_{n}_f32": _ptx_row_addition(qualifier, space, n) for n in (2, 4)}},
    )


def cuda(capability: int) -> Dialect:
    """CUDA C for a compute capability such as 90."""
    operations = {
        **_calls("f", "float32"),
        **_calls("", "float64"),
        "sincos.float32": "sincosf({0}, &{1}, &{2})",
        "sincos.float64": "sincos({0}, &{1}, &{2})",
        "local_index": "threadIdx.x",
        "group_id.0": "blockIdx.x",
        "group_id.1": "blockIdx.y",
        "group_id.2": "blockIdx.z",
        "barrier": "__syncthreads()",
        "subgroup_barrier": "__syncwarp()",
        "shuffle.uint32": f"__shfl_sync({_EVERY_LANE}, {{0}}, {{1}})",
        "ballot": f"__ballot_sync({_EVERY_LANE}, {{0}})",
        "bitcast.float32": "__uint_as_float({0})",
        "bitcast.uint32": "__float_as_uint({0})",
        "bitcast.float64": "__longlong_as_double((i64){0})",
        "bitcast.uint64": "(u64)__double_as_longlong({0})",
        "popcount.uint32": "(u32)__popc({0})",
        "popcount.uint64": "(u64)__popcll({0})",
        "leading_zeros.uint32": "(u32)__clz((i32){0})",
        "leading_zeros.uint64": "(u64)__clzll((i64){0})",
        "trailing_zeros.uint32": "(u32)__clz((i32)__brev({0}))",
        "trailing_zeros.uint64": "(u64)__clzll((i64)__brevll({0}))",
        "multiply_high.int32": "__mulhi({0}, {1})",
        "multiply_high.uint32": "__umulhi({0}, {1})",
        "multiply_high.int64": "__mul64hi({0}, {1})",
        "multiply_high.uint64": "__umul64hi({0}, {1})",
        "funnel_shift_left": "__funnelshift_l({0}, {1}, {2})",
        "funnel_shift_right": "__funnelshift_r({0}, {1}, {2})",
        **_ptx_operations(capability),
        "atomic_add.float32": "atomicAdd({0}, {1})",
        "atomic_exchange.float32": "atomicExch({0}, {1})",
    }
    atomics = {"add": "Add", "min": "Min", "max": "Max", "and": "And", "or": "Or", "xor": "Xor", "exchange": "Exch"}
    for name, call in (*atomics.items(), ("compare_exchange", "CAS")):
        values = "{1}, {2}" if call == "CAS" else "{1}"
        operations |= {f"atomic_{name}.{dtype}": f"atomic{call}({{0}}, {values})" for dtype in (*_WORDS, *_LONGS)}
        if name not in ("min", "max"):
            operations[f"atomic_{name}.int64"] = f"(i64)atomic{call}((u64*){{0}}, {values.replace('{', '(u64){')})"
    if capability >= 60:
        operations["atomic_add.float64"] = "atomicAdd({0}, {1})"
    if capability >= 80:
        for name, call in (("sum", "add"), ("min", "min"), ("max", "max")):
            operations |= {f"subgroup_{name}.{d}": f"__reduce_{call}_sync({_EVERY_LANE}, {{0}})" for d in _WORDS}
    syntax = {
        "kernel": 'extern "C" __global__ void __launch_bounds__({threads}{budget})',
        # The groups that fit in a multiprocessor, which has 2,048 registers for each lane of a warp. 0 sets no bound.
        "budget": ", 2048 / {registers} / (({threads} + 31) / 32)",
        "helper": "__device__ __forceinline__ ",
        "global": "",
        "shared": "",
        "restrict": "__restrict__",
        "shared_array": "__shared__ __align__(16) {type} {name}[{size}];",
        "dynamic_shared": "extern __shared__ __align__(16) u8 {name}[];",
        "table": "__constant__ {type} {name}[{size}] = {{{values}}};",
        "make_vector": "make_{type}({values})",
        "long": "LL",
        "unroll": "#pragma unroll {count}",
        **_vectors("longlong"),
    }
    options = {"default": (), "strict": ("--fmad=false",), "fast": ("--use_fast_math",)}
    preamble = _typedefs("long long") + "typedef double f64;\n"
    return Dialect("cuda", preamble, syntax, operations, _ptx_helpers(syntax["helper"]), options)


def _nvidia_opencl(capability: int) -> tuple[dict[str, str], dict[str, str]]:
    """NVIDIA's OpenCL has no subgroup extension, but takes inline PTX."""
    three = '"r"(a)', '"r"(b)', '"r"(c)'
    functions = {
        "accel_shuffle": _ptx(
            "u32 accel_shuffle(u32 a, u32 b)", "shfl.sync.idx.b32 %0, %1, %2, 31, -1;", *three[:2], volatile=True
        ),
        "accel_ballot": _ptx(
            "u32 accel_ballot(u32 a)",
            "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }",
            three[0],
            volatile=True,
        ),
    }
    operations = {
        "subgroup_barrier": 'asm volatile("bar.warp.sync -1;" ::: "memory")',
        "shuffle.uint32": "accel_shuffle({0}, {1})",
        "ballot": "accel_ballot({0})",
        **_ptx_operations(capability),
    }
    for side in ("left", "right"):
        name = f"accel_funnel_{side}"
        functions[name] = _ptx(f"u32 {name}(u32 a, u32 b, u32 c)", f"shf.{side[0]}.wrap.b32 %0, %1, %2, %3;", *three)
        operations[f"funnel_shift_{side}"] = f"{name}({{0}}, {{1}}, {{2}})"
    for dtype, type_, register in (("float32", "f32", "f"), ("float64", "f64", "d"))[: 1 + (capability >= 60)]:
        name = f"accel_atomic_add_{type_}"
        operations[f"atomic_add.{dtype}"] = name + "_{space}({0}, {1})"
        for space, qualifier in (("global", "__global"), ("shared", "__local")):
            functions[f"{name}_{space}"] = _ptx(
                f"{type_} {name}_{space}({qualifier} {type_}* a, {type_} b)",
                f"atom.{space}.add.{type_} %0, [%1], %2;",
                '"l"((u64)a)',
                f'"{register}"(b)',
                result=register,
                volatile=True,
            )
    return operations, {name: f"static inline {text}" for name, text in functions.items()} | _ptx_helpers(
        "static inline "
    )


def _subgroup_helpers(extensions: Collection[str]) -> dict[str, str]:
    """The hardware's subgroups may be of 32 threads, or of 64, each half of which is then one of accel's."""
    lane = "get_sub_group_local_id()"
    shuffle, ballot = "sub_group_shuffle", f"uint4 votes = sub_group_ballot(a); return {lane} < 32 ? votes.x : votes.y;"
    # Intel's CPU runtime 2026.2 crashes at a Khronos ballot whose flag is the same in all threads.
    if "cl_intel_subgroups" in extensions:
        shuffle, ballot = "intel_sub_group_shuffle", f"return sub_group_reduce_add(a << {lane});"
    shuffle = f"return {shuffle}(a, ({lane} & 32) | (b & 31));"
    return {
        "accel_shuffle": f"static inline u32 accel_shuffle(u32 a, u32 b) {{ {shuffle} }}",
        "accel_ballot": f"static inline u32 accel_ballot(u32 a) {{ {ballot} }}",
    }


def opencl(
    extensions: Collection[str],
    *,
    gpu: bool = False,
    exact_division: bool = False,
    nvidia_capability: int = 0,
    subgroups: bool = False,
) -> Dialect:
    """OpenCL C 1.2, for a device with these extensions.

    With `subgroups`, shuffles and ballots are those of Intel's extension, or else of Khronos's, in OpenCL C 2.0.
    """
    preamble = _typedefs("long")
    if "cl_khr_fp64" in extensions:
        preamble += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\ntypedef double f64;\n"
    operations = {
        **_calls("", "float32"),
        **_calls("", "float64"),
        "sincos": "{1} = sincos({0}, &{2})",
        "local_index": "get_local_id(0)",
        **{f"group_id.{axis}": f"get_group_id({axis})" for axis in range(3)},
        "barrier": "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
        "bitcast.float32": "as_float({0})",
        "bitcast.uint32": "as_uint({0})",
        "bitcast.float64": "as_double({0})",
        "bitcast.uint64": "as_ulong({0})",
        "popcount": "popcount({0})",
        **{f"leading_zeros.{dtype}": "clz({0})" for dtype in ("uint32", "uint64")},
        "multiply_high": "mul_hi({0}, {1})",
        "atomic_exchange.float32": "atomic_xchg({0}, {1})",
        "from_float16": "accel_from_f16({0})",
        "to_float16": "accel_to_f16({0})",
    }
    base = {"add": "add", "exchange": "xchg", "compare_exchange": "cmpxchg"}
    extended = {name: name for name in ("min", "max", "and", "or", "xor")}
    families = [("atomic", _WORDS, base | extended)]
    for extension, names in (("cl_khr_int64_base_atomics", base), ("cl_khr_int64_extended_atomics", extended)):
        if extension in extensions:
            preamble += f"#pragma OPENCL EXTENSION {extension} : enable\n"
            families.append(("atom", _LONGS, names))
    for prefix, dtypes, names in families:
        for name, call in names.items():
            values = "{1}, {2}" if call == "cmpxchg" else "{1}"
            operations |= {f"atomic_{name}.{dtype}": f"{prefix}_{call}({{0}}, {values})" for dtype in dtypes}
    # These two need no extension.
    helpers = {
        "accel_from_f16": "static inline f32 accel_from_f16(u16 a) { return vload_half(0, (half*)&a); }",
        "accel_to_f16": "static inline u16 accel_to_f16(f32 a) { u16 b; vstore_half_rte(a, 0, (half*)&b); return b; }",
    }
    if nvidia_capability >= 50:
        more, helpers = _nvidia_opencl(nvidia_capability)
        operations |= more
    elif subgroups:
        helpers |= _subgroup_helpers(extensions)
        operations |= {"shuffle.uint32": "accel_shuffle({0}, {1})", "ballot": "accel_ballot({0})"}
        operations["subgroup_barrier"] = "sub_group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"
        preamble += "#pragma OPENCL EXTENSION cl_khr_subgroups : enable\n" * ("cl_khr_subgroups" in extensions)
    syntax = {
        "kernel": "__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void",
        "helper": "static inline ",
        "global": "__global ",
        "shared": "__local ",
        "restrict": "restrict",
        "shared_array": "__local {type} {name}[{size}] __attribute__((aligned(16)));",
        "table": "__constant {type} {name}[{size}] = {{{values}}};",
        "make_vector": "({type})({values})",
        "long": "L",
        "strict": "#pragma OPENCL FP_CONTRACT OFF",
        **({"unroll": "#pragma unroll {count}"} if gpu else {}),
        **_vectors("long"),
    }
    if subgroups and "cl_intel_required_subgroup_size" in extensions:
        syntax["subgroups"] = "__attribute__((intel_reqd_sub_group_size(32)))"
    is_khronos = subgroups and "cl_intel_subgroups" not in extensions
    common = (f"-cl-std=CL{'2.0' if is_khronos else '1.2'}", "-w")
    exact = (*common, *(["-cl-fp32-correctly-rounded-divide-sqrt"] if exact_division else []))
    # Not -cl-fast-relaxed-math: that would also let the compiler assume away infinities and NaN.
    options = {"default": exact, "strict": exact, "fast": (*common, "-cl-unsafe-math-optimizations")}
    return Dialect("opencl", preamble, syntax, operations, helpers, options)


def _swap_in_sums(bits: int, places: range) -> str:
    """C that adds b0, b1... to these adjacent floats of `a`, by exchanging them as one word until no other core has."""
    width = len(places)
    word, at = "unsigned __int128" if bits * width == 128 else f"u{bits * width}", f"(a + {places.start})"
    sums = " ".join(f"new.f[{k}] = old.f[{k}] + b{place};" for k, place in enumerate(places))
    return (
        f"    {{\n        union {{ {word} word; f{bits} f[{width}]; }} old, new, seen = {{*(volatile {word}*){at}}};\n"
        f"        do {{ old = seen; {sums} }}\n"
        f"        while ((seen.word = __sync_val_compare_and_swap(({word}*){at}, old.word, new.word)) != old.word);\n"
        "        found = old.f[0];\n    }\n"
    )


def _c_float_addition(name: str, bits: int, width: int) -> str:
    body = _swap_in_sums(bits, range(width))
    if bits * width == 128:
        # Elsewhere the compiler may call a library to exchange 16 bytes, and none is linked.
        test = "defined(__x86_64__) && defined(__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16)"
        in_halves = _swap_in_sums(bits, range(width // 2)) + _swap_in_sums(bits, range(width // 2, width))
        body = f"#if {test}\n{body}#else\n{in_halves}#endif\n"
    values = ", ".join(f"f{bits} b{k}" for k in range(width))
    return f"static inline f{bits} {name}(f{bits}* a, {values}) {{\n    f{bits} found;\n{body}    return found;\n}}"


def c() -> Dialect:
    """C with the builtins of GCC and Clang. The function runs one group, whose ids and spare memory it is given."""
    relaxed = "__ATOMIC_RELAXED"
    operations = {
        **{name: f"__builtin_{call}" for name, call in (_calls("f", "float32") | _calls("", "float64")).items()},
        **{f"group_id.{axis}": f"accel_group{axis}" for axis in range(3)},
        "popcount.uint32": "(u32)__builtin_popcount({0})",
        "popcount.uint64": "(u64)__builtin_popcountll({0})",
        # GCC 12 mixes up the elements of a masked load of rows (its bug 114375). It never vectorises this one.
        "scalar_load": "(*(volatile __typeof__({0})*)&{0})",
    }
    helpers = {}
    for bits, long in ((32, ""), (64, "ll")):
        for name, builtin in (("leading_zeros", "clz"), ("trailing_zeros", "ctz")):
            operations[f"{name}.uint{bits}"] = f"(u{bits})({{0}} ? __builtin_{builtin}{long}({{0}}) : {bits})"
        for dtype, to, source in ((f"float{bits}", f"f{bits}", f"u{bits}"), (f"uint{bits}", f"u{bits}", f"f{bits}")):
            operations[f"bitcast.{dtype}"] = f"accel_as_{to}({{0}})"
            body = f"{to} b; __builtin_memcpy(&b, &a, sizeof b); return b;"
            helpers[f"accel_as_{to}"] = f"static inline {to} accel_as_{to}({source} a) {{ {body} }}"
        # GCC 12 takes a float that has been an integer for a truncated one, whose zero may be negative.
        name, float_, word = f"accel_unsigned_zero_f{bits}", f"f{bits}", f"u{bits}"
        operations[f"unsigned_zero.float{bits}"] = f"{name}({{0}}, {{1}})"
        body = f"union {{ {float_} f; {word} u; }} b = {{a}}; b.u &= -({word})nonzero; return b.f;"
        helpers[name] = f"static inline {float_} {name}({float_} a, int nonzero) {{ {body} }}"
        # It also moves a negation into a fused multiply-add, and then a sum that cancels stays +0.
        operations[f"negate.float{bits}"] = f"accel_negate_{float_}({{0}})"
        body = f"union {{ {float_} f; {word} u; }} b = {{a}}; b.u ^= ({word})1 << {bits - 1}; return b.f;"
        helpers[f"accel_negate_{float_}"] = f"static inline {float_} accel_negate_{float_}({float_} a) {{ {body} }}"
        operations[f"atomic_add.float{bits}"] = f"accel_add_{float_}_{{space}}({{0}}, {{1}})"
        helpers[f"accel_add_{float_}_global"] = _c_float_addition(f"accel_add_{float_}_global", bits, 1)
        body = f"{float_} old = *a; *a = old + b; return old;"
        name = f"accel_add_{float_}_shared"
        helpers[name] = f"static inline {float_} {name}({float_}* a, {float_} b) {{ {body} }}"
        for width in (2, 4)[: 64 // bits]:
            operations |= _row_additions(f"float{bits}", width)
            helpers[f"accel_add_{width}_{float_}"] = _c_float_addition(f"accel_add_{width}_{float_}", bits, width)
    for dtype in (*_WORDS, *_LONGS):
        # And, or and xor get their portable loops: GCC 12 sometimes mixes up the registers of its own.
        type_ = f"{dtype[0]}{dtype[-2:]}"
        for name, more, locked, plain in (
            ("add", "", f"__atomic_fetch_add(a, b, {relaxed})", f"(u{dtype[-2:]})old + b"),
            ("exchange", "", f"__atomic_exchange_n(a, b, {relaxed})", "b"),
            ("compare_exchange", f", {type_} c", "__sync_val_compare_and_swap(a, b, c)", "old == b ? c : old"),
        ):
            operations[f"atomic_{name}.{dtype}"] = f"accel_{name}_{type_}_{{space}}({{0}}, {{1}}{', {2}' * bool(more)})"
            # One core runs a whole group, so its shared memory needs no lock.
            bodies = {"global": f"return {locked};", "shared": f"{type_} old = *a; *a = {plain}; return old;"}
            for space, body in bodies.items():
                helper = f"accel_{name}_{type_}_{space}"
                helpers[helper] = f"static inline {type_} {helper}({type_}* a, {type_} b{more}) {{ {body} }}"
    syntax = {
        "kernel": "static inline __attribute__((always_inline)) void",
        "more_parameters": "i64 accel_group0, i64 accel_group1, i64 accel_group2, u8* restrict accel_scratch",
        "helper": "static inline ",
        "global": "",
        "shared": "",
        "restrict": "restrict",
        "shared_array": "{type} {name}[{size}] __attribute__((aligned(64)));",
        "dynamic_shared": "u8* {name} = accel_scratch;",
        "table": "static const {type} {name}[{size}] = {{{values}}};",
        "long": "LL",
        "independent": "#pragma omp simd",
    }
    # Not -ffast-math, which assumes away NaN, and whose start-up code flushes subnormals in the whole process.
    fast = ("-ffp-contract=fast", "-fassociative-math", "-freciprocal-math", "-fno-signed-zeros")
    options = {"default": ("-ffp-contract=fast",), "strict": ("-ffp-contract=off",), "fast": fast}
    preamble = _typedefs("long long") + "typedef double f64;\ntypedef _Bool bool;\nenum { false, true };\n"
    return Dialect("c", preamble, syntax, operations, helpers, options, lanes=True)
