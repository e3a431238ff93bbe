//! What the compiler needs of Python: functions, the constants that they capture, and types.

mod built;
mod bytecode;
mod compiler;
mod constant;
mod declared;
mod error;
mod external;
mod fields;
mod function;
pub(crate) mod lookups;
mod opaque;
mod plugins;
mod types;

use pyo3::prelude::*;
use treadle_jit::cpu::CpuDevice;

pub use compiler::{current_compiler, until_settled};
pub(crate) use constant::{compiled_constant, meaning};
pub use constant::{constant_of, constant_to_python};
pub(crate) use error::to_diagnostic_or;
pub use error::{issue_warnings, to_compile_error, to_exception, with_python};
pub use function::Function;
pub use types::{TypeHandle, type_from_python, type_to_python};

pub(crate) fn populate(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let cpu = CpuDevice::shared();
    cpu.set_interrupt_hook(error::is_interrupted);
    cpu.set_output(|lines| {
        // A closed or missing standard output is no reason to fail a launch.
        let write = |py: Python<'_>| {
            py.import("sys")?.getattr("stdout")?.call_method1("write", (lines,)).map(drop)
        };
        Python::attach(write).ok();
    });
    module.add_class::<Function>()?;
    module.add_class::<TypeHandle>()?;
    module.add_function(wrap_pyfunction!(built::render_built, module)?)?;

    module.add_class::<plugins::Plugin>()?;
    module.add_function(wrap_pyfunction!(compiler::install_plugins, module)?)?;
    module.add_function(wrap_pyfunction!(compiler::extensions_changed, module)?)?;
    module.add_function(wrap_pyfunction!(compiler::standard_extensions, module)?)?;
    module.add_function(wrap_pyfunction!(compiler::symbols_under, module)?)?;
    module.add_function(wrap_pyfunction!(types::parse_signature, module)?)
}
