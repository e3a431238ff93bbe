//! `treadle doctor`.

use treadle_driver::{CudaDevice, driver_version};
use treadle_nvptx::libdevice;
use treadle_runtime::{DeviceArray, LaunchShape};

use super::{GREEN, Host, NO_CACHE_FOLDER, Outcome, RED, YELLOW, has_colour, paint, print};
use crate::cache::Cache;
use crate::{Backend, Error, Kernel, KernelOptions};

const PROBE: &str = "
from treadle import cuda

def probe(x):
    x[cuda.grid(1)] += 1
";

/// How one thing is.
enum Finding {
    Fine(String),
    /// Kernels run, but not all of them or not as fast as they could. With how to fix it.
    Lacking(String, String),
    /// No kernel runs. With how to fix it.
    Broken(String, String),
}

/// Prints a finding for each thing. It fails only if no kernel can run.
pub(super) fn examine(host: &dyn Host) -> Outcome {
    // A host may know more places where libdevice could be, and says so when it sets up.
    let extensions = host.compiler()?.registrations().len();
    let findings = [
        ("driver", driver()),
        ("GPU", gpus()),
        ("libdevice", math_library()),
        ("target", target()),
        ("cache", cache()),
    ];
    let colour = has_colour(&std::io::stdout());
    let mut text = format!("treadle {}, with {extensions} extensions\n", env!("CARGO_PKG_VERSION"));
    for (subject, finding) in &findings {
        let (verdict, code, found, remedy) = match finding {
            Finding::Fine(found) => ("ok     ", GREEN, found, None),
            Finding::Lacking(found, remedy) => ("warning", YELLOW, found, Some(remedy)),
            Finding::Broken(found, remedy) => ("error  ", RED, found, Some(remedy)),
        };
        text += &format!("{} {subject}: {found}\n", paint(verdict, code, colour));
        text.extend(remedy.map(|remedy| format!("        to fix it: {remedy}\n")));
    }
    print(text)?;
    Ok(findings.iter().any(|(_, finding)| matches!(finding, Finding::Broken(..))).into())
}

fn driver() -> Finding {
    match driver_version() {
        Ok(version) => Finding::Fine(format!("CUDA {version}")),
        Err(why) => Finding::Lacking(
            why.to_string(),
            "install an NVIDIA driver for CUDA 12 or later; start a container with --gpus all"
                .into(),
        ),
    }
}

fn gpus() -> Finding {
    let describe = |gpu: &std::sync::Arc<CudaDevice>| {
        format!("{} (compute capability {})", gpu.name(), gpu.compute_capability())
    };
    match CudaDevice::all() {
        Ok(all) => Finding::Fine(all.iter().map(describe).collect::<Vec<_>>().join(", ")),
        Err(_) => Finding::Lacking(
            "none found".into(),
            "see that `nvidia-smi` lists one and that CUDA_VISIBLE_DEVICES does not hide it".into(),
        ),
    }
}

fn math_library() -> Finding {
    match libdevice::find() {
        Ok(path) => Finding::Fine(path.display().to_string()),
        Err(why) => Finding::Lacking(why.message.clone(), why.notes.join("; ")),
    }
}

fn target() -> Finding {
    match probe() {
        Ok(backend) if Backend::is_available() => {
            Finding::Fine(format!("{backend:?}, where a test kernel ran"))
        }
        Ok(backend) => Finding::Lacking(
            format!("{backend:?} for want of a GPU, where a test kernel ran"),
            "fix the GPU, or set TREADLE_TARGET=cpu so that cuda.is_available() is true".into(),
        ),
        Err(why) => Finding::Broken(
            why.to_string(),
            "fix what is listed above, or set TREADLE_TARGET=cpu".into(),
        ),
    }
}

/// Compiles and runs a kernel on the target's first device.
fn probe() -> Result<Backend, Error> {
    let (backend, found) = (&Backend::all()?[0], Kernel::from_source("probe.py", PROBE, "probe")?);
    let options = KernelOptions { uncached: true, ..KernelOptions::default() };
    let kernel = Kernel::new(found.compiler().clone(), found.function().clone(), options);
    let mut x = DeviceArray::from_slice(backend, &[1_i32, 2])?;
    kernel.launch(backend, LaunchShape::linear(1, 2), &[(&mut x).into()])?;
    match x.to_vec()?[..] {
        [2, 3] => Ok(backend.clone()),
        _ => Err(treadle_runtime::Error::Device("a test kernel gave a wrong result".into()).into()),
    }
}

fn cache() -> Finding {
    if let Err(why) = crate::environment::validate() {
        return Finding::Lacking(why.to_string(), "correct or unset that variable".into());
    }
    let move_it = "set TREADLE_CACHE_DIR to a folder that you can write to".to_owned();
    let Some(cache) = Cache::from_environment() else {
        return Finding::Lacking(NO_CACHE_FOLDER.into(), move_it);
    };
    if !cache.is_on {
        return Finding::Lacking("it is turned off".into(), "unset TREADLE_CACHE".into());
    }
    let (folder, (entries, bytes)) = (cache.folder.display(), cache.usage());
    match std::fs::create_dir_all(&cache.folder).and_then(|()| tempfile::tempfile_in(&cache.folder))
    {
        Ok(_) => Finding::Fine(format!("{folder}, with {entries} entries of {bytes} bytes in all")),
        Err(why) => Finding::Lacking(format!("cannot write to {folder}: {why}"), move_it),
    }
}
