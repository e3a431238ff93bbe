//! The NVPTX back end: what its PTX holds, and how it fails.

use std::sync::Arc;

use treadle_jit::core::prelude::*;
use treadle_jit::nvptx::{Abi, Export};
use treadle_jit::{Form, NvptxTarget, Specialization, Target, render, standard_compiler};

use crate::ptxas::{Build, CHIPS, assemble, assert_has, assert_lacks, kernel};
use crate::support::classic_kernels;

#[test]
fn classic_kernels_assemble_and_use_no_local_memory() {
    for (name, function, signature) in classic_kernels() {
        let wanted: &[&str] = match name.as_str() {
            "saxpy" => &["fma.rn.f32", "ld.global.nc", "mul.wide"],
            "tiled_matmul" => &["fma.rn.f32", "ld.shared", "st.shared", "bar.sync"],
            "tree_reduce" | "block_scan" | "transpose" | "bitonic_sort" => {
                &["ld.shared", "st.shared", "bar.sync"]
            }
            "warp_reduce" => &["shfl.sync.down", "atom.global.add.u64"],
            "histogram" => &["atom.shared.add", "atom.global.add"],
            _ => &["fma.rn.f64", "st.global"],
        };
        for chip in CHIPS {
            let ptx = Build { chip, ..Build::default() }.ptx(&function, &signature);
            assert_has(&ptx, wanted);
            assert_lacks(&ptx, &[".local", ".extern", "trap"]);
        }
    }
}

fn with_options(options: Options) -> String {
    let kernel = kernel("x", "x[0] = math.sin(x[1]) / math.sqrt(x[2]) + math.tanh(x[3])");
    Build { options, ..Build::default() }.ptx(&kernel, "void(float32[::1])")
}

#[test]
fn arithmetic_is_exact_unless_fastmath_is_on() {
    let fast = ["sin.approx.ftz.f32", "div.approx.ftz.f32", "sqrt.approx.ftz.f32", "tanh.approx"];
    assert_has(&with_options(Options { fastmath: true, ..Options::default() }), &fast);
    let exact = with_options(Options::default());
    assert_has(&exact, &["div.rn.f32", "sqrt.rn.f32"]);
    assert_lacks(&exact, &fast);
    assert_lacks(&exact, &[".loc\t", "kernel.py"]);
}

#[test]
fn libdevice_takes_exact_square_roots() {
    let kernel = kernel("x", "x[0] = cuda.libdevice.sqrtf(x[1])");
    assert_has(&Build::default().ptx(&kernel, "void(float32[::1])"), &["sqrt.rn.f32"]);
}

#[test]
fn lineinfo_does_not_turn_optimisation_off() {
    let ptx = with_options(Options { lineinfo: true, ..Options::default() });
    assert_has(&ptx, &[".loc\t1 3 ", "kernel.py\""]);
    assert_lacks(&ptx, &[", debug"]);
}

#[test]
fn unoptimized_code_still_links_libdevice() {
    let ptx = with_options(Options { unoptimized: true, ..Options::default() });
    assert_lacks(&ptx, &[".extern", "__nvvm_reflect"]);
}

#[test]
fn launch_bounds() {
    let options = Options {
        max_registers: Some(40),
        max_threads_per_block: Some(128),
        min_blocks_per_multiprocessor: Some(2),
        max_blocks_per_cluster: Some(4),
        ..Options::default()
    };
    let wanted = [".maxnreg 40", ".maxntid 128", ".minnctapersm 2", ".maxclusterrank 4"];
    assert_has(&with_options(options), &wanted);
}

#[test]
fn a_known_block_shape_is_used() {
    let specialization = Specialization { block: Some([64, 2, 1]), ..Specialization::TYPICAL };
    let kernel = kernel("x", "if cuda.threadIdx.x < 64:\n    x[cuda.grid(1)] = 1");
    let ptx = Build { specialization, ..Build::default() }.ptx(&kernel, "void(float32[::1])");
    assert_has(&ptx, &[".reqntid 64, 2, 1"]);
    assert_lacks(&ptx, &["%ntid", "setp"]);
}

#[test]
fn only_a_cooperative_kernel_traps_when_it_raises() {
    let raises = "if x[0] < 0:\n    raise ValueError('negative')";
    let ptx = |body: &str| Build::default().ptx(&kernel("x", body), "void(float32[::1])");
    assert_has(&ptx(raises), &[".cas.b32", "membar.sys"]);
    assert_lacks(&ptx(raises), &["trap"]);
    assert_has(&ptx(&format!("{raises}\ncuda.cg.this_grid().sync()")), &["trap"]);
}

#[test]
fn a_frame_is_on_the_stack_or_in_scratch() {
    let body = "a = cuda.local.array(n, float32)\na[i] = x[0]\nx[1] = a[n - 1]";
    let ptx = |scratch| {
        let specialization = Specialization { scratch, ..Specialization::TYPICAL };
        let build = Build { specialization, ..Build::default() };
        build.ptx(&kernel("x, n, i", body), "void(float32[::1], int64, int64)")
    };
    assert_has(&ptx(false), &["alloca.u64", ", 16;"]);
    assert_lacks(&ptx(true), &["alloca", ".local"]);
}

#[test]
fn printing_in_a_loop_does_not_grow_the_stack() {
    let kernel = kernel("n", "for i in range(n):\n    print('50% é', i, i > 1, i / 2)");
    let ptx = Build::default().ptx(&kernel, "void(int64)");
    assert_has(&ptx, &["vprintf"]);
    assert_lacks(&ptx, &["alloca"]);
}

fn exported(body: &str, signature: &str, abi: Abi) -> Result<String> {
    let (compiler, target) = (standard_compiler()?, Build::default().target());
    let types = treadle_jit::parse_signature(&compiler, signature)?.arguments;
    let typed =
        compiler.infer(&kernel("a, b", body), &types, &Options::default(), target.info())?;
    let export = Export { symbol: "mine", abi, result: &compiler.layout(typed.result())? };
    let ptx = target.export(&typed.lower_entry(Specialization::default())?, &export)?;
    assemble(&ptx, (9, 0));
    assert_lacks(&ptx, &[".entry", ".local", "call"]);
    Ok(ptx)
}

#[test]
fn exported_device_functions() {
    for (body, abi, wanted) in [
        ("return a * b", Abi::C, &["(.param .b64 func_retval0) mine(", "mul.rn.f64"][..]),
        ("return a < b", Abi::C, &["(.param .b32 func_retval0) mine("]),
        ("return a, b > 0, b", Abi::C, &["(.param .align 8 .b8 func_retval0[16]) mine("]),
        ("pass", Abi::C, &[".visible .func mine("]),
        ("return a * b", Abi::Numba, &["(.param .b32 func_retval0)", "mine_param_2", "st.b64"]),
        ("if b < 0:\n    raise ValueError\nreturn cuda.grid(1)", Abi::C, &["trap", "%tid.x"]),
    ] {
        assert_has(&exported(body, "(float32, float64)", abi).unwrap(), wanted);
    }
    let sized = "return cuda.local.array(a, float32)[b]";
    let error = exported(sized, "(int64, int64)", Abi::C).unwrap_err();
    assert!(error.message.contains("cannot be compiled on its own"));
}

#[test]
fn chips_and_versions() {
    let draft = Build::default().lower(&kernel("", "pass"), "void()").unwrap();
    for (capability, newest_ptx, wanted) in [
        ((7, 0), None, ".version 8.0\n.target sm_70\n"),
        ((10, 0), None, ".version 8.6\n.target sm_100\n"),
        ((9, 0), Some((8, 4)), ".version 8.4\n.target sm_90\n"),
        ((12, 0), Some((8, 5)), ".version 8.5\n.target sm_90\n"),
        ((15, 0), Some((11, 0)), ".version 9.0\n.target sm_121\n"),
    ] {
        let ptx = NvptxTarget::new(capability, newest_ptx).unwrap().compile(&draft).unwrap();
        assert_has(&String::from_utf8_lossy(&ptx), &[wanted]);
    }
    assert!(NvptxTarget::new((6, 1), None).unwrap_err().message.contains("7.0 or later"));
    assert!(NvptxTarget::new((8, 0), Some((7, 1))).unwrap_err().message.contains("7.3 is needed"));
}

/// The error from a kernel that calls an extension's function, which emits an op on a double.
fn failure_of(op: GenericOp) -> Diagnostic {
    let mut compiler = Compiler::clone(&standard_compiler().unwrap());
    let install = |registry: &mut Registry| {
        let typing = |_: &Query<'_>| Ok(Signature::returning(Type::none()));
        registry.define(["cuda.faulty"], "faulty", typing, move |b, call| {
            let x = b.load(call[0].register(), Scalar::F64);
            let y = b.generic(op.clone().result(Scalar::F64), &[x])[0];
            b.store(call[0].register(), y);
            call.returns([])
        });
    };
    compiler.install("third_party", "1", install).unwrap();
    let types = [treadle_jit::parse_type(&compiler, "float64[::1]").unwrap()];
    let (kernel, target) = (kernel("x", "x[1] = 0\ncuda.faulty(x)"), Build::default().target());
    let options = Options::default();
    render(&Arc::new(compiler), &kernel, &types, &options, &target, Form::Ptx).unwrap_err()
}

#[test]
fn what_llvm_cannot_compile_is_an_error_at_its_line() {
    for (op, cause) in [
        (GenericOp::intrinsic("llvm.sin.f64", 1), "Cannot select"),
        (GenericOp::intrinsic("llvm.imaginary", 1), "could not find LLVM intrinsic"),
        (GenericOp::new("arith.addi"), "invalid MLIR"),
    ] {
        let report = failure_of(op).to_string();
        assert_has(&report, &[cause, "kernel.py:4", "'third_party'"]);
        assert_has(&with_options(Options::default()), &["div.rn.f32"]);
    }
}
