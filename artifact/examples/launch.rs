//! Launches a kernel that was compiled ahead of time, from a program with no LLVM in it.
//!
//! `cargo run -p treadle-artifact --example launch`. The kernel is `tests/fixtures/smooth.py`, whose
//! shared and local arrays are sized by the launch. With no GPU, this shows only those sizes.

use std::error::Error;

use treadle_artifact::runtime::{DeviceArray, DeviceLimits, HostArray, LaunchShape};
use treadle_artifact::{Artifact, CudaDevice};

const SMOOTH: &[u8] = include_bytes!("../../tests/fixtures/smooth-v1.treadle");

/// The limits of an H100.
const LIMITS: DeviceLimits =
    DeviceLimits { shared_bytes: 232_448, scratch_bytes: 1 << 35, resident_blocks: None };

fn main() -> Result<(), Box<dyn Error>> {
    let artifact = Artifact::from_bytes(SMOOTH)?;
    let (shape, radius, weights) = (LaunchShape::linear(1, 4), 1, (1.0, 0.0));
    let x = vec![1.0_f32, 2.0, 3.0, 4.0];
    println!("{}: {}", artifact.interface.name, artifact.interface.signature());

    let unused = HostArray { writable: true, ..HostArray::from_vec(x.clone()) };
    let values = [x.clone().into(), radius.into(), weights.into(), unused.into()];
    println!("{}", artifact.launch_plan(shape, &values, &LIMITS)?);

    let gpu = match CudaDevice::get(0) {
        Ok(gpu) => gpu,
        Err(why) => {
            println!("not launched: {why}");
            return Ok(());
        }
    };
    let kernel = artifact.load(&gpu)?;
    let mut out = DeviceArray::<f32>::zeros(kernel.device(), &[x.len()])?;
    kernel.launch(shape, &[x.into(), radius.into(), weights.into(), (&mut out).into()])?;
    assert_eq!(out.to_vec()?, [4.0, 6.0, 9.0, 11.0]);
    println!("launched on {}: {:?}", gpu.name(), out.to_vec()?);
    Ok(())
}
