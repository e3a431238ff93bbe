//! The models and the boxing of types defined in Python.
//!
//! A value is unboxed to its members and boxed from them, so those callbacks never see a scalar of
//! a member that has a type of its own.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use rustc_hash::FxHashMap;
use treadle_core::MemberLayout;
use treadle_core::prelude::*;
use treadle_runtime::Error;
use treadle_runtime::passing::{Casting, Passing};

use super::PythonType;
use super::names::variant;
use crate::compile::{TypeHandle, current_compiler, to_compile_error, type_to_python, with_python};
use crate::host;

/// A Python object, and the type that an extension gave it.
pub(crate) struct Instance {
    pub object: Py<PyAny>,
    pub ty: Type,
}

impl HostObject for Instance {
    fn describe(&self) -> String {
        self.ty.to_string()
    }

    fn members(&self, launch: &mut Arguments) -> Option<Result<HostRecord, String>> {
        Some(boxing_with_python(|py| {
            let table = py.import("treadle._registry")?.call_method0("families")?;
            let unboxer = Unboxer::new(&*current_compiler(py)?, &table, &self.ty)?;
            let values = unboxer.member_values(self.object.bind(py), launch)?;
            let names = unboxer.layout.members.iter().map(|member| (*member.name).into());
            let (class, fields) = (self.ty.to_string().into(), names.zip(values).collect());
            Ok(HostRecord { class, details: None, fields })
        }))
    }
}

/// A `Families` of `treadle.extending`: the callbacks of every class of types.
#[derive(Clone)]
pub(super) struct Families {
    table: Arc<Py<PyAny>>,
    /// Whether any has a type for a dtype, which every launch with a record would ask.
    claims_dtypes: bool,
    unboxers: Arc<Mutex<FxHashMap<Type, Arc<Unboxer>>>>,
}

/// What a member of a model can be if it has no type.
pub(super) const SCALARS: [&str; 11] =
    ["bool", "i8", "i16", "i32", "i64", "f16", "f32", "f64", "pointer", "extent", "stride"];

/// A member of a model as Python gives it.
#[derive(FromPyObject)]
enum Member {
    Value(TypeHandle),
    Scalar(String),
}

/// Runs Python code where failures are plain sentences.
fn boxing_with_python<T>(code: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, String> {
    with_python(code).map_err(|error| error.message.clone())
}

/// A Python function as something to do once a kernel has finished.
pub(crate) fn write_back(callback: Py<PyAny>) -> impl FnOnce() -> Result<(), Error> + Send {
    move || boxing_with_python(|py| callback.call0(py).map(drop)).map_err(Error::Argument)
}

impl Families {
    pub fn new(table: Py<PyAny>, claims_dtypes: bool) -> Self {
        Self { table: Arc::new(table), claims_dtypes, unboxers: Arc::default() }
    }

    /// The lock is not held while Python runs.
    fn unboxer(&self, py: Python<'_>, compiler: &Compiler, ty: &Type) -> PyResult<Arc<Unboxer>> {
        let known = || self.unboxers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(unboxer) = known().get(ty) {
            return Ok(unboxer.clone());
        }
        let made = Arc::new(Unboxer::new(compiler, self.table.bind(py), ty)?);
        let _dropped_once_unlocked = known().insert(ty.clone(), made.clone());
        Ok(made)
    }

    pub fn install(self, registry: &mut Registry) {
        registry.boxing::<PythonType>(self.clone());
        registry.model(move |ty: &PythonType| with_python(|py| self.model(py, ty.clone().into())));
    }

    fn model(&self, py: Python<'_>, ty: Type) -> PyResult<Model> {
        let described = self.table.call_method1(py, "model", (type_to_python(py, &ty)?,))?;
        let (members, align): (Vec<(String, Member)>, u64) = described.extract(py)?;
        members.into_iter().try_fold(Model::new().aligned(align), |model, (name, member)| {
            Ok(match member {
                Member::Value(ty) => model.member(&name, ty.0),
                Member::Scalar(role) if matches!(&*role, "extent" | "stride") => {
                    model.size(&name, variant(&role)?)
                }
                Member::Scalar(scalar) => model.scalar(&name, variant(&scalar)?),
            })
        })
    }

    fn type_of_record(&self, compiler: &Compiler, dtype: &DType) -> Result<Option<Type>, String> {
        let found: Option<TypeHandle> = boxing_with_python(|py| {
            let dtype = host::dtype_to_numpy(py, dtype)?;
            Ok(self.table.call_method1(py, "type_of_dtype", (dtype,))?.extract(py)?)
        })?;
        let Some(TypeHandle(ty)) = found else { return Ok(None) };
        match layout(compiler, &ty)?.size {
            size if size == dtype.size() as u64 => Ok(Some(ty)),
            size => Err(format!("{ty} takes {size} bytes, but its dtype has {}", dtype.size())),
        }
    }
}

fn layout(compiler: &Compiler, ty: &Type) -> Result<Layout, String> {
    compiler.layout(ty).map_err(|error| error.message.clone())
}

impl Boxing for Families {
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        Some(Ok(value.downcast::<Instance>()?.ty.clone()))
    }

    fn type_of_dtype(&self, compiler: &Compiler, dtype: &DType) -> Option<Result<Type, String>> {
        (self.claims_dtypes && matches!(dtype, DType::Record { .. } | DType::Named(..)))
            .then(|| self.type_of_record(compiler, dtype).transpose())?
    }

    fn dtype(&self, _: &Compiler, ty: &Type) -> Option<DType> {
        let dtype = with_python(|py| {
            let dtype = self.table.bind(py).call_method1("dtype", (type_to_python(py, ty)?,))?;
            (!dtype.is_none()).then(|| host::dtype_from_numpy(&dtype)).transpose()
        });
        dtype.ok().flatten()
    }

    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        compiler.passing_of_members(ty, &ty.to_string())
    }

    /// A member may have a boxing that is not described.
    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        boxing_with_python(|py| {
            let unboxer = self.unboxer(py, compiler, ty)?;
            let values = unboxer.member_values(&host::to_python(py, value)?, out)?;
            let layout = &unboxer.layout;
            for (member, value) in layout.members.iter().zip(&values) {
                let pushed = match &member.ty {
                    Some(ty) => compiler.unbox(ty, value, out),
                    None => Passing::of_scalar(layout.scalars[member.scalars.start]).unbox(
                        value,
                        Casting::Unsafe,
                        out,
                    ),
                };
                pushed.map_err(|why| in_member(ty, member, why))?;
            }
            Ok(())
        })
    }

    fn boxed(&self, compiler: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        let layout = layout(compiler, ty)?;
        boxing_with_python(|py| {
            let member = |member: &MemberLayout| match &member.ty {
                Some(ty) => {
                    let value = compiler.boxed(ty, &words[member.scalars.clone()]);
                    host::to_python(py, &value.map_err(PyTypeError::new_err)?)
                }
                None => {
                    let (index, scalar) = (member.scalars.start, &layout.scalars);
                    scalar_to_python(py, scalar[index], words[index])
                }
            };
            let members = layout.members.iter().map(member).collect::<PyResult<Vec<_>>>()?;
            let arguments = (type_to_python(py, ty)?, PyTuple::new(py, members)?);
            let object = self.table.call_method1(py, "box", arguments)?;
            Ok(HostValue::object(Instance { object, ty: ty.clone() }))
        })
    }
}

/// What does not change between the launches that pass values of one type.
struct Unboxer {
    ty: Type,
    layout: Layout,
    /// The names of the members, for reading them as attributes.
    names: Vec<Py<PyString>>,
    /// Gives the `Unboxing` of a value, if the extension has its own `unbox`.
    callback: Option<Py<PyAny>>,
}

impl Unboxer {
    fn new(compiler: &Compiler, table: &Bound<'_, PyAny>, ty: &Type) -> PyResult<Self> {
        let (py, layout) = (table.py(), compiler.layout(ty).map_err(to_compile_error)?);
        let names = layout.members.iter().map(|m| PyString::intern(py, &m.name).unbind()).collect();
        let callback = table.call_method1("unboxer", (type_to_python(py, ty)?,))?.extract()?;
        Ok(Self { ty: ty.clone(), layout, names, callback })
    }

    /// Takes an object apart, and gives the launch what it must keep and write back.
    fn member_values(
        &self,
        object: &Bound<'_, PyAny>,
        launch: &mut Arguments,
    ) -> PyResult<Vec<HostValue>> {
        let py = object.py();
        let (owner, objects): (_, Vec<Bound<'_, PyAny>>) = match &self.callback {
            None => {
                let attributes = self.names.iter().map(|name| object.getattr(name));
                (object.clone(), attributes.collect::<PyResult<_>>()?)
            }
            Some(callback) => {
                let unboxing = callback.bind(py).call1((object,))?;
                for callback in unboxing.getattr(intern!(py, "write_backs"))?.try_iter()? {
                    launch.write_backs.push(Box::new(write_back(callback?.unbind())));
                }
                (unboxing.clone(), unboxing.getattr(intern!(py, "members"))?.extract()?)
            }
        };
        let values = self.layout.members.iter().zip(&objects).map(|(member, object)| {
            let value = match member.ty {
                Some(_) => host::extract(object),
                None => scalar_from_python(self.layout.scalars[member.scalars.start], object),
            };
            value.map_err(|error| in_member(&self.ty, member, error.value(py)))
        });
        let values = values.collect::<PyResult<_>>()?;
        let kept: Vec<_> = objects.into_iter().chain([owner]).map(Bound::unbind).collect();
        launch.owners.push(Arc::new(kept));
        Ok(values)
    }
}

fn in_member(ty: &Type, member: &MemberLayout, why: impl fmt::Display) -> PyErr {
    PyTypeError::new_err(format!("the member '{}' of {ty}: {why}", member.name))
}

/// A bare scalar has no sign, so an integer wraps to its width.
fn scalar_from_python(scalar: Scalar, object: &Bound<'_, PyAny>) -> PyResult<HostValue> {
    let word = || object.extract::<i128>().map(|integer| integer as u64);
    Ok(match scalar {
        Scalar::Pointer => match host::extract(object)? {
            memory @ (HostValue::Array(_) | HostValue::None) => memory,
            _ => HostValue::Int(word()?.into()),
        },
        Scalar::Bool => HostValue::Bool(object.is_truthy()?),
        _ if scalar.is_float() => HostValue::Float(object.extract()?),
        _ => HostValue::Int(scalar.signed(word()?).into()),
    })
}

fn scalar_to_python(py: Python<'_>, scalar: Scalar, word: u64) -> PyResult<Bound<'_, PyAny>> {
    match (scalar, Register::from_bits(scalar, word).as_float()) {
        (_, Some(float)) => float.into_bound_py_any(py),
        (Scalar::Bool, _) => (word != 0).into_bound_py_any(py),
        (Scalar::Pointer, _) => word.into_bound_py_any(py),
        _ => scalar.signed(word).into_bound_py_any(py),
    }
}

/// The values of a type that lie one after another in some bytes.
#[pyfunction]
pub(super) fn box_elements<'py>(
    py: Python<'py>,
    ty: TypeHandle,
    bytes: &[u8],
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let compiler = current_compiler(py)?;
    let size = layout(&compiler, &ty.0).map_err(PyTypeError::new_err)?.size.max(1);
    let element = |bytes| {
        let value = compiler.boxed_from_memory(&ty.0, bytes).map_err(PyTypeError::new_err)?;
        host::to_python(py, &value)
    };
    bytes.chunks(size as usize).map(element).collect()
}
