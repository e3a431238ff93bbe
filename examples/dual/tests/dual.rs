//! Dual numbers from Rust: derivatives on the current device, and snapshots of their code.

use dual::{Dual, DualType};
use treadle_builtins::NumberType;
use treadle_jit::{Backend, DeviceArray, Form, Kernel, LaunchShape, NvptxTarget, Options, render};

fn kernel(parameters: &str, body: &str) -> Kernel {
    let source =
        format!("import math\nfrom dual import Dual\n\ndef f({parameters}):\n    {body}\n");
    Kernel::from_source("f.py", &source, "f").unwrap()
}

/// Holds a formula's slope to the central difference of its values.
fn check(formula: &str) {
    const STEP: f64 = 1e-6;
    let points = [0.7, 0.7 - STEP, 0.7 + STEP].map(|value| Dual { value, slope: 1.0 });
    let backend = Backend::current().unwrap();
    let mut xs = DeviceArray::from_slice(&backend, &points).unwrap();
    let arguments = [(&mut xs).into(), Dual { value: 2.0, slope: 0.0 }.into()];
    let kernel = kernel("xs, k", &format!("for i, x in enumerate(xs): xs[i] = {formula}"));
    kernel.launch(&backend, LaunchShape::linear(1, 1), &arguments).unwrap();
    let [at, before, after] = xs.to_vec().unwrap().try_into().unwrap();
    let difference = (after.value - before.value) / (2.0 * STEP);
    assert!(
        at.slope != 0.0 && (at.slope - difference).abs() < 1e-7,
        "{formula}: {at:?}, {difference}"
    );
}

#[test]
fn operators_differentiate() {
    check("(x * x - 3) / (k + x) + 1 / -x");
    check("(-x) ** 3 + 2 ** x + x ** x");
    check("abs(x - k) * Dual(3)");
    check("max(x, 0.5) if x < k else 0");
}

#[test]
fn math_differentiates() {
    for function in ["sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "atan"] {
        check(&format!("math.{function}(k * x)"));
    }
}

fn stage(body: &str, form: Form) -> String {
    let (kernel, h100) = (kernel("x", body), NvptxTarget::new((9, 0), None).unwrap());
    let types = [DualType(NumberType::F32).into()];
    render(kernel.compiler(), kernel.function(), &types, &Options::default(), &h100, form)
        .unwrap_or_else(|error| error.to_string())
}

#[test]
fn the_code_is_as_it_was() {
    insta::assert_snapshot!("typed", stage("return math.sin(2 * x).slope", Form::Typed));
    insta::assert_snapshot!("product_rule", stage("return x * (x + 1)", Form::Mlir));
    insta::assert_snapshot!("no_rule", stage("return math.erf(x)", Form::Typed));
}
