//! What the compiler says of kernels that have no types.

use std::sync::Arc;

use treadle_jit::{Compiler, Form, Options, array, builtins, parse_signature, render};

use crate::support::{check_error, kernel, sm_90, snapshot};

#[test]
fn errors_show_the_line_and_the_reasons() {
    let check = |name, source| check_error("typing", name, "void(float32[:, ::1], int64)", source);
    check(
        "no_operator",
        "
def kernel(a, n):
    a[0, 0] = a.shape + n",
    );
    check(
        "float_index",
        "
def kernel(a, n):
    a[n / 2, 0] = 1",
    );
    check(
        "too_many_indices",
        "
def kernel(a, n):
    n = a[0, 0, 0]",
    );
    check(
        "no_attribute",
        "
def kernel(a, n):
    n = a.shap",
    );
    check(
        "unknown_function",
        "
def kernel(a, n):
    np.fft.fft(a)",
    );
    check(
        "unknown_value",
        "
def kernel(a, n):
    a[cuda.threadidx.x, 0] = 1",
    );
    check(
        "two_types_meet",
        "
def kernel(a, n):
    x = a
    if n:
        x = 1.5
    a[0, 0] = x",
    );
    check(
        "never_assigned",
        "
def kernel(a, n):
    total += n",
    );
    check(
        "inside_a_callee",
        "
def inner(a):
    return a.sise
def kernel(a, n):
    n = inner(a)",
    );
    check(
        "wrong_argument_count",
        "
def kernel(a):
    pass",
    );
    check(
        "no_base_case",
        "
def forever(n):
    return forever(n + 1)
def kernel(a, n):
    forever(n)",
    );
}

#[test]
fn a_missing_extension_is_an_ordinary_typing_error() {
    let compiler =
        Arc::new(Compiler::new(builtins::ALL.into_iter().chain([&array::ARRAYS])).unwrap());
    let types = parse_signature(&compiler, "void(int64[:])").unwrap().arguments;
    let ptx = |source| {
        render(&compiler, &kernel(source), &types, &Options::default(), &sm_90(), Form::Ptx)
    };
    assert!(ptx("\ndef kernel(a):\n    a[0] = 1").unwrap().contains(".entry"));
    let error = ptx("\ndef kernel(a):\n    a[cuda.grid(1)] = 1").unwrap_err();
    snapshot("typing", "missing_extension", &error.to_string());
}
