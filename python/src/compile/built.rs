//! Functions that a domain compiler builds with `treadle.ir`.
//!
//! Python records the calls of its builder as plain *steps*, which can be pickled, and each
//! compilation replays them on a [`FunctionBuilder`]. Steps name values, variables and blocks by the
//! order in which they were made.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use treadle_core::ir::{
    Argument, Block, Function, FunctionBuilder, Op, Parameter, Passing, SourceFile, Span, Value,
    Variable,
};

use super::{constant_of, to_compile_error};

/// The index of a file, and the offsets of a span's start and end in its UTF-8.
type Place = (usize, usize, usize);

/// A `Recording` of `treadle.ir`.
#[derive(FromPyObject)]
pub(super) struct Recording<'py> {
    name: String,
    parameters: Vec<String>,
    files: Vec<(String, String)>,
    place: Place,
    /// The method, its place, the numbers of what it uses, and any other argument.
    steps: Vec<(String, Place, Vec<usize>, Bound<'py, PyAny>)>,
}

/// The IR of a Python function that stands for a built one.
pub(super) fn of_function(function: &Bound<'_, PyAny>) -> PyResult<Option<Function>> {
    let Some(built) = function.getattr_opt("__treadle_ir__")? else { return Ok(None) };
    let (code, recording): (Bound<'_, PyAny>, Recording<'_>) = built.extract()?;
    // `functools.wraps` copies the attribute to a wrapper, which has other code.
    code.eq(function.getattr("__code__")?)?.then(|| recording.replay()).transpose()
}

/// The text of a built function, once it has been verified.
#[pyfunction]
pub(super) fn render_built(recording: Recording<'_>) -> PyResult<String> {
    Ok(recording.replay()?.to_string())
}

fn pick<T: Clone>(made: &[T], number: Option<&usize>) -> PyResult<T> {
    let found = number.and_then(|&number| made.get(number)).cloned();
    found
        .ok_or_else(|| PyValueError::new_err("a step uses something that its builder did not make"))
}

impl Recording<'_> {
    fn replay(&self) -> PyResult<Function> {
        let files: Vec<Arc<SourceFile>> =
            self.files.iter().map(|(path, text)| SourceFile::new(path, text)).collect();
        let span = |&(file, start, stop): &Place| {
            pick(&files, Some(&file)).map(|file| Span::of_bytes(&file, start..stop))
        };
        let parameters = self.parameters.iter().map(|name| Parameter::new(name)).collect();
        let builder = FunctionBuilder::new(&self.name, parameters, span(&self.place)?);
        let (values, blocks) = (builder.arguments(), vec![Block::ENTRY]);
        let mut replay = Replay { builder, values, variables: vec![], blocks };
        for (method, place, used, detail) in &self.steps {
            replay.builder.set_span(span(place)?);
            replay.step(method, used, detail)?;
        }
        replay.builder.finish().map_err(to_compile_error)
    }
}

struct Replay {
    builder: FunctionBuilder,
    values: Vec<Value>,
    variables: Vec<Variable>,
    blocks: Vec<Block>,
}

impl Replay {
    fn step(&mut self, method: &str, used: &[usize], detail: &Bound<'_, PyAny>) -> PyResult<()> {
        let Self { builder, values, variables, blocks } = self;
        let value = |at: usize| pick(values, used.get(at));
        let values_from = |first| (first..used.len()).map(value).collect::<PyResult<Vec<_>>>();
        let block = |at: usize| pick(blocks, used.get(at));
        let name = || detail.extract::<String>();
        let op = match method {
            "constant" => Op::Constant(constant_of(detail)?),
            "apply" => Op::Apply(name()?.into(), values_from(0)?),
            "attribute" => Op::Attribute(value(0)?, name()?.into()),
            "set_attribute" => Op::SetAttribute(value(0)?, name()?.into(), value(1)?),
            "call" => {
                let mut arguments: Vec<Argument> =
                    values_from(1)?.into_iter().map(Into::into).collect();
                let keywords: Vec<String> = detail.extract()?;
                for (argument, keyword) in
                    arguments.iter_mut().rev().zip(keywords.into_iter().rev())
                {
                    argument.passing = Passing::Keyword(keyword.into());
                }
                Op::Call(value(0)?, arguments)
            }
            _ => {
                match method {
                    "variable" => variables
                        .push(builder.variable(detail.extract::<Option<String>>()?.as_deref())),
                    "read" => values.push(builder.read(pick(variables, used.first())?)),
                    "write" => builder.write(pick(variables, used.first())?, value(1)?),
                    "block" => blocks.push(builder.block()),
                    "switch_to" => builder.switch_to(block(0)?),
                    "jump" => builder.jump(block(0)?),
                    "branch" => builder.branch(value(0)?, block(1)?, block(2)?),
                    "return" => builder.return_value(value(0)?),
                    "raise" => builder.raise(value(0)?),
                    _ => return Err(PyValueError::new_err(format!("there is no step {method:?}"))),
                }
                return Ok(());
            }
        };
        values.push(builder.push(op));
        Ok(())
    }
}
