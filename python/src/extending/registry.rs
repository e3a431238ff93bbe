//! Installs the extensions written in Python.

use std::panic::resume_unwind;

use pyo3::prelude::*;
use treadle_core::prelude::{
    self as core, Compiler, Diagnostic, ErrorKind, Rejection, Type, Typing,
};

use super::boxing::Families;
use super::builder::Builder;
use super::loan::{Lendable, Loan};
use super::names;
use super::typing::{Answer, Operand, Query};
use crate::compile::{to_compile_error, to_diagnostic_or, type_from_python, type_to_python};

/// Installs each of some `treadle.extending.Extension`s.
pub(crate) fn install_all(compiler: &mut Compiler, extensions: &Bound<'_, PyAny>) -> PyResult<()> {
    for extension in extensions.try_iter()? {
        let extension = extension?;
        let name: String = extension.getattr("name")?.extract()?;
        let version: String = extension.getattr("version")?.extract()?;
        let own = Registry { registry: Loan::new(), extension: name.as_str().into() };
        let own = Bound::new(extension.py(), own)?;
        let mut outcome = Ok(());
        let fill = || extension.call_method1("_install", (&own,)).map(drop);
        compiler
            .install(&name, &version, |registry| outcome = own.get().registry.lend(registry, fill))
            .map_err(to_compile_error)?;
        outcome?;
    }
    Ok(())
}

struct LentRegistry;

impl Lendable for LentRegistry {
    type Target<'a> = core::Registry;

    const EXPIRED: &str = "the registry can be used only while an extension is installed";
}

/// The registries, as one extension fills them.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Registry {
    registry: Loan<LentRegistry>,
    extension: core::Name,
}

/// The diagnostic for an exception of an extension. Any but a compile error is its own fault.
pub(super) fn blame(py: Python<'_>, extension: &str, error: PyErr) -> Diagnostic {
    to_diagnostic_or(py, error, |error| {
        Diagnostic::new(ErrorKind::Extension, format!("the extension '{extension}' raised {error}"))
    })
}

/// A function of an extension.
struct Callback {
    function: Py<PyAny>,
    extension: core::Name,
}

impl Callback {
    /// Runs code that calls the function.
    fn run<T>(&self, code: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> core::Result<T> {
        Python::attach(|py| code(self.function.bind(py)).map_err(|e| blame(py, &self.extension, e)))
    }

    fn lower(
        &self,
        builder: &mut core::Builder<'_>,
        call: &core::Call,
    ) -> core::Result<core::Value> {
        self.run(|lowering| Builder::lower(self.extension.clone(), lowering, builder, call))
    }

    fn resolve(&self, query: &core::Query<'_>) -> core::Resolved {
        self.run(|template| {
            let operands: Vec<_> = query.arguments.iter().cloned().map(Operand).collect();
            let keywords: Vec<&str> = query.keywords.iter().map(|name| &**name).collect();
            let answer = Query::ask(template.py(), query.typing, query.function, |own| {
                template.call1((own, operands, keywords))
            })?;
            Ok(match answer.cast::<Answer>() {
                Ok(answer) => Ok(answer.get().0.clone()),
                Err(_) => Err(answer.extract::<Option<String>>()?),
            })
        })?
        .map_err(|reason| reason.map_or(Rejection::Declined, Rejection::Reason))
    }

    /// Asks a rule about two types. Rules have no errors, so a failure unwinds to the registry.
    fn ask_rule<T>(
        &self,
        typing: &Typing<'_>,
        types: [&Type; 2],
        read: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Option<T> {
        let answer = self.run(|rule| {
            let py = rule.py();
            let (a, b) = (type_to_python(py, types[0])?, type_to_python(py, types[1])?);
            let answer = Query::ask(py, typing, "", |own| rule.call1((own, a, b)))?;
            (!answer.is_none()).then(|| read(&answer)).transpose()
        });
        answer.unwrap_or_else(|error| resume_unwind(Box::new(error)))
    }
}

impl Registry {
    fn callback(&self, function: Py<PyAny>) -> Callback {
        Callback { function, extension: self.extension.clone() }
    }

    fn fill(&self, code: impl FnOnce(&mut core::Registry)) -> PyResult<()> {
        self.registry.with(|registry| {
            code(registry);
            Ok(())
        })
    }
}

#[pymethods]
impl Registry {
    fn template(
        &self,
        functions: Vec<String>,
        operation: &str,
        typing: Py<PyAny>,
        keywords: Option<Vec<String>>,
    ) -> PyResult<()> {
        let typing = self.callback(typing);
        self.fill(|registry| {
            let declared =
                registry.template(functions, operation, move |query| typing.resolve(query));
            match keywords {
                Some(names) => declared.keywords(&names.iter().map(|n| &**n).collect::<Vec<_>>()),
                None => declared.any_keywords(),
            }
        })
    }

    fn lowering(&self, target: &str, operation: &str, lowering: Py<PyAny>) -> PyResult<()> {
        let lowering = self.callback(lowering);
        self.fill(|r| r.lowering_for(target, operation, move |b, call| lowering.lower(b, call)))
    }

    fn conversion(&self, operation: &str, rule: Py<PyAny>) -> PyResult<()> {
        let rule = self.callback(rule);
        let quality = |answer: &Bound<'_, PyAny>| names::conversion(&answer.extract::<String>()?);
        self.fill(|r| {
            r.conversion_rule(operation, move |t, from, to| rule.ask_rule(t, [from, to], quality))
        })
    }

    fn unification(&self, rule: Py<PyAny>) -> PyResult<()> {
        let rule = self.callback(rule);
        self.fill(|r| r.unification(move |t, a, b| rule.ask_rule(t, [a, b], type_from_python)))
    }

    fn families(&self, families: Py<PyAny>, claims_dtypes: bool) -> PyResult<()> {
        self.fill(|registry| Families::new(families, claims_dtypes).install(registry))
    }

    fn overrides(&self, other: &str) -> PyResult<()> {
        self.fill(|registry| registry.overrides(other))
    }
}
