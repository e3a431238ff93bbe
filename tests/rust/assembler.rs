//! The rewrites that keep PTX clear of the assembler's faults, from text to text.

use treadle_jit::nvptx::avoid_assembler_faults;

/// Asserts what some PTX becomes. In `expected`, `%_` stands for the prefix of new registers.
#[track_caller]
fn assert_becomes(ptx: &str, expected: &str) {
    assert_eq!(avoid_assembler_faults(ptx), expected.replace("%_", "%treadle_"));
}

const NEGATE_WIDE: &str = "{ .reg .b16 %_narrow; .reg .b32 %_wide<2>; \
    mov.b16 %_narrow, b; cvt.s32.s16 %_wide0, %_narrow; neg.s32 %_wide0, %_wide0; ";

#[test]
fn narrow_arithmetic_is_widened() {
    assert_becomes(
        "\tmin.u16 \t%rs1, %rs2, 7;\n",
        "\t{ .reg .b16 %_narrow; .reg .b32 %_wide<2>; \
         mov.b16 %_narrow, %rs2; cvt.u32.u16 %_wide0, %_narrow; \
         mov.b16 %_narrow, 7; cvt.u32.u16 %_wide1, %_narrow; \
         min.u32 %_wide0, %_wide0, %_wide1; cvt.u16.u32 %rs1, %_wide0; }\n",
    );
}

#[test]
fn what_surrounds_an_instruction_is_kept() {
    for (before, after) in [
        ("", " // neg.s16 c, d;\nret;"),
        ("mov.b16 b, 1; ", " add.s16 a, a, 1;"),
        ("{ .reg .b16 a, b; ", " }"),
        ("{", "}"),
        ("again: ", ""),
        ("/* é; neg.s16 c, d; */", "/**/"),
        (".loc 1 2 3\n", "\n.file 1 \"a//b; neg.s16 c, d;\"\n"),
        (".func f(\n.param .b32 x\n)\n{\n", "\n}"),
        ("ld.shared::cta.v2.b16 {b, c}, [p];", ""),
    ] {
        assert_becomes(
            &format!("{before}neg.s16 a, b;{after}"),
            &format!("{before}{NEGATE_WIDE}cvt.u16.u32 a, %_wide0; }}{after}"),
        );
    }
}

#[test]
fn an_instruction_may_span_lines_and_be_predicated() {
    for (ptx, guard) in [
        ("neg.s16 a, // the result\n  b ;", ""),
        ("@p neg.s16 a,b;", "@p "),
        ("@!%p1\n\tneg.s16 a, b;", "@!%p1 "),
    ] {
        assert_becomes(ptx, &format!("{NEGATE_WIDE}{guard}cvt.u16.u32 a, %_wide0; }}"));
    }
}

#[test]
fn a_narrow_store_of_a_float_reads_a_copy() {
    for (writer, store, expected) in [
        (
            "add.rn.f64 %rd1, %rd2, %rd3;\n",
            "st.global.b8 [%rd4+1], %rd1; // low, byte",
            "{ .reg .b64 %_bits0; mov.b64 %_bits0, %rd1; st.global.b8 [%rd4+1], %_bits0; } // low, byte",
        ),
        (
            "ret; @%p1 neg.f32 %r1, %r2; ",
            "@!%p2 st.v2.b16 [%rd4], {%r3, %r1};",
            "{ .reg .b32 %_bits1; mov.b32 %_bits1, %r1; @!%p2 st.v2.b16 [%rd4], {%r3, %_bits1}; }",
        ),
        (
            "ld.v2.f32 {%r1, %r2}, [%rd4];",
            "st.L2::cache_hint.b8 [%rd4], %r2, %rd5; ret;",
            "{ .reg .b32 %_bits0; mov.b32 %_bits0, %r2; st.L2::cache_hint.b8 [%rd4], %_bits0, %rd5; } ret;",
        ),
    ] {
        assert_becomes(&[writer, store].concat(), &[writer, expected].concat());
    }
}

const DIVERGENT_SIZE: &str = "{ .reg .b32 %_lanes; .reg .b64 %_size; \
    mov.u32 %_lanes, %lanemask_lt; shr.u32 %_lanes, %_lanes, 31; cvt.u64.u32 %_size, %_lanes; \
    add.s64 %_size, %_size, %rd2;";

#[test]
fn the_size_of_an_alloca_depends_on_the_lane() {
    for (ptx, expected) in [
        ("alloca.u64 %rd1, %rd2, 16; // a, b", "alloca.u64 %rd1, %_size, 16; } // a, b"),
        ("@p alloca.u64 %rd1, %rd2; ret;", "@p alloca.u64 %rd1, %_size; } ret;"),
    ] {
        assert_becomes(ptx, &format!("{DIVERGENT_SIZE} {expected}"));
    }
}

#[test]
fn a_depot_is_pinned_beside_an_alloca() {
    assert_becomes(
        "mov.b64 %SPL, __local_depot0;\n@p alloca.u64 %rd1, %rd2;",
        &format!(
            "mov.b64 %SPL, __local_depot0; {{ .reg .b64 %_depot; cvta.local.u64 %_depot, %SPL; \
             st.volatile.b8 [%_depot], 0; }}\n{DIVERGENT_SIZE} @p alloca.u64 %rd1, %_size; }}"
        ),
    );
}

#[test]
fn the_header_forbids_unrolling() {
    assert_becomes(
        ".address_size 64\n// .address_size 64\n",
        ".address_size 64\n.pragma \"nounroll\";\n// .address_size 64\n",
    );
}

#[test]
fn other_text_is_unchanged() {
    for ptx in [
        "min.s32 a, b, c; min.s16x2 a, b, c; neg.f16 a, b;",
        "add.f32 %r1, %r2, %r3; st.b32 [%rd1], %r1; st.b8 [%rd1], %r2;",
        "st.f64 [%rd1], %rd2; st.b8 [%rd2], %rd1;",
        "mov.b64 %SPL, __local_depot0; // \talloca.u64 a, b;",
        "neg.s16 a, b",
        "@; é; \"é /* ",
    ] {
        assert_becomes(ptx, ptx);
    }
}
