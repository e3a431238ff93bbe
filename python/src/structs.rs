//! Python's classes as `treadle-structs` sees them. `treadle._structs` does the reflection.

use std::any::Any;
use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use treadle_core::prelude::*;
use treadle_core::runtime::RecordClass;
use treadle_jit::structs::{Class, Comparison, FieldDefinition, Member, Namespace, Passing};

use crate::compile::lookups::{Lookup, read_once};
use crate::compile::{TypeHandle, compiled_constant, constant_of, with_python};
use crate::host::{self, IdentityCache};

fn reflection(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("treadle._structs.reflection")
}

/// The members of a Python class.
pub(crate) struct PythonClass(pub Py<PyType>);

impl PythonClass {
    pub(crate) fn of(namespace: &dyn Namespace) -> Option<&Self> {
        (namespace as &dyn Any).downcast_ref()
    }
}

impl Namespace for PythonClass {
    fn identity(&self) -> usize {
        self.0.as_ptr() as usize
    }

    fn member(&self, name: &str) -> Result<Option<Member>> {
        with_python(|py| {
            let read = || reflection(py)?.call_method1("member", (&self.0, name));
            let found = read_once(self.0.bind(py), Lookup::Member(name.into()), read)?;
            let Some((kind, value, setter)) =
                found.extract::<Option<(String, Bound<'_, PyAny>, Option<Bound<'_, PyAny>>)>>()?
            else {
                return Ok(None);
            };
            let value = compiled_constant(&value)?;
            Ok(Some(match &*kind {
                "method" => Member::Method(value),
                "class method" => Member::ClassMethod(value),
                "property" => {
                    Member::Property(value, setter.as_ref().map(compiled_constant).transpose()?)
                }
                _ => Member::Value(value),
            }))
        })
    }

    fn default(&self, field: &str) -> Result<Option<Constant>> {
        with_python(|py| {
            let found = reflection(py)?.call_method1("default", (&self.0, field))?;
            found.try_iter()?.next().map(|default| constant_of(&default?)).transpose()
        })
    }

    fn derives_from(&self, other: &dyn Namespace) -> bool {
        let derives =
            |other: &Self| Python::attach(|py| self.0.bind(py).is_subclass(other.0.bind(py)));
        Self::of(other).is_some_and(|other| derives(other).unwrap_or(false))
    }
}

/// A `Description` of `treadle._structs.reflection`.
#[derive(FromPyObject)]
struct Description {
    fields: Vec<FieldDescription>,
    converts_fields: bool,
    is_frozen: bool,
    has_equality: bool,
    has_order: bool,
}

#[derive(FromPyObject)]
struct FieldDescription {
    name: String,
    annotation: Option<TypeHandle>,
    is_passed: bool,
    is_keyword: bool,
    is_compared: bool,
}

impl From<FieldDescription> for FieldDefinition {
    fn from(field: FieldDescription) -> Self {
        let passing = match (field.is_passed, field.is_keyword) {
            (false, _) => Passing::Never,
            (_, true) => Passing::Keyword,
            _ => Passing::Positional,
        };
        let plain = Self::new(&field.name, field.annotation.map(|ty| ty.0));
        Self { passing, is_compared: field.is_compared, ..plain }
    }
}

/// A struct class, with the names of its fields ready for looking up.
struct Known {
    class: Arc<Class>,
    attributes: Vec<Py<PyString>>,
    has_dict: bool,
}

impl Known {
    /// The attributes of an instance that hide members of its class. It runs at every launch.
    fn overriding_attributes(&self, object: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
        if !self.has_dict {
            return Ok(vec![]);
        }
        let own = object.getattr(intern!(object.py(), "__dict__"))?.cast_into::<PyDict>()?;
        if own.iter().all(|(name, _)| self.attributes.iter().any(|field| field.is(&name))) {
            return Ok(vec![]);
        }
        reflection(object.py())?.call_method1("overriding_attributes", (object,))?.extract()
    }
}

fn known(class: &Bound<'_, PyType>) -> PyResult<Option<Arc<Known>>> {
    static KNOWN: IdentityCache<Option<Arc<Known>>> = IdentityCache::new();
    if let Some(known) = KNOWN.get(class) {
        return Ok(known);
    }
    let py = class.py();
    let might_be = class.hasattr("__dataclass_fields__")? || class.hasattr("_fields")?;
    let described = might_be.then(|| reflection(py)?.call_method1("describe", (class,))?.extract());
    let known = described
        .transpose()?
        .flatten()
        .map(|description| convert(class, description))
        .transpose()?;
    KNOWN.insert(class, known.clone());
    Ok(known)
}

fn convert(class: &Bound<'_, PyType>, description: Description) -> PyResult<Arc<Known>> {
    let Description { fields, converts_fields, is_frozen, has_equality, has_order } = description;
    let attributes =
        fields.iter().map(|field| PyString::intern(class.py(), &field.name).unbind()).collect();
    let has_dict = class.getattr("__dictoffset__")?.is_truthy()?;
    let class = Class {
        name: class.name()?.to_cow()?.into(),
        fields: fields.into_iter().map(Into::into).collect(),
        converts_fields,
        is_tuple: class.is_subclass_of::<PyTuple>()?,
        is_frozen,
        comparison: match (has_order, has_equality) {
            (true, _) => Comparison::Order,
            (_, true) => Comparison::Equality,
            _ => Comparison::Nothing,
        },
        namespace: Arc::new(PythonClass(class.clone().unbind())),
    };
    Ok(Arc::new(Known { class: class.into(), attributes, has_dict }))
}

/// Describes an instance of a struct class.
pub(crate) fn extract(object: &Bound<'_, PyAny>) -> PyResult<Option<HostValue>> {
    let Some(known) = known(&object.get_type())? else { return Ok(None) };
    let py = object.py();
    let field = |name: &Py<PyString>| {
        object.getattr(name).and_then(|value| host::extract(&value)).map_err(|error| {
            let named = PyTypeError::new_err(format!(
                "in {}.{name}: {}",
                known.class.name,
                error.value(py)
            ));
            if error.is_instance_of::<PyTypeError>(py) { named } else { error }
        })
    };
    let mut fields = known.attributes.iter().map(field).collect::<PyResult<Vec<_>>>()?;
    let overriding = known.overriding_attributes(object)?;
    if overriding.is_empty() {
        return Ok(Some(known.class.instance(fields)));
    }
    // Each becomes a field of this instance alone, since a field is found before a member.
    let mut class = Class::clone(&known.class);
    for name in overriding {
        let path = format!("{}.{name}", class.name);
        if class.is_tuple {
            let problem = format!("a named tuple cannot bring its own value of {path} to a kernel");
            return Err(PyTypeError::new_err(problem));
        }
        fields.push(match host::extract(&object.getattr(&name)?) {
            // An unknown symbol is an error only where a kernel uses it.
            Err(error) if error.is_instance_of::<PyTypeError>(py) => {
                HostValue::object(ConstantType(Constant::symbol(&path)))
            }
            value => value?,
        });
        let plain = FieldDefinition::new(&name, None);
        class.fields.push(FieldDefinition { passing: Passing::Never, is_compared: false, ..plain });
    }
    Ok(Some(Arc::new(class).instance(fields)))
}

/// The Python class behind the class of a record or of a dtype, if there is one.
pub(crate) fn python_class(class: &Arc<dyn HostObject>, py: Python<'_>) -> Option<Py<PyType>> {
    Some(PythonClass::of(&*Class::of(class)?.namespace)?.0.clone_ref(py))
}

/// The instance that a record describes. One of a class that Python lacks is a named tuple.
pub(crate) fn to_python<'py>(py: Python<'py>, record: &HostRecord) -> PyResult<Bound<'py, PyAny>> {
    let class = match record.details.as_ref().and_then(|class| python_class(class, py)) {
        Some(class) => class.into_bound(py).into_any(),
        None => {
            let names: Vec<_> = record.fields.iter().map(|(name, _)| &**name).collect();
            py.import("collections")?.call_method1("namedtuple", (&*record.class, names))?
        }
    };
    let fields = PyDict::new(py);
    for (name, value) in &record.fields {
        fields.set_item(&**name, host::to_python(py, value)?)?;
    }
    reflection(py)?.call_method1("instance", (class, fields))
}

/// The struct class that a NumPy dtype stands for, if it does.
pub(crate) fn class_of_dtype(dtype: &Bound<'_, PyAny>) -> PyResult<Option<RecordClass>> {
    if dtype.getattr("metadata")?.is_none() {
        return Ok(None);
    }
    let class = dtype.py().import("treadle._structs.arrays")?.call_method1("class_of", (dtype,))?;
    let Ok(class) = class.cast::<PyType>() else { return Ok(None) };
    Ok(known(class)?.map(|known| RecordClass(known.class.clone())))
}

/// A structured NumPy dtype, marked as that of a class if the class is Python's.
pub(crate) fn mark_dtype<'py>(
    dtype: Bound<'py, PyAny>,
    class: Option<&RecordClass>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    let Some(class) = class.and_then(|class| python_class(&class.0, py)) else { return Ok(dtype) };
    py.import("treadle._structs.arrays")?.call_method1("marked", (dtype, class))
}

/// The type that a class names in a kernel, if it is a struct class.
#[pyfunction]
pub(crate) fn struct_type(class: &Bound<'_, PyType>) -> PyResult<Option<TypeHandle>> {
    Ok(known(class)?.map(|known| TypeHandle(known.class.named_type())))
}
