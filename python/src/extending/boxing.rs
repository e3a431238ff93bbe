//! The models and the boxing of types defined in Python.
//!
//! A value is unboxed to its members and boxed from them, so those callbacks never see a scalar of
//! a member that has a type of its own.

use std::fmt;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use treadle_core::MemberLayout;
use treadle_core::prelude::*;
use treadle_runtime::Error;
use treadle_runtime::passing::{Casting, Passing};

use super::PythonType;
use super::names::variant;
use crate::compile::{TypeHandle, current_compiler, type_to_python, with_python};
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
            let layout = layout(&*current_compiler(py)?, &self.ty).map_err(PyTypeError::new_err)?;
            let table = py.import("treadle._registry")?.call_method0("families")?;
            let values = member_values(&table, &self.ty, &layout, self.object.bind(py), launch)?;
            let names = layout.members.iter().map(|member| (*member.name).into());
            let (class, fields) = (self.ty.to_string().into(), names.zip(values).collect());
            Ok(HostRecord { class, details: None, fields })
        }))
    }
}

/// A `Families` of `treadle.extending`: the callbacks of every class of types.
#[derive(Clone)]
pub(super) struct Families {
    pub table: Arc<Py<PyAny>>,
    /// Whether any has a type for a dtype, which every launch with a record would ask.
    pub claims_dtypes: bool,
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
        let layout = layout(compiler, ty)?;
        boxing_with_python(|py| {
            let object = host::to_python(py, value)?;
            let values = member_values(self.table.bind(py), ty, &layout, &object, out)?;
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

/// Has the extension take an object apart, and gives the launch what it must keep and write back.
fn member_values(
    table: &Bound<'_, PyAny>,
    ty: &Type,
    layout: &Layout,
    object: &Bound<'_, PyAny>,
    launch: &mut Arguments,
) -> PyResult<Vec<HostValue>> {
    let py = table.py();
    let unboxed = table.call_method1("unbox", (type_to_python(py, ty)?, object))?;
    let objects: Vec<Bound<'_, PyAny>> = unboxed.getattr("members")?.extract()?;
    let values = layout.members.iter().zip(&objects).map(|(member, object)| {
        let value = match member.ty {
            Some(_) => host::extract(object),
            None => scalar_from_python(layout.scalars[member.scalars.start], object),
        };
        value.map_err(|error| in_member(ty, member, error.value(py)))
    });
    let values = values.collect::<PyResult<_>>()?;
    for callback in unboxed.getattr("write_backs")?.extract::<Vec<Py<PyAny>>>()? {
        launch.write_backs.push(Box::new(write_back(callback)));
    }
    launch.owners.push(Arc::new(unboxed.unbind()));
    Ok(values)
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
