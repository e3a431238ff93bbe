//! What the test modules share.

use std::sync::Arc;

use treadle_jit::core::ir::FunctionRef;
use treadle_jit::core::{Compiler, Registry, Result};
use treadle_jit::frontend::Module;
use treadle_jit::{
    Backend, DeviceArray, Error, Form, Kernel, KernelOptions, LaunchShape, NvptxTarget, Options,
    View, parse_signature, render, standard_compiler,
};

/// Put ahead of every kernel given to [`kernel`]. It is one line, so a kernel's `def` is line 2.
const IMPORTS: &str = "import math; import numpy as np; from treadle import cuda, types, float32, \
    float64, int8, int32, int64, uint8, uint32, uint64";

/// Compares text with `snapshots/<folder>/<name>.snap`.
pub fn snapshot(folder: &str, name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(format!("../../snapshots/{folder}"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// The function named `kernel` in some source, which starts with a line break.
pub fn kernel(source: &str) -> FunctionRef {
    Module::parse("kernel.py", [IMPORTS, source].concat()).unwrap().function("kernel").unwrap()
}

/// An H100.
pub fn sm_90() -> NvptxTarget {
    NvptxTarget::new((9, 0), None).unwrap()
}

/// A stage of a function for an H100.
pub fn stage(function: &FunctionRef, signature: &str, form: Form) -> Result<String> {
    let compiler = standard_compiler()?;
    let types = parse_signature(&compiler, signature)?.arguments;
    render(&compiler, function, &types, &Options::default(), &sm_90(), form)
}

/// The kernel in some source, for the standard compiler with one more extension, named `mine`.
pub fn extended(source: &str, install: impl FnOnce(&mut Registry)) -> Kernel {
    let mut compiler = Compiler::clone(&standard_compiler().unwrap());
    compiler.install("mine", "1.0", install).unwrap();
    Kernel::new(Arc::new(compiler), kernel(source), KernelOptions::default())
}

/// A view of a kernel for an H100.
pub fn view(kernel: &Kernel, signature: &str, view: impl Into<View>) -> Result<String> {
    let types = parse_signature(kernel.compiler(), signature)?.arguments;
    render(kernel.compiler(), kernel.function(), &types, &kernel.options().compile, &sm_90(), view)
}

/// What one block of a kernel, on the current device, leaves in its one argument.
pub fn run(kernel: &Kernel, threads: u32, items: &[i64]) -> Result<Vec<i64>, Error> {
    run_on(&Backend::current()?, kernel, threads, items)
}

/// Like [`run`], on the CPU under the checker.
pub fn run_checked(kernel: &Kernel, threads: u32, items: &[i64]) -> Result<Vec<i64>, Error> {
    let compile = Options { check: true, ..Options::default() };
    let options = KernelOptions { compile, ..KernelOptions::default() };
    let checked = Kernel::new(kernel.compiler().clone(), kernel.function().clone(), options);
    run_on(&Backend::cpu(), &checked, threads, items)
}

fn run_on(
    backend: &Backend,
    kernel: &Kernel,
    threads: u32,
    items: &[i64],
) -> Result<Vec<i64>, Error> {
    let mut array = DeviceArray::from_slice(backend, items)?;
    kernel.launch(backend, LaunchShape::linear(1, threads), &[(&mut array).into()])?;
    Ok(array.to_vec()?)
}

/// Holds the MLIR of a kernel to its snapshot.
pub fn check_lowering(folder: &str, name: &str, signature: &str, source: &str) {
    snapshot(folder, name, &stage(&kernel(source), signature, Form::Mlir).unwrap());
}

/// Holds the compile error of a kernel to its snapshot.
pub fn check_error(folder: &str, name: &str, signature: &str, source: &str) {
    let error = stage(&kernel(source), signature, Form::Mlir).unwrap_err();
    snapshot(folder, name, &error.to_string());
}

/// The name, function and signature of each kernel in `cases/test_classic.py`.
pub fn classic_kernels() -> Vec<(String, FunctionRef, String)> {
    let module =
        Module::parse("test_classic.py", include_str!("../cases/test_classic.py")).unwrap();
    let (_, table) = include_str!("../cases/signatures.py").split_once('{').unwrap();
    let mut kernels: Vec<(String, FunctionRef, String)> = vec![];
    // Every second piece between quotes is a string: a name, or a part of its signature.
    for string in table.split('"').skip(1).step_by(2) {
        match module.function(string) {
            Ok(function) => kernels.push((string.into(), function, String::new())),
            Err(_) => kernels.last_mut().unwrap().2.push_str(string),
        }
    }
    kernels
}
