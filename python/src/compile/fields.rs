//! What `treadle.types` is told of the built-in types that have fields: structs and ragged data.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyType;
use treadle_jit::ragged::{ListType, Node, RowType};
use treadle_jit::structs::{Namespace, StructType};

use super::{TypeHandle, current_compiler};
use crate::host;
use crate::structs::PythonClass;

/// The kind and the parts of a type, as for `TypeHandle.parts`, if it is one of those.
pub(super) fn parts<'py>(
    py: Python<'py>,
    handle: &TypeHandle,
) -> PyResult<Option<(&'static str, Bound<'py, PyAny>)>> {
    let class_of = |namespace: &dyn Namespace| -> Option<Py<PyType>> {
        Some(PythonClass::of(namespace)?.0.clone_ref(py))
    };
    let own = handle.clone();
    if let Some(StructType { class, .. }) = handle.0.get() {
        let dtype = handle.own_dtype(&*current_compiler(py)?);
        let dtype = dtype.map(|dtype| host::dtype_to_numpy(py, &dtype)).transpose()?;
        let parts = (own, class_of(&*class.namespace), class.is_tuple, dtype);
        return Ok(Some(("struct", parts.into_bound_py_any(py)?)));
    }
    if let Some(RowType(form)) = handle.0.get()
        && let Node::Record(record) = &form.node
    {
        let fields: Vec<String> = match &record.fields {
            Some(names) => names.iter().map(ToString::to_string).collect(),
            None => (0..form.contents.len()).map(|slot| slot.to_string()).collect(),
        };
        let name = record.name.as_deref();
        let chosen = py.import("treadle._registry")?.call_method1("record_type", (name,))?;
        let parts = (chosen, own, name, fields, record.behavior.as_deref().and_then(class_of));
        return Ok(Some(("ragged record", parts.into_bound_py_any(py)?)));
    }
    let list = || Ok(("ragged list", (own,).into_bound_py_any(py)?));
    handle.0.is::<ListType>().then(list).transpose()
}
