//! Bare pointers, from Rust.

use treadle_jit::builtins::NumberType;
use treadle_jit::pointers::Pointer;
use treadle_jit::{
    Backend, DeviceArray, Form, HostValue, Kernel, KernelOptions, LaunchShape, View,
    parse_signature, standard_compiler,
};

use crate::support::{check_error, extended, kernel, run, run_checked, snapshot, stage, view};

#[test]
fn indexing_and_views_lower_to_offsets() {
    let source = "
def kernel(p, q, i):
    p[i] = cuda.farray(q, (2, 3), float32)[1, 2]";
    let draft = view(&extended(source, |_| {}), "CPointer(float32), voidptr, int64", View::Draft);
    snapshot("pointers", "indexing_and_views", &draft.unwrap());
}

#[test]
fn cache_hints_reach_the_ptx() {
    let function = kernel("\ndef kernel(p):\n    cuda.stcs(p, 0, cuda.ldcg(p, 1))");
    let ptx = stage(&function, "CPointer(int32),", Form::Ptx).unwrap();
    assert!(ptx.contains("ld.cg.b32") && ptx.contains("st.cs.b32"), "{ptx}");
}

#[test]
fn mistakes_are_explained() {
    for (name, statement) in [
        ("float_index", "p[1.5] = 0"),
        ("other_dtype", "cuda.carray(p, 2, float32)"),
        ("address_without_dtype", "cuda.carray(64, 2)"),
    ] {
        let source = format!("\ndef kernel(p):\n    {statement}");
        check_error("pointers", name, "CPointer(int32),", &source);
    }
}

#[test]
fn an_array_is_viewed_at_its_address() {
    let source = "
def kernel(out):
    table = cuda.farray(out.ctypes.data, shape=(2, out[0]), dtype=int64)
    table[0, 1] = 7";
    let kernel = extended(source, |_| {});
    assert_eq!(run(&kernel, 1, &[2, 0, 0, 0]).unwrap(), [2, 0, 7, 0]);
    assert_eq!(run_checked(&kernel, 1, &[2, 0, 0, 0]).unwrap(), [2, 0, 7, 0]);
    let error = run(&kernel, 1, &[-1, 0, 0, 0]).unwrap_err().to_string();
    assert!(error.contains("negative, or takes 2 GiB"), "{error}");
}

#[test]
fn a_launch_passes_a_pointer_or_with_a_signature_an_array() {
    let (compiler, backend) = (standard_compiler().unwrap(), Backend::current().unwrap());
    let function = kernel("\ndef kernel(p):\n    p[1] += p[0]");
    let signatures = vec![parse_signature(&compiler, "CPointer(int32),").unwrap().arguments];
    let options = KernelOptions { signatures, ..KernelOptions::default() };
    let declared = Kernel::new(compiler.clone(), function.clone(), options);
    let inferred = Kernel::new(compiler, function, KernelOptions::default());
    let launch = |kernel: &Kernel, argument: HostValue| {
        kernel.launch(&backend, LaunchShape::linear(1, 1), &[argument])
    };

    let mut items = DeviceArray::from_slice(&backend, &[3_i32, 1]).unwrap();
    launch(&declared, (&mut items).into()).unwrap();
    launch(&inferred, HostValue::object(Pointer::new(NumberType::I32, &mut items))).unwrap();
    assert_eq!(items.to_vec().unwrap(), [3, 7]);

    let read_only = launch(&declared, (&items).into()).unwrap_err().to_string();
    assert!(read_only.contains("read-only"), "{read_only}");
    let float = launch(&declared, HostValue::Float(64.0)).unwrap_err().to_string();
    assert!(float.contains("an array, an address or None"), "{float}");
}
