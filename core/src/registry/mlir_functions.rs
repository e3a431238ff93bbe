//! Device functions given as MLIR text.

use super::Registry;
use crate::{Signature, Type, reject};

impl Registry {
    /// Defines a function of kernels, with a dotted name such as `mine.hypot`, as the function
    /// `@hypot` of an MLIR module; see [`Writer::call_mlir`](crate::draft::Writer::call_mlir).
    ///
    /// Arguments are converted to `parameters` and passed as the registers of their models, and the
    /// function returns the registers of `result`.
    pub fn mlir_function(&mut self, name: &str, parameters: &[Type], result: Type, text: &str) {
        let (parameters, text) = (parameters.to_vec(), text.to_owned());
        let symbol = name.rsplit('.').next().unwrap_or(name).to_owned();
        self.define(
            [name],
            name,
            move |query| {
                if query.arguments.len() != parameters.len() {
                    reject!("takes {} arguments, not {}", parameters.len(), query.arguments.len());
                }
                Ok(Signature::returning(result.clone()).parameters(parameters.clone()))
            },
            move |b, call| {
                let arguments: Vec<_> =
                    call.iter().flat_map(|value| value.registers.clone()).collect();
                let layout = b.layout(&call.result)?;
                call.returns(b.call_mlir(&text, &symbol, &arguments, layout.register_types()))
            },
        );
    }
}
