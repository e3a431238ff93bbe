//! Host and device arrays as kernel arguments.

use treadle_builtins::NumberType;
use treadle_core::prelude::*;
use treadle_core::runtime::passing::{self, Casting, Passing};

use crate::{ArrayType, Order};

pub(crate) fn install(registry: &mut Registry) {
    registry.boxing::<ArrayType>(ArrayBoxing);
}

struct ArrayBoxing;

fn alignment(compiler: &Compiler, element: &Type) -> Result<u64, String> {
    match element.get::<NumberType>() {
        Some(number) => Ok(number.scalar().bytes()),
        None => Ok(compiler.layout(element).map_err(|error| error.message.clone())?.align),
    }
}

fn type_of(compiler: &Compiler, array: &HostArray) -> Result<ArrayType, String> {
    let element = compiler.type_of_dtype(&array.dtype)?;
    let aligned = array.is_aligned_to(alignment(compiler, &element)?);
    let element = if aligned { element } else { element.unaligned() };
    Ok(ArrayType { element, ndim: array.shape.len(), order: order_of(array), aligned })
}

fn order_of(array: &HostArray) -> Order {
    match array {
        _ if array.is_c_contiguous() => Order::C,
        _ if array.is_f_contiguous() => Order::F,
        _ => Order::Any,
    }
}

impl From<Order> for passing::Order {
    fn from(order: Order) -> Self {
        match order {
            Order::C => Self::C,
            Order::F => Self::F,
            Order::Any => Self::Any,
        }
    }
}

fn passing(compiler: &Compiler, ty: &ArrayType, dtype: DType) -> Result<Passing, String> {
    let align = if ty.aligned { alignment(compiler, &ty.element)? } else { 1 };
    Ok(Passing::Array { dtype, ndim: ty.ndim, order: ty.order.into(), align })
}

impl Boxing for ArrayBoxing {
    fn type_of(&self, compiler: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        let HostValue::Array(array) = value else { return None };
        Some(type_of(compiler, array).map(Type::from))
    }

    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        let array = ty.require::<ArrayType>().map_err(|reason| reason.to_string())?;
        let dtype = compiler.dtype(&array.element);
        passing(compiler, array, dtype.ok_or_else(|| format!("{} has no dtype", array.element))?)
    }

    /// It takes every dtype that the registry gives the element's type.
    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let (Some(wanted), HostValue::Array(array)) = (ty.get::<ArrayType>(), value) else {
            return Err(value.unfit_for(ty));
        };
        let found = type_of(compiler, array)?;
        let unfit = || format!("expected {ty}, not {found}");
        if found.element != wanted.element {
            return Err(unfit());
        }
        let passing = passing(compiler, wanted, array.dtype.clone())?;
        passing.unbox(value, Casting::Unsafe, out).map_err(|_| unfit())
    }

    fn shortcut(&self, compiler: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        let (own, wanted) = (own.get::<ArrayType>()?, ty.get::<ArrayType>()?);
        let (ndim, order, passed_as) = (own.ndim, own.order, wanted.order);
        let fits =
            (&own.element, ndim) == (&wanted.element, wanted.ndim) && own.has_order(passed_as);
        let dtype = compiler.dtype(&own.element).filter(|_| fits && own.aligned)?;
        compiler.type_of_dtype(&dtype).ok().filter(|element| *element == own.element)?;
        let element = std::slice::from_ref(&own.element);
        drop(compiler.shortcuts(element, element)?); // Nobody else claims the dtype.
        let (passed_as, align) = (passed_as.into(), alignment(compiler, &own.element).ok()?);
        Some(Box::new(move |value, out| {
            let HostValue::Array(array) = value else { return false };
            let fits = (&array.dtype, array.shape.len(), order_of(array)) == (&dtype, ndim, order);
            (fits && array.is_aligned_to(align)).then(|| out.push_array(array, passed_as)).is_some()
        }))
    }
}
