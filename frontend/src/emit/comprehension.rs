//! List comprehensions and generator expressions.
//!
//! Each is an inner function of an iterator, as in CPython 3.11. That of a generator also takes a
//! *consumer*, feeds it each item in place of yielding, and returns it.

use treadle_ir::{Name, Parameter, names};

use super::{Callee, Emitter, Header, Operand};
use crate::{Defaults, Result};

/// The parameter that holds the iterator, named as CPython names it.
pub(crate) const ITERATOR: &str = ".0";
/// The parameter of a generator that holds its consumer.
pub(crate) const CONSUMER: &str = ".1";

/// What a comprehension makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comprehension {
    List,
    Generator,
}

impl Comprehension {
    /// The name of its function.
    pub fn name(self) -> &'static str {
        match self {
            Self::List => "<listcomp>",
            Self::Generator => "<genexpr>",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::List, Self::Generator].into_iter().find(|kind| kind.name() == name)
    }

    pub fn parameters(self) -> Vec<Parameter> {
        let consumer = (self == Self::Generator).then_some(CONSUMER);
        std::iter::once(ITERATOR).chain(consumer).map(Parameter::new).collect()
    }
}

impl Emitter<'_> {
    /// Builds the function of a comprehension.
    pub fn comprehension_function(
        &mut self,
        header: Header,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Callee> {
        let captures = self.environment.captures(&header.outline.free);
        let function = self.unbound_function(header, &captures, &Defaults::default(), body)?;
        Ok(Callee::Inner(function, captures))
    }

    /// The value of a comprehension, from its function and its first iterator.
    pub fn comprehension(
        &mut self,
        kind: Comprehension,
        function: Callee,
        iterator: Operand,
    ) -> Result<Operand> {
        if kind == Comprehension::List {
            return self.call(function, vec![(treadle_ir::Passing::Positional, iterator)]);
        }
        let function = self.callee_as_value(function)?;
        Ok(self.apply(names::GENERATOR, [function, iterator]))
    }

    /// Hands an item of a generator to its consumer, and returns if that wants no more.
    pub fn yield_item(&mut self, item: Operand) -> Result<()> {
        let (name, satisfied) = (Name::from(CONSUMER), self.builder.block());
        let consumer = self.load(&name)?;
        let consumer = self.apply(names::FEED, [consumer, item]);
        self.store(&name, consumer.clone())?;
        let is_satisfied = self.apply(names::IS_SATISFIED, [consumer.clone()]);
        self.proceed_if(is_satisfied, false, satisfied);
        let next = self.builder.current_block();
        self.builder.switch_to(satisfied);
        self.return_value(consumer);
        self.builder.switch_to(next);
        Ok(())
    }
}
