//! The symbolic stack, and the steps that only compute with it.

use treadle_ir::{Constant, Name, Passing, Span, Variable, names};

use super::machine::{self, Machine};
use super::malformed;
use super::step::{Decoded, Step};
use crate::emit::{Callee, Comprehension, Element, Operand, Sequence};
use crate::{Defaults, Result, unsupported};

/// What a slot of the stack holds. Most are not yet in the IR, since what they become depends on
/// what takes them: a tuple may turn out to be a call's arguments or a function's defaults.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Item {
    Null,
    Operand(Operand),
    /// What a local name stands for.
    Named(Callee),
    /// An inner function that no name is waiting for.
    Anonymous(Operand),
    /// The function of a comprehension, which is about to be given its iterator.
    Comprehension(Comprehension, Callee),
    Sequence(Sequence, Vec<Element>),
    /// A dict with literal keys, and its source.
    Keywords(Vec<(Name, Operand)>, Span),
    /// The iterator of a `for` loop, which advances in a variable.
    Iterator(Variable),
    /// The method `"".join`.
    Join,
}

/// CPython writes an f-string of more parts as `"".join([...])`.
const MOST_PARTS_ON_STACK: usize = 30;

impl Machine<'_, '_> {
    pub fn malformed<T>(&self, problem: &str) -> Result<T> {
        Err(malformed(problem, self.emitter.builder.span()))
    }

    pub fn push(&mut self, operand: Operand) {
        self.stack.push(Item::Operand(operand));
    }

    /// The index of the item at a depth, where 1 is the top.
    fn index_at(&self, depth: usize) -> Result<usize> {
        let index = self.stack.len().checked_sub(depth).filter(|_| depth > 0);
        index.map_or_else(|| self.malformed("the stack is too short"), Ok)
    }

    fn pop_items(&mut self, count: usize) -> Result<Vec<Item>> {
        Ok(if count == 0 { vec![] } else { self.stack.split_off(self.index_at(count)?) })
    }

    pub fn pop_item(&mut self) -> Result<Item> {
        Ok(self.stack.remove(self.index_at(1)?))
    }

    pub fn pop(&mut self) -> Result<Operand> {
        let item = self.pop_item()?;
        self.operand(item)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Operand>> {
        self.pop_items(count)?.into_iter().map(|item| self.operand(item)).collect()
    }

    fn pop_array<const N: usize>(&mut self) -> Result<[Operand; N]> {
        Ok(self.pop_many(N)?.try_into().expect("as many were popped as were asked for"))
    }

    /// Puts an item in the IR.
    pub fn operand(&mut self, item: Item) -> Result<Operand> {
        match item {
            Item::Operand(operand) | Item::Anonymous(operand) => Ok(operand),
            Item::Named(callee) => self.emitter.callee_as_value(callee),
            Item::Sequence(sequence, elements) => {
                self.emitter.display(sequence, elements).or_else(|error| self.emitter.defer(error))
            }
            Item::Keywords(_, span) => self.emitter.defer(unsupported("a dict", &span)),
            Item::Iterator(state) => Ok(self.emitter.builder.read(state).into()),
            Item::Join => Ok(self.emitter.attribute(Constant::Str("".into()).into(), "join")),
            Item::Null | Item::Comprehension(..) => self.malformed("an operand is not a value"),
        }
    }

    /// The parts of `*item`.
    fn spread(&mut self, item: Item) -> Result<Vec<Element>> {
        Ok(match item {
            Item::Sequence(_, elements) => elements,
            Item::Operand(Operand::Literal(Constant::Tuple(items))) => {
                items.iter().map(|item| Operand::from(item.clone()).into()).collect()
            }
            other => vec![Element { operand: self.operand(other)?, starred: true }],
        })
    }

    /// The items of the tuple display on top.
    fn pop_tuple(&mut self) -> Result<Vec<Operand>> {
        let tuple = self.pop_item()?;
        let elements = self.spread(tuple)?;
        if elements.iter().any(|element| element.starred) {
            return self.malformed("a tuple was expected");
        }
        Ok(elements.into_iter().map(|element| element.operand).collect())
    }

    fn pop_keywords(&mut self) -> Result<Vec<(Name, Operand)>> {
        match self.pop_item()? {
            Item::Keywords(keywords, _) => Ok(keywords),
            Item::Null => Ok(vec![]),
            _ => self.malformed("keywords were expected"),
        }
    }

    fn keyword(&self, key: Operand) -> Result<Name> {
        match key {
            Operand::Literal(Constant::Str(name)) => Ok(name),
            _ => Err(self.emitter.unsupported("a dict")),
        }
    }

    /// Pairs the last of some values with the tuple of names that was above them.
    fn name_last(
        &self,
        values: &mut Vec<Operand>,
        keys: Vec<Operand>,
    ) -> Result<Vec<(Name, Operand)>> {
        let Some(first) = values.len().checked_sub(keys.len()) else {
            return self.malformed("there are more keywords than values");
        };
        let pairs = keys.into_iter().zip(values.drain(first..));
        pairs.map(|(key, value)| Ok((self.keyword(key)?, value))).collect()
    }

    fn push_keywords(&mut self, keywords: Vec<(Name, Operand)>) -> Result<()> {
        self.emitter.check_length(keywords.len(), "arguments")?;
        self.stack.push(Item::Keywords(keywords, self.emitter.builder.span().clone()));
        Ok(())
    }

    /// Runs a step that does not touch control flow. `assigned` is the name the next step stores.
    pub fn compute(&mut self, step: &Step, assigned: Option<&Name>) -> Result<()> {
        match *step {
            Step::PushNull => self.stack.push(Item::Null),
            Step::Pop => {
                if let item @ Item::Keywords(..) = self.pop_item()? {
                    self.operand(item)?;
                }
            }
            Step::Copy(depth) => {
                let index = self.index_at(depth)?;
                if let item @ Item::Sequence(..) = self.stack[index].clone() {
                    self.stack[index] = Item::Operand(self.operand(item)?);
                }
                self.stack.push(self.stack[index].clone());
            }
            Step::Swap(depth) => {
                let (index, top) = (self.index_at(depth)?, self.index_at(1)?);
                self.stack.swap(index, top);
            }
            Step::Load(ref name) => self.stack.push(Item::Named(self.emitter.load_callee(name)?)),
            Step::Store(ref name) => {
                self.pop().and_then(|value| self.emitter.store(name, value))?
            }
            Step::Delete(ref name) => self.emitter.delete(name)?,
            Step::LoadAttribute(ref name)
                if &**name == "join"
                    && let Some(top) = self.stack.last_mut()
                    && *top == Item::Operand(Constant::Str("".into()).into()) =>
            {
                *top = Item::Join;
            }
            Step::StoreAttribute(ref name) => {
                let [value, object] = self.pop_array()?;
                self.emitter.set_attribute(object, name.clone(), value);
            }
            Step::StoreItem => {
                let [value, container, index] = self.pop_array()?;
                self.emitter.apply(names::SETITEM, [container, index, value]);
            }
            Step::Build(sequence, count) => {
                let elements = self.pop_many(count)?.into_iter().map(Element::from).collect();
                self.stack.push(Item::Sequence(sequence, elements));
            }
            Step::Append { starred } => {
                let item = self.pop_item()?;
                let more =
                    if starred { self.spread(item)? } else { vec![self.operand(item)?.into()] };
                let Some(Item::Sequence(_, elements)) = self.stack.last_mut() else {
                    return self.malformed("a list was expected");
                };
                elements.extend(more);
                self.emitter.check_length(elements.len(), "items")?;
            }
            Step::AppendAt(depth) => {
                let item = self.pop()?;
                let list = self.operand(self.stack[self.index_at(depth)?].clone())?;
                self.emitter.apply(names::APPEND, [list, item]);
            }
            Step::ListToTuple => {
                let elements = self.pop_item().and_then(|list| self.spread(list))?;
                self.stack.push(Item::Sequence(Sequence::Tuple, elements));
            }
            Step::Unpack(count) => {
                let items = self.pop().and_then(|packed| self.emitter.unpack(packed, count))?;
                self.stack.extend(items.into_iter().rev().map(Item::Operand));
            }
            Step::UnpackStarred { before, after } => {
                let packed = self.pop()?;
                let items = self.emitter.unpack_starred(packed, before, after)?;
                self.stack.extend(items.into_iter().rev().map(Item::Operand));
            }
            Step::BuildKeywords(count) => {
                let pairs = self.pop_many(count.saturating_mul(2))?;
                let pair = |pair: &[Operand]| Ok((self.keyword(pair[0].clone())?, pair[1].clone()));
                let keywords = pairs.chunks_exact(2).map(pair).collect::<Result<_>>()?;
                self.push_keywords(keywords)?;
            }
            Step::ZipKeywords(count) => {
                let (keys, mut values) = (self.pop_tuple()?, self.pop_many(count)?);
                self.push_keywords(self.name_last(&mut values, keys)?)?;
            }
            Step::AddKeyword => {
                let ([key, value], mut keywords) = (self.pop_array()?, self.pop_keywords()?);
                keywords.push((self.keyword(key)?, value));
                self.push_keywords(keywords)?;
            }
            Step::MakeFunction { ref function, .. }
                if let Some(kind) = Comprehension::named(&function.header.name) =>
            {
                let body = |inner: &mut _| machine::run(&function.steps, inner);
                let made = self.emitter.comprehension_function(function.header.clone(), body)?;
                self.stack.push(Item::Comprehension(kind, made));
            }
            Step::MakeFunction { ref function, defaults, keyword_defaults } => {
                let keyword = if keyword_defaults { self.pop_keywords()? } else { vec![] };
                let positional = if defaults { self.pop_tuple()? } else { vec![] };
                let Decoded { header, steps } = &**function;
                let defaults = Defaults { positional, keyword };
                let body = |inner: &mut _| machine::run(steps, inner);
                let made =
                    self.emitter.inner_function(assigned, header.clone(), &defaults, body)?;
                self.stack.push(Item::Anonymous(made));
            }
            _ => self.evaluate(step).map(|result| self.push(result))?,
        }
        Ok(())
    }

    /// The result of a step that gives one operand.
    fn evaluate(&mut self, step: &Step) -> Result<Operand> {
        match *step {
            Step::Push(ref constant) => Ok(constant.clone().into()),
            Step::PushAssertionError => Ok(self.emitter.assertion_error()),
            Step::LoadGlobal(ref name) => self.emitter.load_global(name),
            Step::LoadAttribute(ref name) => self.pop().map(|of| self.emitter.attribute(of, name)),
            Step::Yield => {
                self.pop().and_then(|item| self.emitter.yield_item(item))?;
                Ok(Constant::None.into())
            }
            Step::Format(conversion) => {
                let [value, specification] = self.pop_array()?;
                let conversion = conversion.map_or(Constant::None, |c| Constant::Str(c.into()));
                Ok(self.emitter.apply(names::FORMAT, [value, conversion.into(), specification]))
            }
            Step::Unary(op) => self.pop().map(|operand| self.emitter.unary(op, operand)),
            Step::Binary(op) => self.pop_array().map(|[a, b]| self.emitter.binary(op, a, b)),
            Step::InPlace(op) => self.pop_array().map(|[a, b]| self.emitter.in_place(op, a, b)),
            Step::Compare(op) => self.pop_array().map(|[a, b]| self.emitter.compare(op, a, b)),
            Step::Apply(function, count) => {
                self.pop_many(count).map(|operands| self.emitter.apply(function, operands))
            }
            Step::Call { arguments: 1, keywords: false } if self.ends_long_f_string() => {
                let parts = self.pop_tuple()?;
                self.pop_items(2)?;
                Ok(self.emitter.apply(names::JOIN, parts))
            }
            Step::Call { arguments, keywords } => {
                let keys = if keywords { self.pop_tuple()? } else { vec![] };
                let mut values = self.pop_many(arguments)?;
                let keywords = self.name_last(&mut values, keys)?;
                self.call(values.into_iter().map(Element::from).collect(), keywords)
            }
            Step::CallUnpacked { keywords } => {
                let keywords = if keywords { self.pop_keywords()? } else { vec![] };
                let positional = self.pop_item().and_then(|tuple| self.spread(tuple))?;
                self.call(positional, keywords)
            }
            _ => unreachable!("the machine runs the other steps"),
        }
    }

    fn ends_long_f_string(&self) -> bool {
        let [.., Item::Join, Item::Null, Item::Sequence(_, parts)] = &self.stack[..] else {
            return false;
        };
        parts.len() > MOST_PARTS_ON_STACK && !parts.iter().any(|part| part.starred)
    }

    /// Calls what the top two items hold: a callable, and a filler or a first argument.
    fn call(
        &mut self,
        mut positional: Vec<Element>,
        keywords: Vec<(Name, Operand)>,
    ) -> Result<Operand> {
        let callable = match (self.pop_item()?, self.pop_item()?) {
            (Item::Null, callable) | (callable, Item::Null) => callable,
            (iterator, Item::Comprehension(kind, function)) => {
                let iterator = self.operand(iterator)?;
                return self.emitter.comprehension(kind, function, iterator);
            }
            (Item::Anonymous(_), _) => {
                return Err(self.emitter.unsupported("a decorator on an inner function"));
            }
            (first, callable) => {
                positional.insert(0, self.operand(first)?.into());
                callable
            }
        };
        let callee = match callable {
            Item::Named(callee) => callee,
            other => Callee::Operand(self.operand(other)?),
        };
        let keywords = keywords.into_iter().map(|(name, value)| (Passing::Keyword(name), value));
        self.emitter.call(callee, positional.into_iter().map(Into::into).chain(keywords).collect())
    }
}
