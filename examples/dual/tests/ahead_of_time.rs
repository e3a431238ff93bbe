//! A kernel with a dual number among its arguments, compiled to an artifact.

use dual::{Dual, DualType};
use treadle_artifact::runtime::{DeviceArray, HostValue, LaunchShape};
use treadle_artifact::{Artifact, LoadedArtifact};
use treadle_builtins::NumberType;
use treadle_jit::array::{ArrayType, Order};
use treadle_jit::{Backend, Kernel, NvptxTarget, artifact};

const SOURCE: &str = "
def cube(x, out):
    y = x * x * x
    out[0], out[1] = y.value, y.slope
";

fn compile() -> Vec<u8> {
    let kernel = Kernel::from_source("cube.py", SOURCE, "cube").unwrap();
    let out = ArrayType::new(NumberType::F64.ty(), 1, Order::C);
    let (types, gpu) =
        ([DualType(NumberType::F64).into(), out.into()], NvptxTarget::new((7, 5), None));
    artifact::compile(&kernel, &types, &gpu.unwrap(), true).unwrap().to_bytes()
}

/// This uses `treadle-artifact` alone: no compiler, and no extension.
fn cube(kernel: &LoadedArtifact, x: HostValue) -> Result<Vec<f64>, Box<dyn std::error::Error>> {
    let mut out = DeviceArray::<f64>::zeros(kernel.device(), &[2])?;
    kernel.launch(LaunchShape::linear(1, 1), &[x, (&mut out).into()])?;
    Ok(out.to_vec()?)
}

#[test]
fn an_artifact_takes_a_dual_number_or_its_parts() {
    let artifact = Artifact::from_bytes(&compile()).unwrap();
    // On a GPU this is `artifact.load(&gpu)`. Only the CPU back end needs `treadle-jit`.
    let kernel = artifact::load(&artifact, &Backend::current().unwrap()).unwrap();
    assert_eq!(cube(&kernel, Dual { value: 2.0, slope: 1.0 }.into()).unwrap(), [8.0, 12.0]);
    assert_eq!(cube(&kernel, (3.0, 1).into()).unwrap(), [27.0, 27.0]);
    let refusal = cube(&kernel, (3.0, "steep").into()).unwrap_err().to_string();
    assert_eq!(refusal, "argument 'x' of cube: in the field 'slope': expected float64, not str");
}
