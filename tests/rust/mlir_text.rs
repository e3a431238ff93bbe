//! Device functions written as MLIR text, and upstream MLIR passes.

use treadle_jit::builtins::NumberType;
use treadle_jit::{Form, Kernel, parse_type, standard_compiler};

use crate::support::{extended, run, run_checked, view};

/// A kernel that stores `@f(out)`, whose arguments are a pointer and a length, in its own element.
fn calling(text: &str) -> Kernel {
    let array = parse_type(&standard_compiler().unwrap(), "int64[::1]").unwrap();
    extended("\ndef kernel(out):\n    out[cuda.threadIdx.x] = cuda.f(out)", |registry| {
        registry.mlir_function("cuda.f", &[array], NumberType::I64.ty(), text);
    })
}

/// Adds the first `%n + EXTRA` elements, through a helper and a loop.
const SUM: &str = "
func.func private @item(%p: !llvm.ptr, %k: i64) -> i64 {
  %at = llvm.getelementptr %p[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %item = llvm.load %at : !llvm.ptr -> i64
  return %item : i64
}
func.func @f(%p: !llvm.ptr, %n: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %extra = arith.constant EXTRA : i64
  %stop = arith.addi %n, %extra : i64
  %sum = scf.for %k = %zero to %stop step %one iter_args(%so_far = %zero) -> i64 : i64 {
    %item = func.call @item(%p, %k) : (!llvm.ptr, i64) -> i64
    %next = arith.addi %so_far, %item : i64
    scf.yield %next : i64
  }
  return %sum : i64
}";

#[test]
fn loops_and_calls_run_and_their_loads_are_checked() {
    let sum = calling(&SUM.replace("EXTRA", "0"));
    assert_eq!(run(&sum, 1, &[1, 2, 3]).unwrap(), [6, 2, 3]);
    assert!(run_checked(&sum, 2, &[1, 2, 3]).unwrap_err().to_string().contains("race"));
    let beyond =
        run_checked(&calling(&SUM.replace("EXTRA", "1")), 1, &[1, 2, 3]).unwrap_err().to_string();
    assert!(beyond.contains("out-of-bounds") && beyond.contains("kernel.py:3"), "{beyond}");
}

#[test]
fn every_promised_dialect_runs() {
    let kernel = calling(
        "func.func @f(%p: !llvm.ptr, %n: i64) -> i64 {
  %pair = llvm.load %p : !llvm.ptr -> vector<2xi64>
  gpu.barrier
  %floats = arith.sitofp %pair : vector<2xi64> to vector<2xf64>
  %squares = arith.mulf %floats, %floats : vector<2xf64>
  %total = vector.reduction <add>, %squares : vector<2xf64> into f64
  %length = math.sqrt %total : f64
  %whole = arith.fptosi %length : f64 to i64
  %one = arith.constant 1 : i32
  %slot = llvm.alloca %one x !llvm.array<2 x i64> : (i32) -> !llvm.ptr
  llvm.store %whole, %slot : i64, !llvm.ptr
  %index = gpu.thread_id x
  %thread = arith.index_cast %index : index to i64
  %lane = nvvm.read.ptx.sreg.laneid : i32
  %is_second = arith.cmpi eq, %lane, %one : i32
  cf.cond_br %is_second, ^add(%thread : i64), ^done(%whole : i64)
^add(%extra: i64):
  %kept = llvm.load %slot : !llvm.ptr -> i64
  %more = arith.addi %kept, %extra : i64
  cf.br ^done(%more : i64)
^done(%result: i64):
  return %result : i64
}",
    );
    assert_eq!(run(&kernel, 2, &[3, 4]).unwrap(), [5, 6]);
    assert_eq!(run_checked(&kernel, 2, &[3, 4]).unwrap(), [5, 6]);
    assert!(view(&kernel, "void(int64[::1])", Form::Ptx).unwrap().contains("bar.sync"));
}

#[test]
fn bad_text_is_an_error_at_the_call() {
    let head = "func.func @f(%p: !llvm.ptr, %n: i64) -> i64 {\n";
    for (text, expected) in [
        (format!("{head} return %missing : i64 }}"), "at 2:9 of its text"),
        (format!("{head} %x = arith.addf %n, %n : i64\n return %x : i64 }}"), "of its text"),
        ("func.func @g() { return }".into(), "no function @f"),
        (
            "func.func @f(%n: i32) { return }".into(),
            "it takes [I32], but the call passes [Pointer, I64]",
        ),
        ("func.func @f(%p: !llvm.ptr, %n: i64) { return }".into(), "it returns [], not [I64]"),
        (
            format!("{head} %x = call @f(%p, %n) : (!llvm.ptr, i64) -> i64\n return %x : i64 }}"),
            "is recursive",
        ),
    ] {
        let error = view(&calling(&text), "void(int64[::1])", Form::Ptx).unwrap_err().to_string();
        assert!(
            error.contains(expected) && error.contains("kernel.py:3") && error.contains("'mine'"),
            "{error}"
        );
    }
}

#[test]
fn an_upstream_pipeline_runs_on_the_module() {
    // The back ends have no conversion for this op, but `arith-expand` rewrites it.
    let text = "func.func @f(%a: i64, %b: i64) -> i64 {
  %quotient = arith.ceildivsi %a, %b : i64
  return %quotient : i64
}";
    let with = |pipeline: &str| {
        extended("\ndef kernel(out):\n    out[0] = cuda.f(out[0], out[1])", |registry| {
            let int64 = NumberType::I64.ty();
            registry.mlir_function("cuda.f", &[int64.clone(), int64.clone()], int64, text);
            registry.mlir_passes("upstream", pipeline);
        })
    };
    assert_eq!(run(&with("arith-expand,canonicalize,cse"), 1, &[7, 2]).unwrap(), [4, 2]);
    let error = run(&with("no-such-pass"), 1, &[7, 2]).unwrap_err().to_string();
    assert!(error.contains("no-such-pass") && error.contains("'mine'"), "{error}");
}
