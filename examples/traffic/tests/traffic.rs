use traffic::{Bytes, Profile};
use treadle_jit::{
    Backend, DeviceArray, Error, Kernel, LaunchShape, NvptxTarget, View, parse_signature, render,
};

const SOURCE: &str = "from treadle import cuda
def smooth(x, out):
    i = cuda.grid(1)
    pair = cuda.local.array(2, x.dtype)
    pair[0] = x[i]
    pair[1] = x[i + 1] if i + 1 < len(x) else 0
    out[i] += pair[i % 2]
";

#[test]
fn each_line_has_its_bytes() -> Result<(), Error> {
    let (backend, profile) = (Backend::current()?, Profile::default());
    let kernel = Kernel::from_source("smooth.py", SOURCE, "smooth")?;
    let profiled = kernel.with_option("traffic", profile.option())?;
    let x = DeviceArray::from_slice(&backend, &[1.0_f32; 64])?;
    let mut out = DeviceArray::<f64>::zeros(&backend, &[64])?;
    for kernel in [&profiled, &kernel, &profiled] {
        kernel.launch(&backend, LaunchShape::linear(2, 32), &[(&x).into(), (&mut out).into()])?;
    }
    let bytes = |read: u64, written: u64| Bytes { read: 2 * read, written: 2 * written };
    let expected = [(5, bytes(64 * 4, 0)), (6, bytes(63 * 4, 0)), (7, bytes(64 * 8, 64 * 8))];
    assert_eq!(profile.lines(), expected);
    assert_eq!(out.to_vec()?[..63], [3.0; 63]);
    Ok(())
}

#[test]
fn the_pass_has_a_snapshot() -> Result<(), Error> {
    let kernel = Kernel::from_source("copy.py", "def copy(x, out):\n    out[0] = x[0]", "copy")?;
    let kernel = kernel.with_option("traffic", Profile::default().option())?;
    let (compiler, h100) = (kernel.compiler(), NvptxTarget::new((9, 0), None)?);
    let types = parse_signature(compiler, "void(int32[::1], int32[::1])")?.arguments;
    let after = View::DraftAfter("count_traffic".into());
    insta::assert_snapshot!(render(
        compiler,
        kernel.function(),
        &types,
        &Default::default(),
        &h100,
        after
    )?);
    Ok(())
}
