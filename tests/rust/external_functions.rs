//! Calls to device functions written in PTX, from Rust.

use treadle_jit::builtins::NumberType;
use treadle_jit::external::{Abi, ExternalFunction};
use treadle_jit::{Backend, Kernel, Target, View, parse_signature, standard_compiler};

use crate::support::{extended, run, sm_90, snapshot, view};

const ONE_ARRAY: &str = "void(int64[::1])";
const TWICE: &str = ".version 7.0\n.target sm_70\n.address_size 64
.visible .func (.param .b64 result) twice(.param .b64 x) {
    .reg .b64 r;
    ld.param.b64 r, [x];
    add.s64 r, r, r;
    st.param.b64 [result], r;
    ret;
}";

fn declare(signature: &str, abi: Abi) -> ExternalFunction {
    let types = parse_signature(&standard_compiler().unwrap(), signature).unwrap();
    ExternalFunction::new("f", types.result.unwrap(), types.arguments).with_abi(abi)
}

/// A kernel of one array `x`, which knows a function as `cuda.f`.
fn calling(function: ExternalFunction, statement: &str) -> Kernel {
    let source = format!("\ndef kernel(x):\n    {statement}");
    extended(&source, |registry| registry.constant("cuda.f", function.into()))
}

#[test]
fn each_abi_has_its_parameters() {
    for (name, signature, abi, statement) in [
        ("numba_abi", "float32(int64[:], int32)", Abi::Numba, "x[0] = cuda.f(x, 2)"),
        ("numba_abi_void", "void()", Abi::Numba, "cuda.f()"),
        ("c_abi", "int32(float32, UniTuple(int8, 2))", Abi::C, "x[0] = cuda.f(x[0], (1, 2))"),
    ] {
        let draft = view(&calling(declare(signature, abi), statement), ONE_ARRAY, View::Draft);
        snapshot("external", name, &draft.unwrap());
    }
}

#[test]
fn mistakes_are_explained() {
    for (name, signature, statement) in [
        ("too_few", "int64(int64)", "cuda.f()"),
        ("keyword", "int64(int64)", "cuda.f(x=1)"),
        ("wrong_type", "int64(int64)", "cuda.f(x)"),
        ("c_abi_result", "complex64()", "cuda.f()"),
    ] {
        let draft = view(&calling(declare(signature, Abi::C), statement), ONE_ARRAY, View::Draft);
        snapshot("external", name, &draft.unwrap_err().to_string());
    }
}

#[test]
fn a_function_is_linked_once_and_runs_only_on_a_gpu() {
    let source = "\ndef kernel(x):\n    x[0] = cuda.twice(cuda.twice(x[0]))";
    let kernel = extended(source, |registry| {
        let twice = ExternalFunction::new("twice", NumberType::I64, [NumberType::I64.ty()])
            .with_abi(Abi::C)
            .linked_with("twice.ptx", TWICE.as_bytes());
        registry.constant("cuda.twice", twice.into());
    });
    let types = parse_signature(kernel.compiler(), ONE_ARRAY).unwrap().arguments;
    let typed =
        kernel.compiler().infer(kernel.function(), &types, &Default::default(), sm_90().info());
    let linked = kernel.options().link_for(&typed.unwrap().lower(Default::default()).unwrap());
    assert_eq!(linked.iter().map(|input| &*input.data).collect::<Vec<_>>(), [TWICE.as_bytes()]);

    let outcome = run(&kernel, 1, &[3]);
    if Backend::current().unwrap() == Backend::cpu() {
        assert!(outcome.unwrap_err().to_string().contains("runs only on a GPU"));
    } else {
        assert_eq!(outcome.unwrap(), [12]);
    }
}
