//! Host and device arrays as kernel arguments.

use treadle_builtins::NumberType;
use treadle_core::prelude::*;

use crate::{ArrayType, Order};

pub(crate) fn install(registry: &mut Registry) {
    registry.boxing::<ArrayType>(ArrayBoxing);
}

struct ArrayBoxing;

fn is_aligned(compiler: &Compiler, array: &HostArray, element: &Type) -> Result<bool, String> {
    let align = match element.get::<NumberType>() {
        Some(number) => number.scalar().bytes(),
        None => compiler.layout(element).map_err(|error| error.message.clone())?.align,
    };
    Ok(array.is_aligned_to(align))
}

fn type_of(compiler: &Compiler, array: &HostArray) -> Result<ArrayType, String> {
    let element = compiler.type_of_dtype(&array.dtype)?;
    let aligned = is_aligned(compiler, array, &element)?;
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

fn push(array: &HostArray, order: Order, out: &mut Arguments) {
    out.push_buffer(array.clone());
    let strides = array.strides.iter().filter(|_| order == Order::Any);
    array.shape.iter().chain(strides).for_each(|&size| out.push(size as u64));
}

impl Boxing for ArrayBoxing {
    fn type_of(&self, compiler: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        let HostValue::Array(array) = value else { return None };
        Some(type_of(compiler, array).map(Type::from))
    }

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
        let ordered =
            found.has_order(wanted.order) || (wanted.order == Order::F && array.is_f_contiguous());
        if (&found.element, found.ndim) != (&wanted.element, wanted.ndim)
            || !ordered
            || (wanted.aligned && !found.aligned)
        {
            return Err(format!("expected {ty}, not {found}"));
        }
        push(array, wanted.order, out);
        Ok(())
    }

    fn shortcut(&self, compiler: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        let (own, wanted) = (own.get::<ArrayType>()?, ty.get::<ArrayType>()?);
        let (ndim, order, passed_as) = (own.ndim, own.order, wanted.order);
        let fits =
            (&own.element, ndim) == (&wanted.element, wanted.ndim) && own.has_order(passed_as);
        let number = own.element.get::<NumberType>().filter(|_| fits && own.aligned)?;
        let element = std::slice::from_ref(&own.element);
        drop(compiler.shortcuts(element, element)?); // Nobody else claims the dtype.
        let (dtype, align) = (number.dtype(), number.scalar().bytes());
        Some(Box::new(move |value, out| {
            let HostValue::Array(array) = value else { return false };
            let fits = (&array.dtype, array.shape.len(), order_of(array)) == (&dtype, ndim, order);
            (fits && array.is_aligned_to(align)).then(|| push(array, passed_as, out)).is_some()
        }))
    }
}
