//! Building tuples and lists, and taking them apart.

use ruff_python_ast::Operator;
use treadle_ir::{Constant, Passing, names};

use super::{Emitter, Operand};
use crate::{Result, fold, limits};

/// The brackets of a display.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sequence {
    Tuple,
    List,
}

/// A part of a display, or a positional argument.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Element {
    pub operand: Operand,
    pub starred: bool,
}

impl From<Operand> for Element {
    fn from(operand: Operand) -> Self {
        Self { operand, starred: false }
    }
}

impl From<Element> for (Passing, Operand) {
    fn from(Element { operand, starred }: Element) -> Self {
        (if starred { Passing::Unpacked } else { Passing::Positional }, operand)
    }
}

impl Emitter<'_> {
    pub fn check_length(&self, length: usize, things: &str) -> Result<()> {
        limits::check(length, limits::MAX_TUPLE_LENGTH, things)
            .map_err(|error| error.at(self.builder.span()))
    }

    /// `(a, *b, c)` or `[a, b]`.
    pub fn display(&mut self, sequence: Sequence, elements: Vec<Element>) -> Result<Operand> {
        self.check_length(elements.len(), "items")?;
        if sequence == Sequence::List {
            if elements.iter().any(|element| element.starred) {
                return Err(self.unsupported("`*` in a list"));
            }
            return Ok(self.apply(names::LIST, elements.into_iter().map(|e| e.operand)));
        }
        let mut runs = elements.chunk_by(|a, b| !a.starred && !b.starred).peekable();
        let mut tuple = self.tuple(runs.next_if(|run| !run[0].starred).unwrap_or_default());
        for run in runs {
            let more = if run[0].starred { run[0].operand.clone() } else { self.tuple(run) };
            tuple = self.binary(Operator::Add, tuple, more);
        }
        Ok(tuple)
    }

    fn tuple(&mut self, elements: &[Element]) -> Operand {
        let literal = |element: &Element| match &element.operand {
            Operand::Literal(literal) => Some(literal.clone()),
            Operand::Value(_) => None,
        };
        match elements.iter().map(literal).collect::<Option<_>>().and_then(fold::tuple) {
            Some(tuple) => tuple.into(),
            None => self.apply(names::TUPLE, elements.iter().map(|e| e.operand.clone())),
        }
    }

    pub(super) fn item(&mut self, tuple: Operand, index: usize) -> Operand {
        self.apply(names::GETITEM, [tuple, Constant::Int(index as i128).into()])
    }

    /// The items of a value that must have exactly `count`.
    pub fn unpack(&mut self, packed: Operand, count: usize) -> Result<Vec<Operand>> {
        self.check_length(count, "targets")?;
        if let Operand::Literal(Constant::Tuple(items)) = &packed
            && items.len() == count
        {
            return Ok(items.iter().cloned().map(Operand::from).collect());
        }
        let tuple = self.apply(names::UNPACK, [packed, Constant::Int(count as i128).into()]);
        Ok((0..count).map(|index| self.item(tuple.clone(), index)).collect())
    }

    /// The first `before` items of a value, then a slice of the middle, then the last `after`.
    pub fn unpack_starred(
        &mut self,
        mut packed: Operand,
        before: usize,
        after: usize,
    ) -> Result<Vec<Operand>> {
        let (mut first, mut last) = (vec![], vec![]);
        if before > 0 {
            let [head, rest] = self.split(packed, before as i128);
            (first, packed) = (self.unpack(head, before)?, rest);
        }
        if after > 0 {
            let [rest, tail] = self.split(packed, -(after as i128));
            (last, packed) = (self.unpack(tail, after)?, rest);
        }
        Ok([first, vec![self.apply(names::STARRED_TARGET, [packed])], last].concat())
    }

    /// `whole[:at]` and `whole[at:]`.
    fn split(&mut self, whole: Operand, at: i128) -> [Operand; 2] {
        use Constant::{Int, None};
        [[None, Int(at), None], [Int(at), None, None]].map(|bounds| {
            let slice = self.apply(names::SLICE, bounds.map(Operand::from));
            self.apply(names::GETITEM, [whole.clone(), slice])
        })
    }
}
