//! Compiling ahead of time from Rust. These run on the current device.

use treadle_jit::artifact::{self, Artifact};
use treadle_jit::{Backend, DeviceArray, Kernel, LaunchShape, NvptxTarget, Type, parse_signature};

const SOURCE: &str = "
from treadle import cuda

def shift(x, by):
    x[cuda.grid(1)] += by[0] * by[1]
";

fn shift(with_host_code: bool) -> (Artifact, Vec<Type>) {
    let kernel = Kernel::from_source("shift.py", SOURCE, "shift").unwrap();
    let signature = "int32[::1], Tuple((int8, uint16))";
    let types = parse_signature(kernel.compiler(), signature).unwrap().arguments;
    let gpu = NvptxTarget::new((7, 5), None).unwrap();
    let bytes = artifact::compile(&kernel, &types, &gpu, with_host_code).unwrap().to_bytes();
    (Artifact::from_bytes(&bytes).unwrap(), types)
}

#[test]
fn an_artifact_keeps_its_types_and_runs() {
    let ((artifact, types), backend) = (shift(true), Backend::current().unwrap());
    assert_eq!(artifact::argument_types(&artifact).unwrap(), types);
    let mut x = DeviceArray::from_slice(&backend, &[1, 2]).unwrap();
    let kernel = artifact::load(&artifact, &backend).unwrap();
    kernel.launch(LaunchShape::linear(1, 2), &[(&mut x).into(), (-2, 300).into()]).unwrap();
    assert_eq!(x.to_vec().unwrap(), [-599, -598]);
}

#[test]
fn the_types_of_the_first_release_can_be_read() {
    let fixture = Artifact::from_bytes(include_bytes!("../fixtures/smooth-v1.treadle")).unwrap();
    assert_eq!(artifact::argument_types(&fixture).unwrap()[0].to_string(), "float32[::1]");
}

#[test]
fn host_code_runs_only_where_it_is_safe() {
    let refusal =
        |artifact: &Artifact| artifact::load(artifact, &Backend::cpu()).err().unwrap().to_string();
    assert!(refusal(&shift(false).0).contains("it holds only PTX"));
    let mut artifact = shift(true).0;
    artifact.host.as_mut().unwrap().processor.features.push("unheard-of".into());
    assert!(refusal(&artifact).contains("may use unheard-of, which this processor lacks"));
    artifact.compiler = "0.0.1".into();
    assert!(refusal(&artifact).contains("its host code is for treadle 0.0.1"));
}
