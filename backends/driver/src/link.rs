//! Turns PTX, and whatever it is linked with, into a module.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};

use cudarc::driver::sys::{self, CUjit_option, CUjitInputType, CUresult};
use treadle_runtime::Error;

use crate::context::{Current, Handle};
use crate::device::{compute_capability, ptx_version};
use crate::driver::{check, driver_version, failure, query};
use crate::{Version, nvrtc};

const LOG_BYTES: usize = 8192;

/// The format of a [`LinkInput`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LinkKind {
    /// CUDA C++ source, which NVRTC compiles.
    Source,
    /// PTX text.
    Ptx,
    /// Relocatable machine code.
    Cubin,
    /// A bundle of PTX and machine code.
    Fatbin,
    /// A host object file with device code inside.
    Object,
    /// An archive of such object files.
    Archive,
}

impl LinkKind {
    /// The format that files with this extension have.
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension {
            "cu" => Self::Source,
            "ptx" => Self::Ptx,
            "cubin" => Self::Cubin,
            "fatbin" => Self::Fatbin,
            "o" => Self::Object,
            "a" => Self::Archive,
            _ => return None,
        })
    }
}

/// Code that defines functions which a kernel only declares.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinkInput {
    /// Its name in messages. If it is a path, `#include` looks beside it.
    pub name: String,
    /// Its format.
    pub kind: LinkKind,
    /// Its contents.
    pub data: Vec<u8>,
}

impl LinkInput {
    /// Its contents as a linker takes them: CUDA C++ is compiled to PTX, which needs no GPU.
    pub fn compiled(&self, capability: Version) -> Result<Vec<u8>, Error> {
        if self.kind != LinkKind::Source {
            return Ok(self.data.clone());
        }
        let mut ptx = nvrtc::compile(self, capability, None)?;
        ptx.pop();
        Ok(ptx)
    }
}

/// How to load a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LoadOptions {
    /// What to link it with.
    pub link: Vec<LinkInput>,
    /// The most registers that a thread may use.
    pub max_registers: Option<u32>,
    /// Whether the machine code keeps the PTX's line numbers, for profilers.
    pub line_info: bool,
    /// Whether each launch waits for the kernel, so that its exception is raised at once.
    pub synchronous: bool,
}

/// The option arrays of the driver's compiler, with the log that it writes.
struct Jit {
    names: Vec<CUjit_option>,
    values: Vec<*mut c_void>,
    log: Vec<u8>,
}

impl Jit {
    fn new(options: &LoadOptions) -> Self {
        let mut log = vec![0; LOG_BYTES + 1];
        let settings = [
            Some((CUjit_option::CU_JIT_ERROR_LOG_BUFFER, log.as_mut_ptr() as usize)),
            Some((CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, LOG_BYTES)),
            options.max_registers.map(|count| (CUjit_option::CU_JIT_MAX_REGISTERS, count as usize)),
            options.line_info.then_some((CUjit_option::CU_JIT_GENERATE_LINE_INFO, 1)),
        ];
        let settings = settings.into_iter().flatten();
        let (names, values) = settings.map(|(name, value)| (name, value as *mut c_void)).unzip();
        Self { names, values, log }
    }

    fn check(&self, status: CUresult, action: &str) -> Result<(), Error> {
        if status == CUresult::CUDA_SUCCESS {
            return Ok(());
        }
        let log = CStr::from_bytes_until_nul(&self.log).unwrap_or_default().to_string_lossy();
        Err(match failure(status, action) {
            Error::Device(_) if status == CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
                let driver = driver_version()?;
                Error::Device(format!(
                    "cannot {action}: the NVIDIA driver is too old for this PTX. It supports CUDA \
                     {driver} and PTX up to {}; update it, or compile the kernel on this machine\n{log}",
                    ptx_version(driver)
                ))
            }
            Error::Device(message) => Error::Device(format!("{message}\n{log}")),
            error => error,
        })
    }
}

struct Linker(sys::CUlinkState);

impl Drop for Linker {
    fn drop(&mut self) {
        // SAFETY: The state came from `cuLinkCreate`, and is destroyed only here.
        unsafe { sys::cuLinkDestroy(self.0) };
    }
}

impl Linker {
    fn add(&self, jit: &Jit, name: &str, kind: CUjitInputType, data: &[u8]) -> Result<(), Error> {
        let label = CString::new(name).unwrap_or_default();
        let (start, none) = (data.as_ptr() as *mut c_void, std::ptr::null_mut::<c_void>());
        // SAFETY: The linker only reads the data, and keeps no pointer to it.
        let status = unsafe {
            sys::cuLinkAddData_v2(
                self.0,
                kind,
                start,
                data.len(),
                label.as_ptr(),
                0,
                none.cast(),
                none.cast(),
            )
        };
        jit.check(status, &format!("link {name}"))
    }
}

fn terminated(text: &[u8]) -> Vec<u8> {
    [text, &[0]].concat()
}

impl Current {
    pub fn load_module(
        &self,
        ptx: &[u8],
        options: &LoadOptions,
    ) -> Result<Handle<sys::CUmod_st>, Error> {
        let (ptx, mut jit) = (terminated(ptx), Jit::new(options));
        let (count, names, values) =
            (jit.names.len() as u32, jit.names.as_mut_ptr(), jit.values.as_mut_ptr());
        let mut module = std::ptr::null_mut();
        if options.link.is_empty() {
            // SAFETY: The text is terminated, and the option arrays are `count` long.
            let status = unsafe {
                sys::cuModuleLoadDataEx(&mut module, ptx.as_ptr().cast(), count, names, values)
            };
            return jit.check(status, "load the kernel's PTX").map(|()| Handle(module));
        }
        // SAFETY: The option arrays are `count` long and outlive the linker.
        let linker = Linker(unsafe {
            query("start the linker", |out| sys::cuLinkCreate_v2(count, names, values, out))
        }?);
        linker.add(&jit, "the kernel", CUjitInputType::CU_JIT_INPUT_PTX, &ptx)?;
        for input in &options.link {
            let (kind, data) = self.linkable(input)?;
            linker.add(&jit, &input.name, kind, &data)?;
        }
        let (mut cubin, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: The linker is alive, and so is the image that it owns while that is loaded.
        unsafe {
            jit.check(sys::cuLinkComplete(linker.0, &mut cubin, &mut size), "link the kernel")?;
            check(sys::cuModuleLoadData(&mut module, cubin), "load the linked kernel")?;
        }
        Ok(Handle(module))
    }

    fn linkable(&self, input: &LinkInput) -> Result<(CUjitInputType, Vec<u8>), Error> {
        Ok(match input.kind {
            LinkKind::Source => {
                let capability = compute_capability(self.context.ordinal)?;
                let ptx = nvrtc::compile(input, capability, Some(driver_version()?))?;
                (CUjitInputType::CU_JIT_INPUT_PTX, ptx)
            }
            LinkKind::Ptx => (CUjitInputType::CU_JIT_INPUT_PTX, terminated(&input.data)),
            LinkKind::Cubin => (CUjitInputType::CU_JIT_INPUT_CUBIN, input.data.clone()),
            LinkKind::Fatbin => (CUjitInputType::CU_JIT_INPUT_FATBINARY, input.data.clone()),
            LinkKind::Object => (CUjitInputType::CU_JIT_INPUT_OBJECT, input.data.clone()),
            LinkKind::Archive => (CUjitInputType::CU_JIT_INPUT_LIBRARY, input.data.clone()),
        })
    }

    pub fn function(
        &self,
        module: Handle<sys::CUmod_st>,
        name: &str,
    ) -> Result<Handle<sys::CUfunc_st>, Error> {
        let symbol = CString::new(name).unwrap_or_default();
        let action = format!("find {name} in its PTX");
        // SAFETY: The module is loaded, and the call fills its argument.
        unsafe { query(&action, |out| sys::cuModuleGetFunction(out, module.0, symbol.as_ptr())) }
            .map(Handle)
    }
}
