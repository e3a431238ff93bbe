//! A back end together with the device that runs its code.

use std::sync::Arc;

use treadle_ir::Name;
use treadle_runtime::Device;

use crate::draft::Draft;
use crate::registry::guard;
use crate::{Result, Stage, Target, TargetInfo};

/// Something to compile for and launch on. Two are equal if one is a clone of the other.
#[derive(Clone)]
pub struct Platform {
    target: Arc<dyn Target>,
    device: Arc<dyn Device>,
    extension: Option<Name>,
}

impl Platform {
    /// The device must be able to load what the target compiles.
    pub fn new(target: Arc<dyn Target>, device: Arc<dyn Device>) -> Self {
        Self { target, device, extension: None }
    }

    /// The back end.
    pub fn target(&self) -> &dyn Target {
        &*self.target
    }

    /// The device, which also allocates buffers.
    pub fn device(&self) -> &Arc<dyn Device> {
        &self.device
    }

    /// The extension that registered it, if it came from [`Compiler::platform`](crate::Compiler::platform).
    pub fn extension(&self) -> Option<&str> {
        self.extension.as_deref()
    }

    /// Runs code that calls its device. If an extension registered it, a panic becomes an error that
    /// names the extension.
    pub fn guard<T>(&self, code: impl FnOnce() -> T) -> Result<T> {
        match &self.extension {
            Some(extension) => guard(extension, code),
            None => Ok(code()),
        }
    }

    pub(crate) fn guarded(self, extension: Name) -> Result<Self> {
        let target = self.target;
        let (info, fingerprint) = guard(&extension, || (target.info(), target.fingerprint()))?;
        let target = Arc::new(Guarded { target, info, fingerprint, extension: extension.clone() });
        Ok(Self { target, device: self.device, extension: Some(extension) })
    }
}

impl PartialEq for Platform {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.target, &other.target) && Arc::ptr_eq(&self.device, &other.device)
    }
}

impl From<&Platform> for Arc<dyn Device> {
    fn from(platform: &Platform) -> Self {
        platform.device.clone()
    }
}

/// An extension's target, whose panics while compiling become errors.
struct Guarded {
    target: Arc<dyn Target>,
    /// This and the fingerprint are asked for once, since their methods cannot return an error.
    info: TargetInfo,
    fingerprint: String,
    extension: Name,
}

impl Target for Guarded {
    fn info(&self) -> TargetInfo {
        self.info
    }

    fn fingerprint(&self) -> String {
        format!("{} {}", self.extension, self.fingerprint)
    }

    fn compile(&self, draft: &Draft) -> Result<Vec<u8>> {
        guard(&self.extension, || self.target.compile(draft))?
    }

    fn render(&self, draft: &Draft, stage: Stage) -> Result<String> {
        guard(&self.extension, || self.target.render(draft, stage))?
    }
}
