//! `kernel[grid, block, stream, shared_bytes]`.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use treadle_jit::{LaunchShape, MemoryReport, Stream};
use treadle_runtime::Space;

use super::dispatcher::{Dispatcher, Values};
use crate::compile::to_exception;
use crate::host;

/// A kernel with the shape and the stream of a launch. Calling it launches the kernel.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Configured {
    /// The kernel.
    #[pyo3(get)]
    dispatcher: Py<Dispatcher>,
    launch: Configuration,
}

/// What stands between the brackets of a launch.
pub(super) struct Configuration {
    pub shape: LaunchShape,
    pub stream: Stream,
    /// What keeps the stream alive.
    pub stream_owner: Option<Py<PyAny>>,
}

impl Configuration {
    pub fn new(subscript: &Bound<'_, PyAny>) -> PyResult<Self> {
        let malformed = || {
            PyValueError::new_err(
                "a launch is written kernel[grid, block], or kernel[grid, block, stream, shared_bytes]",
            )
        };
        let mut parts = subscript.cast::<PyTuple>().map_err(|_| malformed())?.iter_borrowed();
        let [grid, block, stream, shared, surplus] = std::array::from_fn(|_| parts.next());
        let (Some(grid), Some(block), None) = (grid, block, surplus) else {
            return Err(malformed());
        };
        let shape = LaunchShape {
            grid: sizes(&grid, "grid")?,
            block: sizes(&block, "block")?,
            shared_bytes: shared.map_or(Ok(0), |bytes| count(&bytes, "shared memory"))?,
        };
        Ok(Self {
            shape,
            stream: stream.as_deref().map_or(Ok(Stream::default()), host::extract_stream)?,
            stream_owner: stream.map(|stream| stream.to_owned().unbind()),
        })
    }
}

impl Configured {
    pub fn new(dispatcher: Py<Dispatcher>, subscript: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { dispatcher, launch: Configuration::new(subscript)? })
    }
}

/// One size, or up to three.
#[inline]
fn sizes(object: &Bound<'_, PyAny>, what: &str) -> PyResult<[u32; 3]> {
    let is_sequence = || object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>();
    if object.is_exact_instance_of::<PyInt>() || !is_sequence() {
        return Ok([count(object, what)?, 1, 1]);
    }
    sizes_in(object, what)
}

fn sizes_in(object: &Bound<'_, PyAny>, what: &str) -> PyResult<[u32; 3]> {
    let mut sizes = [1; 3];
    if !(1..=3).contains(&object.len()?) {
        return Err(PyValueError::new_err(format!(
            "the {what} takes 1 to 3 sizes, not {object:?}"
        )));
    }
    for (size, item) in sizes.iter_mut().zip(object.try_iter()?) {
        *size = count(&item?, what)?;
    }
    Ok(sizes)
}

fn count<T: TryFrom<i64>>(object: &Bound<'_, PyAny>, what: &str) -> PyResult<T> {
    object.extract::<i64>().ok().and_then(|size| size.try_into().ok()).ok_or_else(|| {
        match object.extract::<i128>() {
            Ok(size) => PyValueError::new_err(format!("the size of the {what} cannot be {size}")),
            Err(_) => PyTypeError::new_err(format!(
                "the size of the {what} must be an integer, not {object:?}"
            )),
        }
    })
}

/// One array of a launch: its label, space, offset and bytes, and the file, line and text that
/// make it.
type PlannedArray = (String, &'static str, u64, u64, Option<(String, u32, String)>);

/// The arrays, shared bytes and local bytes of a launch, whether it needs a scratch buffer, and all
/// that as text.
pub(super) type Plan = (Vec<PlannedArray>, u64, u64, bool, String);

pub(super) fn plan_of(report: MemoryReport) -> Plan {
    let text = report.to_string();
    let arrays = report.arrays.into_iter().map(|array| {
        let space = if array.space == Space::Shared { "shared" } else { "local" };
        let place = array.location.map(|at| (at.file, at.line, at.text));
        (array.label, space, array.offset, array.bytes, place)
    });
    (arrays.collect(), report.shared_bytes, report.local_bytes, report.uses_scratch, text)
}

#[pymethods]
impl Configured {
    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__(
        &self,
        arguments: &Bound<'_, PyTuple>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let (py, stream) = (arguments.py(), self.launch.stream);
        // The values outlive the launch, since Python objects are cheaper to drop with the GIL.
        let (dispatcher, mut values) = (self.dispatcher.bind(py), Values::new());
        let prepared =
            Dispatcher::prepare(dispatcher, &self.launch, arguments, keywords, &mut values)?;
        host::announce_writes(py, prepared.arguments(), &prepared.variant().plan)?;
        host::announce_captured_writes(py, &prepared.variant().draft.owners)?;
        // Any launch blocks once the driver's queue is full, perhaps behind a callback into Python.
        py.detach(|| prepared.launch(stream)).map_err(to_exception)
    }

    /// The plan of a launch that is not made.
    fn _plan(
        &self,
        arguments: &Bound<'_, PyTuple>,
        keywords: &Bound<'_, PyDict>,
    ) -> PyResult<Plan> {
        let (dispatcher, values) = (self.dispatcher.bind(arguments.py()), &mut Values::new());
        let prepared =
            Dispatcher::prepare(dispatcher, &self.launch, arguments, Some(keywords), values)?;
        Ok(plan_of(prepared.memory_report()))
    }

    /// The PTX that a recipe of the tuner gives for a launch that is not made.
    fn _tuned_ptx(
        &self,
        recipe: &str,
        compute_capability: (u32, u32),
        arguments: &Bound<'_, PyTuple>,
    ) -> PyResult<String> {
        let (dispatcher, values) = (self.dispatcher.bind(arguments.py()), &mut Values::new());
        let prepared = Dispatcher::prepare(dispatcher, &self.launch, arguments, None, values)?;
        let (kernels, launch) = (dispatcher.get().kernels()?, (&prepared, self.launch.shape.grid));
        super::tuning::candidate_ptx(&kernels, launch, recipe, compute_capability)
    }

    /// The blocks along x, y and z.
    #[getter]
    fn griddim(&self) -> (u32, u32, u32) {
        self.launch.shape.grid.into()
    }

    /// The threads of a block along x, y and z.
    #[getter]
    fn blockdim(&self) -> (u32, u32, u32) {
        self.launch.shape.block.into()
    }

    /// The bytes of shared memory given at launch.
    #[getter]
    fn sharedmem(&self) -> u64 {
        self.launch.shape.shared_bytes
    }

    /// It is pickled without its stream, which means nothing in another process.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let subscript = (self.griddim(), self.blockdim(), 0, self.sharedmem());
        (py.import("operator")?.getattr("getitem")?, (&self.dispatcher, subscript))
            .into_pyobject(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.dispatcher)?;
        visit.call(&self.launch.stream_owner)
    }
}
