//! `array[index]`, with integers, slices, `None` and `...`.

use treadle_builtins::{ListType, SliceType, TupleType};
use treadle_core::prelude::*;

use crate::arguments::is_integer;
use crate::{Array, ArrayType, Order, slicing};

pub(crate) fn install(registry: &mut Registry) {
    registry.define([names::GETITEM], "array.getitem", type_getitem, |b, call| {
        let (array, selection) = (Array::open(b, &call[0])?, call.data::<Selection>()?);
        let selected = selection.apply(b, &array, &call[1])?;
        if selection.is_element { selected.load(b, selected.data) } else { Ok(selected.value()) }
    });
}

fn type_getitem(query: &Query<'_>) -> Resolved {
    let [array, index] = query.exactly()?;
    let array = array.require::<ArrayType>()?;
    let selection = Selection::of(array, &index.ty)?;
    let result =
        if selection.is_element { array.element.clone() } else { selection.view.clone().into() };
    Ok(Signature::returning(result).with(selection))
}

/// How many axes an index names, if it is an integer or a tuple of integers.
pub fn element_rank(index: &Type) -> Option<usize> {
    let parts = parts(index);
    parts.iter().all(is_integer).then_some(parts.len())
}

fn parts(index: &Type) -> &[Type] {
    index.get::<TupleType>().map_or(std::slice::from_ref(index), |tuple| &tuple.0)
}

/// What an index does to one axis. The number is that of the index's part.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Pick(usize),
    Slice { part: usize, has_step: bool },
    Keep,
    NewAxis,
}

/// What an index selects from an array.
pub(crate) struct Selection {
    steps: Vec<Step>,
    /// The type of the selected view, which has no axes for an element.
    pub view: ArrayType,
    pub is_element: bool,
}

impl Selection {
    pub fn of(array: &ArrayType, index: &Type) -> Result<Self, Rejection> {
        if index.is::<ListType>() {
            reject!("a list as an index must hold integers or booleans; a[i, j] is one element");
        }
        let (mut steps, mut ellipsis) = (vec![], None);
        for (part, ty) in parts(index).iter().enumerate() {
            match ty.get::<SliceType>() {
                Some(SliceType { start: false, stop: false, step: false }) => {
                    steps.push(Step::Keep)
                }
                Some(slice) => steps.push(Step::Slice { part, has_step: slice.step }),
                None if is_integer(ty) => steps.push(Step::Pick(part)),
                None if ty.is_none() => steps.push(Step::NewAxis),
                None if ty.only_value() != Some(&Constant::Ellipsis) => {
                    reject!("an index must be an integer, a slice, None or ..., not {ty}")
                }
                None if ellipsis.replace(steps.len()).is_some() => {
                    reject!("an index can have only one ...")
                }
                None => {}
            }
        }
        let named = steps.iter().filter(|&&step| step != Step::NewAxis).count();
        let Some(unnamed) = array.ndim.checked_sub(named) else {
            reject!("too many indices: {named} for an array with {} axes", array.ndim);
        };
        let place = ellipsis.unwrap_or(steps.len());
        steps.splice(place..place, vec![Step::Keep; unnamed]);
        let ndim = steps.iter().filter(|step| !matches!(step, Step::Pick(_))).count();
        let stays_dense = match array.order {
            Order::F => stays_dense(steps.iter().rev()),
            _ => stays_dense(steps.iter()),
        };
        let view = array.viewed(ndim, if stays_dense { array.order } else { Order::Any });
        Ok(Self { steps, view, is_element: ndim == 0 && ellipsis.is_none() })
    }

    pub fn apply(&self, b: &mut Builder<'_>, array: &Array, index: &Value) -> Result<Array> {
        let parts =
            if index.ty.is::<TupleType>() { b.members(index)? } else { vec![index.clone()] };
        let [zero, one] = [0, 1].map(|value| Register::int(Scalar::I64, value));
        let (mut first, mut axes) = (vec![], vec![]);
        for step in &self.steps {
            let axis = first.len();
            match *step {
                Step::NewAxis => axes.push((one, zero)),
                Step::Pick(part) => first.push(array.resolve_index(b, axis, &parts[part])?),
                Step::Keep => {
                    first.push(zero);
                    axes.push((array.shape[axis], array.strides[axis]));
                }
                Step::Slice { part, .. } => {
                    let range = slicing::resolve(b, &parts[part], array.shape[axis])?;
                    first.push(range.start);
                    axes.push((range.length, b.mul(array.strides[axis], range.step)));
                }
            }
        }
        let (shape, strides) = axes.into_iter().unzip();
        let data = array.element_pointer(b, &first);
        Ok(Array { ty: self.view.clone(), data, shape, strides, ..array.clone() })
    }
}

/// Whether steps, from the slowest axis on, leave no gaps: integers, one plain slice, whole axes.
fn stays_dense<'a>(steps: impl Iterator<Item = &'a Step>) -> bool {
    let axes = steps.filter(|&&step| step != Step::NewAxis);
    let mut kept = axes.skip_while(|step| matches!(step, Step::Pick(_)));
    !matches!(kept.next(), Some(Step::Slice { has_step: true, .. }))
        && kept.all(|&step| step == Step::Keep)
}
