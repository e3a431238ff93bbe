//! Awkward and Arrow arrays as the columns of `treadle-ragged`. `treadle._ragged` takes them apart.

pub(crate) mod lazy;

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyString, PyTuple, PyType};
use treadle_core::prelude::*;
use treadle_jit::ragged::{Column, Node, RaggedOutput, RecordForm};
use treadle_jit::structs::Namespace;

use crate::host::{self, IdentityCache};
use crate::structs::PythonClass;

/// Whether a class is Awkward's or Arrow's, or derives from one that is.
fn might_be_ragged(class: &Bound<'_, PyType>) -> PyResult<bool> {
    static KNOWN: IdentityCache<bool> = IdentityCache::new();
    if let Some(known) = KNOWN.get(class) {
        return Ok(known);
    }
    let mut found = false;
    for base in class.mro() {
        let module = base.getattr("__module__")?.to_string();
        found |= matches!(module.split('.').next(), Some("awkward" | "pyarrow"));
    }
    KNOWN.insert(class, found);
    Ok(found)
}

/// Describes the buffers of a `RaggedBuilder`.
fn output(buffers: &Bound<'_, PyAny>) -> PyResult<HostValue> {
    let arrays = buffers.try_iter()?.map(|buffer| match host::extract(&buffer?)? {
        HostValue::Array(array) => Ok(array),
        other => Err(PyTypeError::new_err(other.unfit_for("an array"))),
    });
    let [used, counts, log @ ..]: [_; 5] = (arrays.collect::<PyResult<Vec<_>>>()?.try_into())
        .map_err(|_| PyTypeError::new_err("a RaggedBuilder has five buffers"))?;
    RaggedOutput::new(used, counts, log).map(HostValue::object).map_err(PyTypeError::new_err)
}

/// Describes an Awkward array or record, an Arrow array or table, or a `RaggedBuilder`.
pub(crate) fn extract(object: &Bound<'_, PyAny>) -> PyResult<Option<HostValue>> {
    static DESCRIBE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Some(buffers) =
        object.get_type().getattr_opt(pyo3::intern!(object.py(), "_buffers_for_launch"))?
    {
        return output(&buffers.call1((object,))?).map(Some);
    }
    if !might_be_ragged(&object.get_type())? {
        return Ok(None);
    }
    let described =
        DESCRIBE.import(object.py(), "treadle._ragged", "describe")?.call1((object,))?;
    let Some(Described(tree, length, position, behavior)) = described.extract()? else {
        return Ok(None);
    };
    let column = column(&tree, &behavior)?;
    Ok(Some(match position {
        Some(position) => column.record(position),
        None => column.array(length),
    }))
}

/// A `Described` of `treadle._ragged`.
#[derive(FromPyObject)]
struct Described<'py>(Bound<'py, PyAny>, u64, Option<u64>, Bound<'py, PyAny>);

/// A `Tree` of `treadle._ragged`.
#[derive(FromPyObject)]
struct Tree<'py>(Bound<'py, PyString>, Bound<'py, PyTuple>, Bound<'py, PyTuple>, Bound<'py, PyAny>);

fn column(tree: &Bound<'_, PyAny>, behavior: &Bound<'_, PyAny>) -> PyResult<Column> {
    static LAZY_BUFFER: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let Tree(kind, buffers, contents, options) = tree.extract()?;
    let node = match kind.to_str()? {
        "numbers" => Node::Numbers,
        "offsets" => Node::Offsets,
        "ranges" => Node::Ranges,
        "regular" => Node::Regular(options.extract()?),
        "text" => Node::Text { is_utf8: options.extract()? },
        "record" => Node::Record(record(&options, behavior)?),
        "indexed" => Node::Indexed,
        "indexed option" => Node::IndexedOption,
        "byte masked" => Node::ByteMasked { valid_when: options.extract()? },
        "bit masked" => {
            let (valid_when, lsb_order) = options.extract()?;
            Node::BitMasked { valid_when, lsb_order }
        }
        "union" => Node::Union,
        other => return Err(PyTypeError::new_err(format!("there is no kind of column '{other}'"))),
    };
    let lazy_class = LAZY_BUFFER.import(tree.py(), "treadle._ragged", "LazyBuffer")?;
    let buffers = buffers.iter().map(|buffer| {
        if buffer.get_type().is(lazy_class) { lazy::read(&buffer) } else { array_of(&buffer) }
    });
    let contents = contents.iter().map(|content| column(&content, behavior));
    Column::new(node, buffers.collect::<PyResult<_>>()?, contents.collect::<PyResult<_>>()?)
        .map_err(PyTypeError::new_err)
}

fn array_of(buffer: &Bound<'_, PyAny>) -> PyResult<HostArray> {
    match host::extract(buffer)? {
        HostValue::Array(array) => Ok(array),
        other => Err(PyTypeError::new_err(format!(
            "a buffer must be an array, not {}",
            other.describe()
        ))),
    }
}

fn record(options: &Bound<'_, PyAny>, behavior: &Bound<'_, PyAny>) -> PyResult<RecordForm> {
    let (fields, name): (Option<Vec<String>>, Option<String>) = options.extract()?;
    let class = name.as_ref().map(|name| behavior.call1((name,))).transpose()?;
    let class = class.and_then(|class| class.cast_into::<PyType>().ok());
    Ok(RecordForm {
        fields: fields.map(|fields| fields.into_iter().map(Name::from).collect()),
        name: name.map(Name::from),
        behavior: class.map(|class| Arc::new(PythonClass(class.unbind())) as Arc<dyn Namespace>),
    })
}
