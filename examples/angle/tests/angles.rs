use angle::{AngleType, Degrees};
use treadle_jit::{Backend, DeviceArray, Form, HostValue, Kernel, LaunchShape, NvptxTarget};

#[test]
fn angles_wrap_round() -> Result<(), treadle_jit::Error> {
    let source = "def turn(a, out):\n    out[0] = (a + a).radians";
    let (kernel, backend) = (Kernel::from_source("turn.py", source, "turn")?, Backend::current()?);
    let mut out = DeviceArray::from_slice(&backend, &[0.0_f64])?;
    let arguments = [HostValue::object(Degrees(270.0)), (&mut out).into()];
    kernel.launch(&backend, LaunchShape::linear(1, 1), &arguments)?;
    assert_eq!(out.to_vec()?, [std::f64::consts::PI]);
    Ok(())
}

#[test]
fn adding_is_one_instruction() -> Result<(), treadle_jit::Error> {
    let kernel = Kernel::from_source("double.py", "def double(a):\n    return a + a", "double")?;
    let (types, h100) = ([AngleType.into()], NvptxTarget::new((9, 0), None)?);
    let (compiler, function, options) = (kernel.compiler(), kernel.function(), Default::default());
    let mlir = treadle_jit::render(compiler, function, &types, &options, &h100, Form::Mlir)?;
    insta::assert_snapshot!(mlir);
    Ok(())
}
