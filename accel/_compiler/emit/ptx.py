"""Operations that NVIDIA's compilers get as inline PTX, from CUDA and OpenCL alike.

No operand here is both read and written, as "+r" would be. CUDA 13.0 and 13.5 can lose the copy into such an operand
where branches meet, and then read a register that was never set.
"""

from __future__ import annotations

from .tables import REGISTERS, Tables, call_of, carrier

_BIT_MATMUL = """
    i32 d0, d1, d2, d3;
    asm volatile("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"
        : "=r"(d0), "=r"(d1), "=r"(d2), "=r"(d3)
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1), "r"(c0), "r"(c1), "r"(c2), "r"(c3));
    int4 result = {d0, d1, d2, d3};
    return result;
"""


def add_ptx(tables: Tables, capability: int, space: str = "") -> None:
    """`space` qualifies a pointer to global memory."""
    ptx, copy = tables.ptx, "prmt.b32 %0, %1, 0, 0x3210;"
    # A truth table must be an immediate, so each has its own function.
    for n in range(256):
        ptx(None, f"u32 accel_gate{n}(u32 a, u32 b, u32 c)", f"lop3.b32 %0, %1, %2, %3, {n};")
    # The assembler crashes at a branch on whether a lop3 gives 0. It sees through a mov, but not through this.
    ptx("tested_gate", "u32 accel_copy_word(u32 a)", copy)
    # From plain C, CUDA 13.0 often makes two instructions of this.
    ptx("multiply_words", "u64 accel_multiply_words(u32 a, u32 b)", "mul.wide.u32 %0, %1, %2;")
    # CUDA 13.0 negates an int16 of -32768 to +32768. Extending the sign out of its sight keeps the work in 32 bits.
    ptx(None, "i32 accel_wrap_i16(u32 a)", "prmt.b32 %0, %1, 0, 0x9910;")
    # It negates an int8 as the top half of an int16, and so does the same to -128.
    ptx(None, "i32 accel_wrap_i8(u32 a)", "prmt.b32 %0, %1, 0, 0x8880;")
    # It compares uint16 values for equality as if they were int16, so the negation of 32768 does not equal 32768.
    ptx(None, "i32 accel_wrap_u16(u32 a)", "prmt.b32 %0, %1, 0, 0x4410;")
    # It also loses a negation when it joins two integer minima or maxima, but does not take ~a + 1 for one.
    ptx("negate.int32", "i32 accel_negate_i32(i32 a)", "{ .reg .b32 t; lop3.b32 t, %1, 0, 0, 15; add.s32 %0, t, 1; }")
    # It finds negations of its own too, as in `a - (a + b)`, so the two must not be joined at all.
    for type_ in ("i32", "u32"):
        ptx(None, f"{type_} accel_apart_{type_}({type_} a)", copy)
    # It may give a signed and an unsigned comparison of the same numbers one answer. Their copies differ too.
    ptx("bound.uint32", "u32 accel_bound_u32(u32 a)", "prmt.b32 %0, 0, %1, 0x7654;")
    tables.operations |= {f"bound.int{bits}": "accel_apart_i32({0})" for bits in (8, 16, 32)}
    # It compares 64 bits rightly, so those only have to stay that wide.
    tables.operations |= dict.fromkeys(("bound.int64", "bound.uint64"), "accel_opaque_{type}({0})")
    # Its assembler takes a float32 `abs(x) >= 0` for true, even if x is NaN. After this copy it knows no bound.
    float_copy = "{ .reg .b32 t; mov.b32 t, %1; prmt.b32 t, t, 0, 0x3210; mov.b32 %0, t; }"
    ptx("compared_by_range", "f32 accel_apart_f32(f32 a)", float_copy)
    # It may turn a 64-bit shift by 31 into a product with -2**31, so this shifts the halves.
    halves = "mov.b64 {l, h}, %1; shf.l.wrap.b32 h, l, h, 31; shl.b32 l, l, 31; mov.b64 %0, {l, h};"
    ptx("shift_by_31", "u64 accel_shift_by_31(u64 a)", f"{{ .reg .b32 l, h; {halves} }}")
    # It makes one load of `a[i] if c else b[j]`, through the cache that sees no stores if either is never written. It
    # may move a load that is only copied to before a store to the same element. And it turns `x if x < 0.0 else 0.0`
    # into a minimum, which gives -0.0 for -0.0. It does none of these to a value that inline assembly has copied.
    for type_ in ("bool", "i8", "u8", "i16", "u16", "i32", "u32", *REGISTERS):
        ptx(None, f"{type_} accel_opaque_{type_}({carrier(type_)} a)", f"mov.b{carrier(type_)[1:]} %0, %1;")
    tables.operations |= {f"wrap.int{bits}": f"accel_wrap_i{bits}((u32){{0}})" for bits in (8, 16)}
    tables.operations["wrap.uint16"] = "accel_wrap_u16((u32){0})"
    tables.operations["chained_extreme"] = "accel_apart_{type}({0})"
    tables.operations |= dict.fromkeys(("written_load", "compared_zero"), "accel_opaque_{type}({0})")
    # From Volta on, the assembler takes a loop with a volatile load for one that waits, and lets a warp's threads leave
    # it apart. CUDA 13.0 may then still keep a value in a register that they share. This load skips the cache too.
    if capability >= 70:
        signature = f"u32 accel_poll({space}u32* a)"
        ptx("poll", signature, "ld.global.L1::no_allocate.u32 %0, [%1];", volatile=True)
    tables.operations["gate"] = call_of("accel_gate{attribute}", 3)
    ptx("from_float16", "f32 accel_from_f16(u32 a)", "{ .reg .b16 h; cvt.u16.u32 h, %1; cvt.f32.f16 %0, h; }")
    for name, half in (("to_float16", "f16"), ("to_bfloat16" if capability >= 80 else None, "bf16")):
        ptx(name, f"u32 accel_to_{half}(f32 a)", f"{{ .reg .b16 h; cvt.rn.{half}.f32 h, %1; cvt.u32.u16 %0, h; }}")
    # Ampere, Ada and Hopper. For Blackwell the assembler imitates it, with eight 8-bit products.
    signature = "int4 accel_bit_matmul(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, i32 c0, i32 c1, i32 c2, i32 c3)"
    tables.helper("bit_matmul" if 80 <= capability < 100 else None, signature, _BIT_MATMUL)


def add_for_opencl(tables: Tables, capability: int) -> None:
    """NVIDIA's OpenCL has no subgroup extension, but takes inline PTX."""
    add_ptx(tables, capability, "__global ")
    vote = "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
    tables.ptx(
        "shuffle.uint32", "u32 accel_shuffle(u32 a, u32 b)", "shfl.sync.idx.b32 %0, %1, %2, 31, -1;", volatile=True
    )
    tables.ptx("ballot", "u32 accel_ballot(u32 a)", vote, volatile=True)
    tables.operations["subgroup_barrier"] = 'asm volatile("bar.warp.sync -1;" ::: "memory")'
    for side in ("left", "right"):
        signature = f"u32 accel_funnel_{side}(u32 a, u32 b, u32 c)"
        tables.ptx(f"funnel_shift_{side}", signature, f"shf.{side[0]}.wrap.b32 %0, %1, %2, %3;")
    for bits in (32, 64)[: 1 + (capability >= 60)]:
        tables.operations[f"atomic_add.float{bits}"] = call_of(f"accel_atomic_add_f{bits}_{{space}}", 2)
        for space, qualifier in (("global", "__global"), ("shared", "__local")):
            signature = f"f{bits} accel_atomic_add_f{bits}_{space}({qualifier} f{bits}* a, f{bits} b)"
            tables.ptx(None, signature, f"atom.{space}.add.f{bits} %0, [%1], %2;", volatile=True)
