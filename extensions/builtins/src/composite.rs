//! Functions that are made of other functions of the kernel language.
//!
//! A *composite* is one Rust function over [`Value`]s. It runs to type a call, when its values have
//! types and constants but no registers, and again to lower it. A [`Composer`] hides which.

use std::sync::Arc;

use treadle_core::Declared;
use treadle_core::prelude::*;

use crate::{ListType, NumberType, TupleType};

/// The result of a composite, or its reason for rejecting its arguments.
pub type Composed<T = Value> = Result<T, Rejection>;

/// Types of a loop's state that still change after this many iterations grow without end.
const MOST_WIDENINGS: usize = 16;

/// Registers a composite for some functions.
pub fn define<'r>(
    registry: &'r mut Registry,
    functions: &[&str],
    operation: &str,
    composite: impl Fn(&mut Composer<'_, '_>, &[Value]) -> Composed + Send + Sync + 'static,
) -> Declared<'r> {
    register(registry, functions, operation, composite, std::convert::identity)
}

/// Registers a composite that yields to any other template that accepts a call.
pub fn fallback<'r>(
    registry: &'r mut Registry,
    functions: &[&str],
    operation: &str,
    composite: impl Fn(&mut Composer<'_, '_>, &[Value]) -> Composed + Send + Sync + 'static,
) -> Declared<'r> {
    register(registry, functions, operation, composite, Signature::fallback)
}

fn register<'r>(
    registry: &'r mut Registry,
    functions: &[&str],
    operation: &str,
    composite: impl Fn(&mut Composer<'_, '_>, &[Value]) -> Composed + Send + Sync + 'static,
    rank: fn(Signature) -> Signature,
) -> Declared<'r> {
    let typed = Arc::new(composite);
    let lowered = typed.clone();
    registry.define(
        functions,
        operation,
        move |query| {
            let arguments: Vec<_> = query.arguments.iter().cloned().map(hollow).collect();
            let result = typed(&mut Composer { typing: query.typing, builder: None }, &arguments)?;
            let signature = Signature::returning(result.ty).known(result.constant);
            Ok(rank(signature.with(query.typing.expression())))
        },
        move |b, call| {
            let typing = b.typing;
            let lower = || lowered(&mut Composer { typing, builder: Some(b) }, call);
            Ok(typing.within(call.data()?, lower)?)
        },
    )
}

/// The arguments, if there are `N` of them.
pub fn exactly<const N: usize>(arguments: &[Value]) -> Composed<[Value; N]> {
    arguments.to_vec().try_into().map_err(|_| Rejection::Arity(N, arguments.len()))
}

/// The lowering of a conversion that converts each member of a value.
pub fn convert_members(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let (members, layout) = (b.members(&call[0])?, b.layout(&call.result)?);
    let pairs = members.iter().zip(layout.members.iter().filter_map(|member| member.ty.as_ref()));
    let members = pairs.map(|(member, to)| b.convert(member, to)).collect::<Result<Vec<_>>>()?;
    Ok(b.pack(&call.result, &members))
}

/// A value as typing sees it.
fn hollow(operand: impl Into<Operand>) -> Value {
    let Operand { ty, constant } = operand.into();
    Value { constant, ..Value::new(ty, []) }
}

/// What a composite computes with.
pub struct Composer<'b, 'a> {
    /// The kernel's typing, with its options.
    pub typing: &'a Typing<'a>,
    builder: Option<&'b mut Builder<'a>>,
}

impl<'a> Composer<'_, 'a> {
    /// A composer that only types, to ask what something would give.
    pub fn rehearsal(&self) -> Composer<'a, 'a> {
        Composer { typing: self.typing, builder: None }
    }

    /// A value of a type that is computed by code of the caller's own.
    pub fn write(
        &mut self,
        ty: &Type,
        code: impl FnOnce(&mut Builder<'a>) -> Result<Registers>,
    ) -> Composed {
        let registers = self.builder.as_deref_mut().map(code).transpose()?;
        Ok(Value::new(ty.clone(), registers.unwrap_or_default()))
    }

    /// Calls the function with a dotted name.
    pub fn call(&mut self, function: &str, arguments: &[&Value]) -> Composed {
        let arguments = arguments.iter().copied();
        Ok(match &mut self.builder {
            Some(b) => b.call(function, &arguments.cloned().collect::<Vec<_>>())?,
            None => {
                let operands: Vec<_> = arguments.map(Value::operand).collect();
                hollow(self.typing.call(function, &operands)?)
            }
        })
    }

    /// Calls a value.
    pub fn call_value(&mut self, callee: &Value, arguments: &[Value]) -> Composed {
        Ok(match &mut self.builder {
            Some(b) => b.call_value(callee, arguments, &[])?,
            None => {
                let operands: Vec<_> = arguments.iter().map(Value::operand).collect();
                hollow(self.typing.call_value(&callee.operand(), &operands, &[])?)
            }
        })
    }

    /// The truth of a comparison, as a boolean.
    pub fn holds(&mut self, comparison: &str, a: &Value, b: &Value) -> Composed {
        let result = self.call(comparison, &[a, b])?;
        self.call(names::BOOL, &[&result])
    }

    /// `object.name`.
    pub fn attribute(&mut self, object: &Value, name: &str) -> Composed {
        Ok(match &mut self.builder {
            Some(b) => b.attribute(object, name)?,
            None => hollow(self.typing.attribute(&object.operand(), name)?),
        })
    }

    /// The value of a constant.
    pub fn constant(&mut self, constant: Constant) -> Composed {
        Ok(match &mut self.builder {
            Some(b) => b.constant(&constant)?,
            None => hollow(self.typing.constant(&constant)?),
        })
    }

    /// A Python integer.
    pub fn int(&mut self, value: i128) -> Composed {
        self.constant(Constant::Int(value))
    }

    /// Converts a value as an assignment would.
    pub fn convert(&mut self, value: &Value, to: &Type) -> Composed {
        if value.ty == *to {
            return Ok(value.clone());
        }
        if self.typing.conversion(&value.ty, to).is_none() {
            reject!("cannot convert {} to {to}", value.ty);
        }
        self.write(to, |b| Ok(b.convert(value, to)?.registers))
    }

    /// The type that holds each of two.
    pub fn unify(&self, a: &Type, b: &Type) -> Composed<Type> {
        Ok(self.typing.unify(a, b).ok_or_else(|| format!("no one type holds both {a} and {b}"))?)
    }

    /// The members of a value, which must all be values themselves.
    pub fn members(&mut self, value: &Value) -> Composed<Vec<Value>> {
        if let Some(b) = &mut self.builder {
            return Ok(b.members(value)?);
        }
        let members = self.typing.compiler.layout(&value.ty)?.members;
        Ok(members.into_iter().filter_map(|member| member.ty).map(hollow).collect())
    }

    /// The value of a type that is made of these members.
    pub fn pack(&self, ty: impl Into<Type>, members: &[Value]) -> Value {
        Value::new(ty, members.iter().flat_map(|member| member.registers.clone()))
    }

    /// The items of a tuple, each with what is known of it.
    pub fn items(&mut self, tuple: &Value) -> Composed<Vec<Value>> {
        let known = TupleType::items(&tuple.operand())?;
        Ok(match &mut self.builder {
            Some(b) => TupleType::values(b, tuple)?,
            None => known.into_iter().map(hollow).collect(),
        })
    }

    /// The tuple of some items.
    pub fn tuple(&mut self, items: &[Value]) -> Composed {
        self.call(names::TUPLE, &items.iter().collect::<Vec<_>>())
    }

    /// Some items as a list if `like` is one, and else as a tuple.
    pub(crate) fn sequence(&mut self, like: &Value, items: &[Value]) -> Composed {
        let function = if like.ty.is::<ListType>() { names::LIST } else { names::TUPLE };
        self.call(function, &items.iter().collect::<Vec<_>>())
    }

    /// `yes if condition else no`, with both already computed. The condition is a boolean.
    pub fn select(&mut self, condition: &Value, yes: &Value, no: &Value) -> Composed {
        let ty = self.unify(&yes.ty, &no.ty)?;
        let (yes, no) = (self.convert(yes, &ty)?, self.convert(no, &ty)?);
        match condition.constant {
            Some(Constant::Bool(holds)) => Ok(if holds { yes } else { no }),
            _ => self.write(&ty, |b| Ok(b.select_value(condition.register(), &yes, &no).registers)),
        }
    }

    /// Raises an exception unless a boolean is true.
    pub fn require(&mut self, condition: &Value, class: &str, message: &str) {
        if let Some(b) = &mut self.builder {
            let fails = b.not(condition.register());
            b.raise_if(fails, class, message);
        }
    }

    /// An `int64` counter moved by a step that cannot make it overflow.
    pub fn count_on(&mut self, counter: &Value, step: i64) -> Composed {
        self.write(&NumberType::I64.ty(), |b| {
            Ok([b.int_exact(IntOp::Add, counter.register(), step)][..].into())
        })
    }

    /// Replaces a state with what `body` makes of it and each item of an iterable. The state takes
    /// the type that holds all it will be. The loop over a tuple is unrolled.
    pub fn fold(
        &mut self,
        iterable: &Value,
        initial: Value,
        body: impl Fn(&mut Composer<'_, 'a>, Value, Value) -> Composed,
    ) -> Composed {
        if iterable.ty.is::<TupleType>() {
            let items = self.items(iterable)?;
            return items.into_iter().try_fold(initial, |state, item| body(self, state, item));
        }
        let iterator = self.call(names::ITER, &[iterable])?;
        let item = self.rehearsal().call(names::ITEM, &[&iterator])?;
        let ty = self.settle(&initial.ty, |c, state| body(c, state, item.clone()))?;
        let initial = self.convert(&initial, &ty)?;
        let split = |registers: &[Register]| {
            let (first, second) = registers.split_at(iterator.registers.len());
            (
                Value::new(iterator.ty.clone(), first.to_vec()),
                Value::new(ty.clone(), second.to_vec()),
            )
        };
        self.write(&ty, |b| {
            let last = b.while_loop(
                &[&iterator.registers[..], &initial.registers].concat(),
                |b, registers| Ok(b.call(names::HAS_NEXT, &[split(registers).0])?.register()),
                |b, registers| {
                    let (iterator, state) = split(registers);
                    let c = &mut Composer { typing: b.typing, builder: Some(b) };
                    let item = c.call(names::ITEM, &[&iterator])?;
                    let (next, state) =
                        (c.call(names::ADVANCE, &[&iterator])?, body(c, state, item)?);
                    Ok([next.registers, c.convert(&state, &ty)?.registers].concat())
                },
            )?;
            Ok(split(&last).1.registers)
        })
    }

    /// The least type from `initial` up that holds what `step` makes of it.
    fn settle(
        &self,
        initial: &Type,
        step: impl Fn(&mut Composer<'_, 'a>, Value) -> Composed,
    ) -> Composed<Type> {
        let mut ty = initial.clone();
        for _ in 0..MOST_WIDENINGS {
            let wider = self.unify(&ty, &step(&mut self.rehearsal(), hollow(ty.clone()))?.ty)?;
            if std::mem::replace(&mut ty, wider) == ty {
                return Ok(ty);
            }
        }
        reject!("the type of the result grows with every item")
    }
}
