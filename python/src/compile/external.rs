//! What `cuda.declare_device` returns, as the extension for external functions knows it.

use pyo3::prelude::*;
use treadle_jit::external::{Abi, ExternalFunction};

use super::type_from_python;
use crate::dispatch::link_input;

/// The function that an object declares, if it is an `ExternFunction`.
pub(super) fn read(object: &Bound<'_, PyAny>) -> PyResult<Option<ExternalFunction>> {
    let class = object.py().import("treadle.cuda._external")?.getattr("ExternFunction")?;
    if !object.is_instance(&class)? {
        return Ok(None);
    }
    let (symbol, signature) =
        (object.getattr("name")?.extract::<String>()?, object.getattr("sig")?);
    let result = type_from_python(&signature.getattr("return_type")?)?;
    let parameters = signature.getattr("args")?.try_iter()?.map(|ty| type_from_python(&ty?));
    let abi = if object.getattr("abi")?.eq("c")? { Abi::C } else { Abi::Numba };
    let mut function =
        ExternalFunction::new(&symbol, result, parameters.collect::<PyResult<Vec<_>>>()?);
    for code in object.getattr("link")?.try_iter()? {
        let input = link_input(&code?)?;
        function = function.linked_with(&input.name, input.data);
    }
    Ok(Some(function.with_abi(abi)))
}
