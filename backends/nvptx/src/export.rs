//! Device functions for other code to link with, such as CUDA C++.
//!
//! A draft's first function gives its result through a pointer. It stays private, and is called by
//! a new one that has the chosen symbol and calling convention.

use treadle_core::draft::{Draft, OpKind, OriginId, Register, Terminator, Writer};
use treadle_core::ir::ErrorKind;
use treadle_core::{Layout, Result};
use treadle_runtime::{Hidden, Scalar};

/// How an exported function gives its result. Either way, its arguments are their scalars in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// It returns it.
    C,
    /// It stores it through a first parameter, and returns a status of zero.
    Numba,
}

/// How a device function appears to the code that links with it.
#[derive(Clone, Copy)]
pub struct Export<'a> {
    /// Its symbol.
    pub symbol: &'a str,
    /// Its calling convention.
    pub abi: Abi,
    /// The layout of the type that it returns.
    pub result: &'a Layout,
}

impl Export<'_> {
    /// Adds the visible function to an expanded draft.
    pub(crate) fn wrap(&self, mut draft: Draft) -> Result<Draft> {
        self.check(&draft)?;
        let inner = &mut draft.functions[0];
        inner.name = format!("{}_body", self.symbol);
        let has_result = !self.result.scalars.is_empty();
        let count = draft.plan.parameters.len() - usize::from(has_result);
        let own = inner.parameters()[..count].iter().map(|parameter| parameter.scalar());
        let destination = (self.abi == Abi::Numba).then_some(Scalar::Pointer);
        let scalars: Vec<_> = destination.into_iter().chain(own).collect();

        let mut writer = Writer::new(draft);
        let outer = writer.add_function(self.symbol.into(), &scalars);
        writer.set_position((outer, Default::default()));
        let mut arguments = writer.function().parameters().to_vec();
        let place = match self.abi {
            Abi::Numba => arguments.remove(0),
            Abi::C => writer.stack_slot(self.result.size, self.result.align),
        };
        arguments.extend(has_result.then_some(place));
        let unused = writer.draft.plan.hidden.iter();
        arguments.extend(unused.map(|hidden| Register::from_bits(hidden.scalar(), 0)));
        writer.push(OpKind::Call(0), &arguments, &[]);
        let returned = match self.abi {
            Abi::Numba => vec![Register::int(Scalar::I32, 0)],
            Abi::C => self.load_result(&mut writer, place),
        };
        writer.terminate(Terminator::Return);
        writer.draft.functions[outer].returned = returned;
        Ok(writer.draft)
    }

    fn check(&self, draft: &Draft) -> Result<()> {
        let refuse = |problem: String| {
            Err(draft.blame(OriginId::default(), ErrorKind::Unsupported, &problem))
        };
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
        let starts_well = self.symbol.starts_with(|c: char| !c.is_ascii_digit());
        if !starts_well || !self.symbol.chars().all(allowed) {
            return refuse(format!("'{}' cannot be a symbol in PTX", self.symbol));
        }
        if self.abi == Abi::C && self.result.align > Scalar::I64.bytes() {
            return refuse("the C ABI cannot return a value aligned to over 8 bytes".into());
        }
        if let Some(name) = draft.hidden_parameters().next() {
            let function = &draft.plan.name;
            return refuse(format!(
                "{function} cannot be compiled on its own: only a launch can fill its hidden parameter '{name}'"
            ));
        }
        let is_for_raising = |hidden| matches!(hidden, &Hidden::ErrorRecord | &Hidden::KernelTag);
        if !draft.plan.hidden.iter().all(is_for_raising) {
            return refuse(format!(
                "{} cannot be compiled on its own: arrays sized at run time and grid barriers \
                 need a launch by treadle",
                draft.plan.name
            ));
        }
        Ok(())
    }

    /// PTX returns a struct as bytes with an alignment, so words of that alignment can stand for it.
    fn load_result(&self, writer: &mut Writer, place: Register) -> Vec<Register> {
        let word = match (&self.result.scalars[..], self.result.align) {
            ([], _) => return vec![],
            ([Scalar::Bool], _) | (_, 1) => Scalar::I8,
            (&[only], _) if only.bytes() == self.result.size => only,
            (_, 2) => Scalar::I16,
            (_, 4) => Scalar::I32,
            _ => Scalar::I64,
        };
        let load = |index| {
            let address = writer.offset(place, index as i64, word.bytes());
            writer.load(address, word)
        };
        (0..self.result.size / word.bytes()).map(load).collect()
    }
}
