//! Diagnostics as Python exceptions, and back.

use std::cell::RefCell;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use treadle_core::TypedKernel;
use treadle_core::ir::{Diagnostic, ErrorKind};

use crate::host;

const CLASSES: [(ErrorKind, &str); 7] = [
    (ErrorKind::Unsupported, "UnsupportedError"),
    (ErrorKind::Syntax, "UnsupportedError"),
    (ErrorKind::Typing, "TypingError"),
    (ErrorKind::Lowering, "LoweringError"),
    (ErrorKind::Extension, "ExtensionError"),
    (ErrorKind::Limit, "LimitError"),
    (ErrorKind::Backend, "BackendError"),
];

thread_local! {
    /// The last exception that became a diagnostic, with that diagnostic's message.
    static CAUSE: RefCell<Option<(String, PyErr)>> = const { RefCell::new(None) };
}

/// Lets a diagnostic that passes through Python code come back whole.
#[pyclass(module = "treadle._native", frozen)]
struct Carried(Diagnostic);

#[pymethods]
impl Carried {
    /// A copy of the exception in another process has only its text.
    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyAny>, ()) {
        (py.None().into_bound(py).get_type().into_any(), ())
    }
}

/// The exception that Python code sees for a compile error.
pub fn to_compile_error(diagnostic: Diagnostic) -> PyErr {
    Python::attach(|py| {
        let cause = take_cause(&diagnostic.message);
        match cause {
            Some(interruption) if !interruption.is_instance_of::<PyException>(py) => interruption,
            _ => {
                let error = instantiate(py, diagnostic).map_or_else(|e| e, PyErr::from_value);
                error.set_cause(py, cause);
                error
            }
        }
    })
}

/// Issues a kernel's warnings, each at its line.
pub fn issue_warnings(py: Python<'_>, typed: &TypedKernel) -> PyResult<()> {
    for (span, message) in typed.warnings() {
        let category = py.import("treadle.errors")?.getattr("TreadleWarning")?;
        let arguments = (message, category, span.file.path(), span.start.line);
        py.import("warnings")?.call_method1("warn_explicit", arguments)?;
    }
    Ok(())
}

/// The exception behind a message, if there is one.
fn take_cause(message: &str) -> Option<PyErr> {
    CAUSE.take().filter(|(own, _)| message.contains(own)).map(|(_, cause)| cause)
}

fn instantiate(py: Python<'_>, diagnostic: Diagnostic) -> PyResult<Bound<'_, PyAny>> {
    let class = CLASSES.iter().find(|(kind, _)| *kind == diagnostic.kind);
    let class = class.map_or("CompileError", |(_, class)| class);
    let report = diagnostic.to_string();
    let text = report.strip_prefix("error: ").unwrap_or(&report);
    let error = py.import("treadle.errors")?.call_method1(class, (text,))?;
    if let Some(span) = &diagnostic.span {
        error.setattr("filename", span.file.path())?;
        error.setattr("lineno", span.start.line)?;
    }
    error.setattr("_diagnostic", Carried(diagnostic))?;
    Ok(error)
}

/// The diagnostic for an exception raised while compiling. One of treadle's compile errors keeps
/// its kind; any other gets the kind and the wording that `otherwise` gives it.
pub(crate) fn to_diagnostic_or(
    py: Python<'_>,
    error: PyErr,
    otherwise: impl FnOnce(&PyErr) -> Diagnostic,
) -> Diagnostic {
    let exception = error.value(py);
    let carried = exception.getattr("_diagnostic").ok().and_then(|d| d.cast_into::<Carried>().ok());
    let is_of = |class: &str| {
        let class = py.import("treadle.errors").and_then(|errors| errors.getattr(class));
        class.is_ok_and(|class| error.is_instance(py, &class))
    };
    let own = carried.map(|carried| carried.get().0.clone()).or_else(|| {
        let (kind, _) = CLASSES.iter().find(|(_, class)| is_of(class))?;
        Some(Diagnostic::new(*kind, exception.to_string()))
    });
    let (diagnostic, cause) = match own {
        Some(diagnostic) => (diagnostic, error.cause(py)),
        None if error.is_instance_of::<PyException>(py) => (otherwise(&error), Some(error)),
        // An interruption must end typing at once, as a limit does.
        None => (Diagnostic::new(ErrorKind::Limit, error.to_string()), Some(error)),
    };
    CAUSE.set(cause.map(|cause| (diagnostic.message.clone(), cause)));
    diagnostic
}

/// Runs Python code from the compiler. An exception becomes a typing error with its message.
pub fn with_python<T>(code: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, Diagnostic> {
    Python::attach(|py| {
        let plain = |error: &PyErr| Diagnostic::new(ErrorKind::Typing, error.value(py).to_string());
        code(py).map_err(|error| to_diagnostic_or(py, error, plain))
    })
}

/// The exception for a failure to compile or to launch.
pub fn to_exception(error: treadle_jit::Error) -> PyErr {
    match error {
        treadle_jit::Error::Compile(diagnostic) => to_compile_error(diagnostic),
        treadle_jit::Error::Run(error) => Python::attach(|py| {
            let (cause, interrupted) = (
                take_cause(&error.to_string()),
                matches!(error, treadle_runtime::Error::Interrupted),
            );
            match cause {
                Some(cause) if interrupted || !cause.is_instance_of::<PyException>(py) => cause,
                _ => {
                    let error = host::to_python_error(error);
                    error.set_cause(py, cause);
                    error
                }
            }
        }),
    }
}

/// Whether a signal's handler has raised, as Ctrl-C's does. [`to_exception`] then raises that.
pub(super) fn is_interrupted() -> bool {
    let raised = Python::attach(|py| py.check_signals().err());
    raised.map(|error| CAUSE.set(Some((String::new(), error)))).is_some()
}
