//! `array[index] = value`, for an element or a whole view.

use std::slice::from_ref;

use treadle_builtins::TupleType;
use treadle_core::prelude::*;

use crate::indexing::Selection;
use crate::{Array, ArrayType, Elementwise, Order};

pub(crate) fn install(registry: &mut Registry) {
    registry.define([names::SETITEM], "array.setitem", type_setitem, lower_setitem);
}

/// What the assigned value is to the view.
enum Source {
    Element,
    Array,
    Tuple,
}

fn type_setitem(query: &Query<'_>) -> Resolved {
    let [array, index, value] = query.exactly()?;
    let array = array.require::<ArrayType>()?;
    let selection = Selection::of(array, &index.ty)?;
    let (element, ndim) = (&array.element, selection.view.ndim);
    let converts = |ty: &Type| query.typing.conversion(ty, element).is_some();
    let source = match (value.ty.get::<ArrayType>(), value.ty.get::<TupleType>()) {
        _ if converts(&value.ty) => Source::Element,
        (Some(source), _) if selection.is_element && source.ndim > 0 => {
            reject!("the index names one element, which cannot hold an array")
        }
        (Some(source), _) if converts(&source.element) => Source::Array,
        (_, Some(tuple)) if ndim > 0 && tuple.0.iter().all(converts) => Source::Tuple,
        _ => reject!("cannot convert {} to {element}", value.ty),
    };
    Ok(Signature::returning(Type::none()).with((selection, source)))
}

fn lower_setitem(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let (selection, source) = call.data::<(Selection, Source)>()?;
    let array = Array::open(b, &call[0])?;
    let target = selection.apply(b, &array, &call[1])?;
    match source {
        Source::Element => target.fill(b, &call[2])?,
        Source::Tuple => assign_tuple(b, &target, &call[2])?,
        Source::Array => {
            let source = Array::open(b, &call[2])?;
            target.assign(b, &source)?;
        }
    }
    Ok(Value::none())
}

fn check_broadcast(b: &mut Builder<'_>, from: &[Register], to: &[Register]) {
    let mut misfit = Register::from(false);
    for (position, &extent) in from.iter().rev().enumerate() {
        let mut wrong = b.compare(Relation::Ne, extent, 1);
        if let Some(&wanted) = to.iter().rev().nth(position) {
            let differs = b.compare(Relation::Ne, extent, wanted);
            wrong = b.and(wrong, differs);
        }
        misfit = b.or(misfit, wrong);
    }
    let message =
        Message::from("cannot assign slice of shape ").shape(to).text(" from input of shape ");
    b.raise_if(misfit, "ValueError", message.shape(from));
}

fn assign_tuple(b: &mut Builder<'_>, target: &Array, tuple: &Value) -> Result<()> {
    let items = b.members(tuple)?;
    check_broadcast(b, &[Register::int(Scalar::I64, items.len() as i64)], &target.shape);
    if let [only] = items.as_slice() {
        return target.fill(b, only);
    }
    let rows = Array { shape: target.shape[..target.ty.ndim - 1].to_vec(), ..target.clone() };
    let set_row = |b: &mut Builder<'_>, row: &[Register], _: &[Register]| {
        for (column, item) in (0..).zip(&items) {
            let pointer =
                target.element_pointer(b, &[row, &[Register::int(Scalar::I64, column)]].concat());
            target.store(b, pointer, item)?;
        }
        Ok(vec![])
    };
    rows.for_each(b, &[], set_row).map(drop)
}

impl Array {
    /// A view with some shape, which repeats each axis of extent one. A misfit raises.
    pub fn broadcast_to(&self, b: &mut Builder<'_>, shape: &[Register]) -> Array {
        check_broadcast(b, &self.shape, shape);
        let mut strides = vec![Register::int(Scalar::I64, 0); shape.len()];
        let own = self.shape.iter().zip(&self.strides).rev();
        for (stride, (&extent, &own)) in strides.iter_mut().rev().zip(own) {
            let repeats = b.compare(Relation::Eq, extent, 1);
            *stride = b.select(repeats, *stride, own);
        }
        let ty = self.ty.viewed(shape.len(), Order::Any);
        Array { ty, shape: shape.to_vec(), strides, ..self.clone() }
    }

    /// Copies another array's elements, broadcast to this one's shape. The two may overlap.
    pub fn assign(&self, b: &mut Builder<'_>, source: &Array) -> Result<()> {
        Elementwise::new(b, from_ref(self), from_ref(source), &|_, elements| Ok(elements)).run(b)
    }

    /// As [`assign`](Self::assign), for an array that shares no memory with the source.
    pub fn initialize(&self, b: &mut Builder<'_>, source: &Array) -> Result<()> {
        Elementwise::new(b, from_ref(self), from_ref(source), &|_, elements| Ok(elements))
            .run_disjoint(b)
    }
}
